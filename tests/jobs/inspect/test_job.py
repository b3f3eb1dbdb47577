import json
import shutil

import pytest

from ernie_pt.cli.inspect_text import format_report
from ernie_pt.errors import InputError
from ernie_pt.jobs.inspect.job import InspectOptions, inspect
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.options import ExampleOptions
from propeller_data.protocol import Share
from propeller_data.shards.records import read_documents
from propeller_data.shards.shard_set import open_corpus
from propeller_data.streams.pretraining import PretrainStream
from tests.support import GOLDEN, refusal, run_python
from tests.support.corpora import Text, rows_in, write_built
from tests.support.stream_checks import take

SHARD, VOCAB = str(GOLDEN / "shard.gz"), str(GOLDEN / "vocab.txt")
TOKENIZER = ErnieTokenizer.from_pretrained(VOCAB)


def build(folder, train, valid=(), shards=1):
    write_built(folder, train, valid, shards, TOKENIZER.fingerprint)
    TOKENIZER.save_pretrained(folder)
    return folder


@pytest.fixture
def built(tmp_path):
    documents = list(read_documents(SHARD))
    return build(tmp_path, documents * 10, documents[:1], shards=3)


def test_the_command_counts_upstreams_shard_without_paddle():
    result = run_python("-X", "importtime", "-m", "ernie_pt", "inspect", SHARD, "--vocab", VOCAB, "--json")
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()}
    assert "numpy" in imported and "paddle" not in imported
    found = json.loads(result.stdout)["splits"]["train"]
    records = json.loads((GOLDEN / "records.json").read_text(encoding="utf-8"))
    documents = [[sentence for sentence in record["txt"] if sentence] for record in records]
    sentences = [sentence for document in documents for sentence in document]
    ids = [token for sentence in sentences for token in sentence]
    assert (found["documents"], found["sentences"], found["tokens"]) == (
        len(documents),
        len(sentences),
        len(ids),
    )
    assert found["unknown_rate"] == ids.count(TOKENIZER.unk_id) / len(ids)
    assert found["pairable_share"] == sum(len(document) > 1 for document in documents) / len(documents)
    bins = found["histograms"]["sentence_tokens"]
    assert [each["count"] for each in bins] == [
        sum(each["from"] <= len(sentence) <= each["to"] for sentence in sentences) for each in bins
    ]
    assert sum(each["count"] for each in bins) == len(sentences)


def test_a_built_folder_shows_the_first_examples_of_a_run(built):
    report = inspect(InspectOptions(data=str(built), seed=3, max_seqlen=40))
    options = ExampleOptions(max_seqlen=40)
    stream = PretrainStream([open_corpus(str(built))], options, TOKENIZER.token_space, seed=3)
    for row, example in zip(rows_in(take(stream, Share(3, 3), 1)), report["examples"], strict=True):
        assert example["tokens"] == TOKENIZER.convert_ids_to_tokens(row.shown)
        assert example["targets"] == TOKENIZER.convert_ids_to_tokens([row.original[at] for at in row.targets])
    assert [split["documents"] for split in report["splits"].values()] == [50, 1]


def test_targets_are_marked_and_tokens_cannot_steer_the_terminal(built):
    report = inspect(InspectOptions(data=str(built), examples=1))
    tokens = ["[CLS]", "[MASK]", "[MASK]", "\x1b[2J", "[SEP]"]
    report["examples"][0].update(tokens=tokens, target_positions=[1, 2], targets=["light", "##house"])
    assert format_report(report, colour=False).endswith(r"[CLS] [MASK] [MASK]{light ##house} \x1b[2J [SEP]")
    assert "\x1b[32m{light ##house}" in format_report(report, colour=True)


def test_statistics_need_no_vocabulary():
    report = inspect(InspectOptions(data=SHARD))
    assert not report["examples"] and "can make pairs" in format_report(report, colour=False)


def test_a_corpus_without_pairs_is_shown_rather_than_refused(tmp_path):
    report = inspect(InspectOptions(data=str(build(tmp_path, Text([[[2, 1]]] * 20).documents))))
    assert report["splits"]["train"]["pairable_share"] == 0 and report["rows"]["pair_task"] == "none"


def test_every_damaged_shard_is_named(built):
    for name in ("train-00002.gz", "valid-00000.gz"):
        data = bytearray((built / name).read_bytes())
        data[50] ^= 1
        (built / name).write_bytes(data)
    message = refusal("inspect", built)
    assert "train-00002.gz" in message and "valid-00000.gz" in message and "train-00001.gz" not in message


def test_another_vocabulary_is_refused(built, tmp_path_factory):
    other = shutil.copy(VOCAB, tmp_path_factory.mktemp("other") / "vocab.txt")
    with other.open("a") as file:
        file.write("extra\n")
    with pytest.raises(InputError, match="another vocabulary"):
        inspect(InspectOptions(data=str(built), vocab=str(other)))
