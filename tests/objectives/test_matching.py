"""The matching head's starting weights, and the questions of its side losses."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from ernie_pt import ErnieConfig, ErnieModel
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.init import matching
from ernie_pt.model.init.weights import local_weights
from ernie_pt.objectives.matching import Matching
from propeller_data.batch import Batch

PIECES = [
    "[PAD]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    *(f"w{n}" for n in range(600)),
    *(f"W{n}" for n in range(600)),
    "##s",
]
CLASSES = matching.word_classes(PIECES, range(4))
FREQUENCIES = -np.random.default_rng(0).uniform(1, 9, len(PIECES)).astype(np.float32)


def random_pairs(count, length, words=600):
    """As (first, second) lists of ids, in both letter cases. A few tokens are masks."""
    random = np.random.default_rng(length)

    def segment():
        size = random.integers(length // 4, length // 2 - 1)
        ids = 4 + random.integers(words, size=size) + 600 * random.integers(2, size=size)
        return np.where(random.random(size) < 0.1, 3, ids).tolist()

    return [(segment(), segment()) for _ in range(count)]


def batch_of(pairs):
    rows = [[1, *first, 2, *second, *[2] * bool(second)] for first, second in pairs]
    types = [
        int(n >= len(first) + 2) for row, (first, _) in zip(rows, pairs, strict=True) for n in range(len(row))
    ]
    none = np.zeros(0, np.int64)
    return Batch(
        np.concatenate(rows),
        np.array(types),
        np.array(list(map(len, rows))),
        none,
        none,
        np.ones(len(rows), np.int64),
    )


def shared_by_spelling(pairs):
    """For each token of the batch: whether the other segment has it, or None for a special token."""
    found = []
    for first, second in pairs:
        found.append(None)
        for own, other in [(first, second), (second, first)][: 1 + bool(second)]:
            spellings = {PIECES[each].lower() for each in other}
            found += [None if each == 3 else PIECES[each].lower() in spellings for each in own] + [None]
    return found


def test_the_answers_are_those_of_comparing_spellings():
    pairs = [*random_pairs(30, 40, words=30), ([5, 6, 7, 8, 9, 5], [])]
    batch, truth = batch_of(pairs), shared_by_spelling(pairs)
    questions = Matching(8, CLASSES, FREQUENCIES, False).questions(batch)
    asked = questions.reads[len(pairs) :]
    assert questions.is_shared.tolist() == [truth[each] for each in asked]
    assert len(asked) / sum(each is not None for each in truth) == pytest.approx(0.2, abs=0.03)
    assert questions.has_two.tolist() == [True] * 30 + [False] and asked.max() < len(truth) - 8
    first = [
        (-FREQUENCIES[id_], hit) for id_, hit in zip(pairs[0][0], truth[1:], strict=False) if hit is not None
    ]
    assert questions.overlaps[0, 0] == pytest.approx(
        np.average([h for _, h in first], weights=[w for w, _ in first])
    )


@pytest.mark.parametrize("splits_rows", [False, True])
def test_a_row_gets_the_same_questions_in_any_batch(splits_rows):
    pairs = [(a + b, []) if splits_rows else (a, b) for a, b in random_pairs(40, 40, words=30)]
    side = Matching(8, CLASSES, FREQUENCIES, splits_rows)
    whole, alone = side.questions(batch_of(pairs)), [side.questions(batch_of([pair])) for pair in pairs]
    for name in ("type_ids", "is_shared", "has_two", "overlaps"):
        np.testing.assert_array_equal(
            getattr(whole, name), np.concatenate([getattr(each, name) for each in alone])
        )
    assert whole.has_two.mean() == pytest.approx(0.5 if splits_rows else 1, abs=0.2) and whole.is_shared.any()


@pytest.mark.parametrize(
    "preset, length", [("tiny", 64), ("tiny", 512), ("mini", 128), ("small", 512), ("base", 256)]
)
def test_an_untrained_model_knows_which_words_are_shared(preset, length):
    config = ErnieConfig.preset(preset, vocab_size=len(PIECES))
    weights = local_weights(config, np.ones(len(PIECES), np.int64), 0, free_summary=True)
    matching.share_vectors(weights, CLASSES)
    matching.add_word_shapes(weights, PIECES, CLASSES, "##")
    matching.add_matching_head(weights, config, 0)
    model = ErnieModel(config, weights=weights, seed=0)
    model.eval()
    pairs = random_pairs(1024 // length, length, words=length)
    batch, truth = batch_of(pairs), shared_by_spelling(pairs)
    signal = model.encode(batch.token_ids, batch.type_ids, Sequences(batch.lengths)).numpy()[:, -1]
    signal *= 1 - 2 * batch.type_ids  # its sign is the token's own segment
    words = [place for place, each in enumerate(truth) if each is not None]
    assert roc_auc_score([truth[place] for place in words], signal[words]) > 0.85


def test_word_shapes_mark_capitals_and_continuations():
    table = {"word_emb.weight": np.ones((len(PIECES), 8), np.float32)}
    matching.add_word_shapes(table, PIECES, CLASSES, "##")
    marks = (table["word_emb.weight"][[1, 4, 604, -1], -3:] > 0).tolist()
    assert marks == [[False] * 3, [False] * 3, [False, True, False], [True, False, False]]


def repeated_by_spelling(batch):
    rows = np.split(batch.token_ids, np.cumsum(batch.lengths)[:-1])
    spelt = [[PIECES[each].lower() if CLASSES[each] >= 0 else None for each in row] for row in rows]
    return [word and row.count(word) > 1 for row in spelt for word in row]


def test_a_model_without_segments_is_asked_about_its_whole_row():
    batch = batch_of(random_pairs(30, 40, words=30))
    side, truth = Matching(8, CLASSES, FREQUENCIES, True, has_segments=False), repeated_by_spelling(batch)
    questions = side.questions(batch)
    assert questions.is_shared.tolist() == [truth[each] for each in questions.reads[30:]]
    assert 0.2 < questions.is_shared.mean() < 0.9 and list(side.terms()) == ["shared_loss"]


@pytest.mark.parametrize("preset, length", [("modern-mini", 64), ("modern-mini", 128), ("modern-base", 64)])
def test_an_untrained_rotary_model_knows_which_words_repeat(preset, length):
    config = ErnieConfig.preset(preset, vocab_size=len(PIECES))
    config = replace(config, num_hidden_layers=3, local_layers=(1, 2))
    weights = local_weights(config, np.ones(len(PIECES), np.int64), 0, free_summary=True)
    matching.share_vectors(weights, CLASSES)
    matching.add_word_shapes(weights, PIECES, CLASSES, "##")
    batch = batch_of(random_pairs(1024 // length, length, words=length))
    matching.add_matching_head(weights, config, 0, first_id=batch.token_ids[0])
    model = ErnieModel(config, weights=weights, seed=0)
    model.eval()
    signal = model.encode(batch.token_ids, 0 * batch.type_ids, Sequences(batch.lengths)).numpy()[:, -1]
    truth = repeated_by_spelling(batch)
    words = [place for place, each in enumerate(truth) if each is not None]
    assert roc_auc_score([truth[place] for place in words], signal[words]) > 0.85
