import json
import logging
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from ernie_pt import InputError
from ernie_pt.tasks.dataset import make_dataset
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.features import FeatureMaker
from ernie_pt.tasks.readers.detect import read_examples
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.table import type_of
from ernie_pt.text.source import Source
from tests.support.finetuning import FILLERS, TOKENIZER


def features(examples, task_type, **task):
    maker = FeatureMaker(Task(name="t", task_type=task_type, **task), TOKENIZER, training=True)
    return make_dataset("rows", examples, maker)


def from_file(path, content, task_type, **task):
    path.write_text(content)
    settings = Task(name="t", task_type=task_type, text=("text",), label="label", **task)
    examples = read_examples(Source(path), settings, labelled=True)
    type_of(settings).resolve_labels(settings, examples)
    return features(examples, task_type, **task)


def ids(text):
    return TOKENIZER.convert_tokens_to_ids(text.split())


def true_logits(dataset):
    """Those of a head that is sure of every target."""
    if dataset.task.task_type == "span":
        return [9 * np.eye(len(each.reads), dtype=np.float32)[:, each.target] for each in dataset.features]
    return [9 * np.eye(len(dataset.task.labels), dtype=np.float32)[each.target] for each in dataset.features]


@given(first=st.integers(1, 20), second=st.integers(1, 20), limit=st.integers(8, 30))
def test_a_pair_is_truncated_as_transformers_does(first, second, limit):
    oracle = Tokenizer(models.WordLevel(TOKENIZER.vocab, "[UNK]"))
    oracle.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    oracle.post_processor = processors.BertProcessing(
        ("[SEP]", TOKENIZER.sep_id), ("[CLS]", TOKENIZER.cls_id)
    )
    oracle.enable_truncation(limit)
    texts = [" ".join(FILLERS[:first]), " ".join(FILLERS[::-1][:second])]
    (feature,) = features([Example(0, "", texts, 1.0)], "regression", max_seqlen=limit).features
    expected = oracle.encode(*texts)
    assert (feature.token_ids.tolist(), feature.type_ids.tolist()) == (expected.ids, expected.type_ids)


def test_the_fingerprint_is_the_checksum_that_stored_runs_have():
    data = features([Example(0, "", ["who", "w1 " * 20], [("w1", 9)])], "span", max_seqlen=12)
    data.features.set_soft_targets(np.full(3, n, np.float32) for n in range(len(data.features)))
    arrays = (a for f in data.features for a in (f.token_ids, f.type_ids, f.target, f.soft_target))
    assert data.fingerprint == f"4 rows, {zlib.crc32(b''.join(each.tobytes() for each in arrays)):08x}"


def test_long_rows_are_counted_and_kept(caplog):
    caplog.set_level(logging.INFO)
    examples = [Example(n, "", ["w1 " * n], 0.0) for n in (6, 7, 50)]
    assert [each.lengths for each in features(examples, "regression", max_seqlen=8).features] == [[8]] * 3
    assert "3 examples; 2 had over 8 tokens and were truncated" in caplog.text


def test_only_the_start_of_a_very_long_text_is_tokenised(monkeypatch):
    seen, encode = [], TOKENIZER.encode_with_offsets
    monkeypatch.setattr(TOKENIZER, "encode_with_offsets", lambda texts: seen.extend(texts) or encode(texts))
    examples = [Example(0, "here", [text], 0.0) for text in ("w1 w2 " * 2_500_000, " " * 70_000 + "w3")]
    long, padded = features(examples, "regression", max_seqlen=8).features
    assert long.is_cut and long.token_ids.tolist() == ids("[CLS] w1 w2 w1 w2 w1 w2 [SEP]")
    assert padded.token_ids.tolist() == ids("[CLS] w3 [SEP]") and sum(map(len, seen)) < 250_000
    with pytest.raises(
        InputError, match="here: the text has 15,000,000 characters, and this task reads up to"
    ):
        features([Example(0, "here", ["who", *examples[0].texts], [])], "span")


def test_answers_that_are_too_long_raise_the_default_or_are_counted(caplog):
    examples = [Example(n, "", ["who", "w1 " * 40], [("w1 " * n, 0)]) for n in (2, 34, 31)]
    data = features(examples, "span")
    assert type_of(data.task).fit_decoding(data.task, data.features, True).max_answer_len == 34
    assert type_of(data.task).fit_decoding(data.task, data.features, False).max_answer_len == 30
    assert "2 of 3 training answers have more than --max_answer_len 30 tokens" in caplog.text


def test_every_word_of_a_long_sentence_gets_its_tag():
    words = ["Anns", "\u200b", "Bobs", "w1", "Evessssssss", "北京", "w2"]
    tags = ["B-PER", "I-PER", "I-PER", "O", "B-PER", "B-LOC", "O"]
    dataset = features(
        [Example(0, "", words, tags)], "tagging", labels=tuple(sorted(set(tags))), max_seqlen=8
    )
    assert [each.lengths for each in dataset.features] == [[8], [8], [5]]
    (found,) = dataset.decode(true_logits(dataset))
    assert found["tags"] == tags
    assert [(each["type"], found["text"][each["start"] : each["end"]]) for each in found["entities"]] == [
        ("PER", "Anns \u200b Bobs"),
        ("PER", "Evessssssss"),
        ("LOC", "北京"),
    ]


@given(before=st.integers(0, 40), after=st.integers(0, 40), limit=st.integers(12, 30))
def test_some_window_holds_the_answer_wherever_it_is(before, after, limit):
    passage = "Anns  Red. " + "w1 " * before + "Anns  Red" + " w2" * after
    start = 11 + 3 * before
    example = Example(0, "", ["who", passage], [("Anns  Red", start + 1)])
    dataset = features([example], "span", max_seqlen=limit)
    assert max(each.lengths[0] for each in dataset.features) <= limit
    assert dataset.features[-1].offsets[-1, 1] == len(passage)
    (found,) = dataset.decode(true_logits(dataset))
    assert (found["answer"], found["start"]) == ("Anns  Red", start)


def test_an_answer_that_is_not_in_its_passage_is_refused():
    with pytest.raises(InputError, match="here: the answer 'Bob' is not in the passage"):
        features([Example(0, "here", ["who", "Ann"], [("Bob", 0)])], "span")


MARKED = ("O", "B-PER", "X", "CLS", "SEP")
RAW_AND_PREPROCESSED = {
    "premiseandonehypothesis": (
        {"task_type": "classification", "labels": ("no", "yes")},
        "8\tyes\tw1 w2\tw3",
        {"label": 1, "token_id": ids("[CLS] w1 w2 [SEP] w3 [SEP]"), "type_id": [0, 0, 0, 0, 1, 1]},
        [1],
    ),
    "premiseonly": (
        {"task_type": "regression"},
        "8\t3.5\tw1",
        {"label": 3.5, "token_id": ids("[CLS] w1 [SEP]"), "type_id": [0, 0, 0]},
        [3.5],
    ),
    "premiseandmultihypothesis": (
        {"task_type": "ranking"},
        "8\t8a,8b\t0,1\twho\tw1\tann",
        {
            "token_id": [ids("[CLS] who [SEP] w1 [SEP]"), ids("[CLS] who [SEP] ann [SEP]")],
            "type_id": [[0, 0, 0, 1, 1]] * 2,
            "label": 1,
            "ruid": ["8a", "8b"],
            "olabel": [0, 1],
        },
        [0, 1],
    ),
    "sequence": (
        {"task_type": "tagging", "labels": MARKED},
        "8\t['B-PER', 'O']\t[\"Anns\", \"w1\"]",
        {"label": [3, 1, 2, 0, 4], "token_id": ids("[CLS] ann ##s w1 [SEP]"), "type_id": [0] * 5},
        [3, 1, 2, 0, 4],
    ),
    "mrc": (
        {"task_type": "span"},
        "8\t3:::7:::0:::Anns\tw1 Anns\twho",
        {
            "token_id": ids("[CLS] who [SEP] w1 ann ##s [SEP] [PAD]"),
            "type_id": [0, 0, 0, 1, 1, 1, 1, 0],
            "token_to_orig_map": {"3": 0, "4": 1, "5": 1},
            "start_position": 4,
            "end_position": 5,
            "label": False,
            "doc": "w1 Anns",
            "answer": ["Anns"],
        },
        [2, 3],
    ),
}


@pytest.mark.parametrize("data_format", RAW_AND_PREPROCESSED)
def test_mtdnns_raw_and_preprocessed_rows_agree(tmp_path, data_format):
    task, row, record, target = RAW_AND_PREPROCESSED[data_format]
    for name, content in (("a.tsv", row), ("a.json", json.dumps({"uid": "8", **record}))):
        dataset = from_file(tmp_path / name, content, data_format=data_format, **task)
        (feature,) = dataset.features
        assert feature.token_ids.tolist() == [each for each in np.ravel(record["token_id"]) if each]
        assert (dataset.examples[0].id, feature.target.tolist()) == ("8", target)


def test_a_list_in_a_row_is_never_run(tmp_path):
    row = f"1\t['O']\t[open({str(tmp_path / 'ran')!r}, 'w')]"
    with pytest.raises(InputError, match="line 1: expected a plain list"):
        from_file(tmp_path / "a.tsv", row, "tagging", labels=MARKED, data_format="sequence")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "token_ids, message",
    [
        ([1, 900, 2], f"the id 900, but the vocabulary has {len(TOKENIZER)}"),
        ([7, 8, 9], "start with the id 1"),
    ],
)
def test_ids_of_another_vocabulary_are_refused(tmp_path, token_ids, message):
    record = {"uid": "1", "label": 1.0, "token_id": token_ids, "type_id": [0, 0, 0]}
    with pytest.raises(InputError, match=rf"a\.json, line 1: .*{message}"):
        from_file(tmp_path / "a.json", json.dumps(record), "regression")
