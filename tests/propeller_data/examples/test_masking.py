from collections import Counter

import numpy as np
import pytest

from propeller_data.examples.masking import Masker
from propeller_data.options import ExampleOptions
from propeller_data.protocol import Share
from propeller_data.tokens import TokenSpace
from tests.support.corpora import FIRST_ID, MASK, UNK, Text, rows_in
from tests.support.stream_checks import take


def drawn(text, count, **options):
    return rows_in(take(text.stream(**options), Share(count, count), 1))


def targets_of(rows):
    return np.array([row.original[position] for row in rows for position in row.targets])


def rate_of(rows):
    return len(targets_of(rows)) / sum(len(row.first + row.second) for row in rows)


@pytest.mark.parametrize(
    ("masking", "rate", "max_seqlen"),
    [("word", 0.15, 128), ("word", 0.4, 512), ("word", 0.15, 24), ("token", 0.15, 128), ("span", 0.15, 128)],
)
def test_the_rate_is_as_asked_and_every_row_has_a_target(prose, masking, rate, max_seqlen):
    rows = prose.one_pass(masking=masking, mask_rate=rate, max_seqlen=max_seqlen)
    assert rate_of(rows) == pytest.approx(rate, abs=0.003)
    assert all(row.targets for row in rows) and targets_of(rows).min() >= FIRST_ID
    chosen = np.bincount(prose.unit_of[targets_of(rows)], minlength=prose.unit_of.max() + 1)
    sizes = np.bincount(prose.unit_of[prose.ids])
    assert ((chosen == 0) | (chosen == sizes)).all() == (masking != "token")
    for size in (1, 4):  # long words are as likely as short ones
        assert chosen[sizes == size].mean() / size == pytest.approx(rate, abs=0.012)


def test_a_unit_is_hidden_kept_or_replaced_as_a_whole(prose):
    treatments = {}
    for row in prose.one_pass():
        for at in row.targets:
            kind = (
                "hidden"
                if row.shown[at] == MASK
                else "kept"
                if row.shown[at] == row.original[at]
                else "other"
            )
            assert treatments.setdefault(prose.unit_of[row.original[at]], kind) == kind
    shares = {kind: count / len(treatments) for kind, count in Counter(treatments.values()).items()}
    assert shares == pytest.approx({"hidden": 0.8, "kept": 0.1, "other": 0.1}, abs=0.01)


def test_special_ids_anywhere_in_the_vocabulary_are_neither_targets_nor_replacements():
    space = TokenSpace(8, pad_id=0, cls_id=2, sep_id=3, mask_id=5, unk_id=7)
    ids = np.tile([2, 1, 7, 4, 0, 6, 5, 3], 1000)
    starts = np.tile([1, 1, 0, 0, 1, 1, 1, 1], 1000).astype(bool)
    rows = np.arange(0, len(ids) + 1, 8)
    masker = Masker(ExampleOptions(mask_rate=1), space)
    targets, shown = masker.draw(ids, starts, rows, rows[1:], np.random.default_rng(0))
    assert Counter(ids[targets].tolist()) == {1: 1000, 4: 1000, 6: 1000}
    assert set(shown.tolist()) == {1, 4, 6, 5}


def test_span_lengths_fall_as_one_over_n(tmp_path):
    text = Text([[[2] * 50] * 400] * 2).build(tmp_path)
    # So few spans in a row that two seldom touch.
    rows = drawn(text, 3000, masking="span", max_span=4, mask_rate=0.01, pair_task="none", max_seqlen=512)
    runs = [
        run for row in rows for run in np.split(row.targets, np.flatnonzero(np.diff(row.targets) > 1) + 1)
    ]
    shares = np.bincount([len(run) // 2 for run in runs])[1:5] / len(runs)
    assert shares == pytest.approx(np.array([12, 6, 4, 3]) / 25, abs=0.03)


def test_two_token_texts_always_have_a_target(tmp_path):
    """transformers#16711: nothing was masked, and the loss was NaN."""
    text = Text([[[1, 1]]] * 7).build(tmp_path)
    steps = take(text.stream(pair_task="none"), Share(1, 1), 200)
    assert all(len(row.targets) == 1 for row in rows_in(steps))


def test_a_row_of_unknown_tokens_or_a_rate_of_0_has_no_target(tmp_path):
    text = Text([[[2, 2]], [[2, 2]]])
    text.documents[0].token_ids[:] = UNK
    text.build(tmp_path)
    assert {row.first[0]: len(row.targets) for row in text.one_pass()} == {UNK: 0, FIRST_ID + 4: 2}
    assert not any(row.targets for row in text.one_pass(mask_rate=0))


def test_short_and_long_rows_together_never_target_a_special_token(tmp_path):
    """transformers#11155: padding was masked."""
    text = Text([[[1, 1]], [[2] * 29]]).build(tmp_path)
    rows = drawn(text, 2000, pair_task="none")
    assert {len(row.original) for row in rows} == {4, 60}
    assert set(targets_of(rows)) == set(text.ids)


def test_words_are_known_by_their_labels(tmp_path, warnings):
    """transformers#11768: 北京 / 欢迎 / 你 have no ## to guess from."""
    text = Text([[[2, 2, 1]]]).build(tmp_path)
    assert {tuple(row.targets) for row in drawn(text, 100, pair_task="none")} == {(1, 2), (3, 4), (5,)}
    assert not warnings()


def test_a_one_word_sentence_does_not_join_the_next(tmp_path):
    text = Text([[[2], [2, 1]]]).build(tmp_path)
    assert text.documents[0].segs.tolist() == [0, 0, 0, 0, 1]
    assert {tuple(row.targets) for row in drawn(text, 100, pair_task="none")} == {(1, 2), (3, 4), (5,)}


@pytest.mark.parametrize("sentence", [[12], [300], [1] * 12], ids=["short lines", "long lines", "all apart"])
def test_text_without_word_boundaries_is_masked_by_token_with_a_warning(tmp_path, warnings, sentence):
    text = Text([[sentence] * 10] * 20).build(tmp_path)
    text.stream(masking="token")
    assert not warnings()
    rows = drawn(text, 300, max_seqlen=128)
    assert "no word boundaries" in warnings()
    assert rate_of(rows) == pytest.approx(0.15, abs=0.005)
    assert max(rate_of([row]) for row in rows if len(row.original) > 40) < 0.2


def test_one_unspaced_line_among_words_is_masked_by_token(tmp_path):
    text = Text([[[2] * 20, [80]]]).build(tmp_path)
    counts = [sum(position > 40 for position in row.targets) for row in drawn(text, 200, pair_task="none")]
    assert np.mean(counts) == pytest.approx(12, abs=1) and max(counts) < 20
