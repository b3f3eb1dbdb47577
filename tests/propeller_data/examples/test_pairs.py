import numpy as np
import pytest

from propeller_data.batch import NO_PAIR
from propeller_data.errors import InputError
from propeller_data.protocol import Share
from tests.support.corpora import CLS, SEP, Text, rows_in
from tests.support.stream_checks import take

SENTENCE = [1, 2, 1, 1]


def used_ids(rows):
    return np.sort([token for row in rows for token in row.first + row.second])


def is_run(ids):
    return ids == list(range(ids[0], ids[0] + len(ids)))


@pytest.mark.parametrize("task", ["sop", "nsp", "none"])
@pytest.mark.parametrize("max_seqlen", [16, 128])
def test_rows_are_well_formed_and_use_every_token(prose, task, max_seqlen):
    rows = prose.one_pass(pair_task=task, max_seqlen=max_seqlen)
    for row in rows:
        assert row.original == [CLS, *row.first, SEP] + ([*row.second, SEP] if row.second else [])
        assert row.types == [0] * (len(row.first) + 2) + [1] * (len(row.original) - len(row.first) - 2)
        assert len(row.original) <= max_seqlen and (row.label == NO_PAIR) == (not row.second)
        assert is_run(row.first) and is_run(row.second or [0])
    used = used_ids(rows)
    assert np.array_equal(np.unique(used) if task == "nsp" else used, prose.ids)


def test_sentence_order_labels_are_true_and_balanced(prose):
    pairs = [row for row in prose.one_pass(max_seqlen=128) if row.second]
    for row in pairs:
        text = row.first + row.second if row.label else row.second + row.first
        assert is_run(text) and prose.document_of[text[0]] == prose.document_of[text[-1]]
    assert np.mean([row.label for row in pairs]) == pytest.approx(0.5, abs=0.005)


def test_cuts_keep_units_whole_and_mostly_sentences_too(prose):
    rows = prose.one_pass(max_seqlen=128)
    starts = np.array([segment[0] for row in rows for segment in (row.first, row.second) if segment])
    assert (prose.unit_of[starts] != prose.unit_of[starts - 1]).all()
    assert (prose.sentence_of[starts] != prose.sentence_of[starts - 1]).mean() > 0.95


def test_rows_of_long_documents_are_nearly_full_and_cut_anew_each_pass(tmp_path):
    text = Text.random(3, sentences=(400, 401)).build(tmp_path)
    stream = text.stream(max_seqlen=128)
    half = stream.examples_per_pass() * 9 // 10
    passes = [rows_in([step]) for step in take(stream, Share(half, half), 4)]
    assert np.mean([len(row.original) for row in passes[0]]) > 0.8 * 128
    first, last = ({min(row.first + row.second) for row in rows} for rows in (passes[0], passes[3]))
    assert len(first & last) < 0.6 * len(first)


def test_a_long_sentence_is_paired_between_words_but_a_lone_sentence_is_not(tmp_path):
    text = Text([[[2] * 100, [2] * 100], [[2] * 100]]).build(tmp_path)
    for row in text.one_pass(max_seqlen=32):
        assert (row.label == NO_PAIR) == (text.document_of[row.first[0]] == 1)
        assert len(row.first) % 2 == len(row.second) % 2 == 0


def test_no_negative_is_a_true_continuation(tmp_path):
    """google-research/bert#125: every label was "random", and true continuations were among them."""
    text = Text([[SENTENCE] * 10] * 50).build(tmp_path)
    rows = [row for row in rows_in(take(text.stream(pair_task="nsp"), Share(2000, 2000), 1)) if row.second]
    for row in rows:
        if row.label:
            assert is_run(row.first + row.second)
        assert (text.document_of[row.first[0]] == text.document_of[row.second]).tolist() == [row.label] * len(
            row.second
        )
    assert np.mean([row.label for row in rows]) == pytest.approx(0.5, abs=0.02)


def test_the_length_of_a_row_does_not_give_its_label_away(prose):
    rows = prose.one_pass(pair_task="nsp", max_seqlen=128)
    negative, positive = (np.mean([len(row.second) for row in rows if row.label == n]) for n in (0, 1))
    assert negative == pytest.approx(positive, rel=0.15)


@pytest.mark.parametrize("order", [1, -1])
def test_a_window_inside_one_long_document_still_gets_negatives(tmp_path, order):
    text = Text([[[2] * 20] * 3500, [SENTENCE] * 4][::order]).build(tmp_path)
    rows = text.one_pass(pair_task="nsp", max_seqlen=512)
    negatives = [row for row in rows if row.label == 0]
    assert len(negatives) == pytest.approx(len(rows) / 2, rel=0.03)
    assert all(text.document_of[row.first[0]] != text.document_of[row.second[0]] for row in negatives)
    assert np.array_equal(np.unique(used_ids(rows)), text.ids)


@pytest.mark.parametrize("task", ["sop", "nsp", "given"])
def test_one_sentence_documents_are_refused_until_the_task_is_off(tmp_path, task):
    """PaddleNLP#3214: pretraining stalled without a word."""
    text = Text([[SENTENCE]] * 20).build(tmp_path)
    with pytest.raises(
        InputError, match=f"0 of 20 documents are usable for --pair_task {task}.*--pair_task none"
    ):
        text.stream(pair_task=task)
    assert len(rows_in(take(text.stream(pair_task="none"), Share(8, 8), 5))) == 40
    assert {row.label for row in text.one_pass(pair_task=task)} == {NO_PAIR}  # held-out text is never refused


def test_one_document_cannot_give_negatives(tmp_path, warnings):
    text = Text([[SENTENCE] * 3]).build(tmp_path)
    with pytest.raises(InputError, match="second document"):
        text.stream(pair_task="nsp")
    assert {row.label for row in text.one_pass(pair_task="nsp")} == {NO_PAIR}
    text.stream(pair_task="sop")
    assert "is one document" in warnings()


def test_few_pairs_bring_a_warning(tmp_path, warnings):
    Text([[SENTENCE]] * 30 + [[SENTENCE] * 2]).build(tmp_path).stream()
    assert "1 of 31 documents" in warnings()


def test_given_pairs_keep_their_label_and_lose_the_end_of_the_longer_side(tmp_path):
    sides = [(3, 4), (40, 4), (4, 40), (40, 40), (3, 3)]
    text = Text([[[1] * a, [1] * b] for a, b in sides], labels=[0, 1, 1, 0, None]).build(tmp_path)
    rows = sorted(text.one_pass(pair_task="given", max_seqlen=23), key=lambda row: row.first)
    assert [(len(row.first), len(row.second), row.label) for row in rows] == [
        (3, 4, 0),
        (16, 4, 1),
        (4, 16, 1),
        (10, 10, 0),
        (6, 0, NO_PAIR),
    ]
    assert [row.second[0] - row.first[0] for row in rows[:4]] == [3, 40, 4, 40]


def test_no_given_pair_is_lost_between_windows(tmp_path):
    text = Text([[[20, 20], [30]]] * 2000, labels=[0, 1] * 1000).build(tmp_path)
    labels = {text.document_of[row.first[0]]: row.label for row in text.one_pass(pair_task="given")}
    assert labels == {number: number % 2 for number in range(2000)}
    assert text.stream(pair_task="given").examples_per_pass() == 2000


def test_causal_rows_target_each_next_token(prose):
    (step,) = take(prose.stream(objective="causal", pair_task="nsp", max_seqlen=32), Share(50, 50), 1)
    (batch,) = step.batches
    last = np.cumsum(batch.lengths) - 1
    assert np.array_equal(batch.target_positions, np.delete(np.arange(len(batch.token_ids)), last))
    assert np.array_equal(batch.target_ids, batch.token_ids[batch.target_positions + 1])
    assert not batch.type_ids.any() and (batch.pair_labels == NO_PAIR).all()
    assert all(
        row.shown[0] == CLS and is_run(row.shown[1:-1]) and row.shown[-1] == SEP for row in rows_in([step])
    )
