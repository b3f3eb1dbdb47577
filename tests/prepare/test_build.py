import gzip
import json
import signal
import subprocess
import sys
import textwrap
import tracemalloc
from collections import Counter

import numpy as np
import psutil
import pytest
import sentencepiece
from hypothesis import given, strategies
from tokenizers import BertWordPieceTokenizer

from ernie_pt import BuildOptions, ErnieTokenizer, InputError, build_shards
from ernie_pt.tokenizer import bulk
from propeller_data.shards.records import read_documents
from tests.support import GOLDEN, refusal, run_python
from tests.support.samples import (
    AWKWARD_TEXT,
    build,
    ids_in,
    made_up_documents,
    made_up_sentences,
    write_jsonl,
)

SENTENCES = [
    [each.replace("Yahoo! ", "").replace("用GPS", "") for each in document]
    for document in made_up_sentences(30)
]
PARAGRAPHS = [(" " if document[0][0].isascii() else "").join(document) for document in SENTENCES]
FORMS = {
    "lines": "\n\n".join("\n".join(document) for document in SENTENCES),
    "text": "\n\n".join(PARAGRAPHS),
    "wrapped": "\n\n".join(textwrap.fill(each, 72 if each[0].isascii() else 36) for each in PARAGRAPHS),
    "jsonl": "\n".join(json.dumps({"id": 1, "text": each}) for each in PARAGRAPHS),
    "listed": "\n".join(json.dumps({"text": document}) for document in SENTENCES),
}


def bert_ids(vocab, documents):
    peer = BertWordPieceTokenizer(str(vocab / "vocab.txt"))
    return [
        [each.ids for each in peer.encode_batch(document, add_special_tokens=False)] for document in documents
    ]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Enough for several batches, so that workers start."""
    return write_jsonl(tmp_path_factory.mktemp("large") / "large.jsonl", made_up_documents(5000))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("messy", [False, True])
def test_every_format_is_detected_and_gives_berts_ids(tmp_path, vocab, form, messy):
    content = FORMS[form].encode()
    if messy:
        text = "\n \n" + FORMS[form].replace("\n\n", "\n\u3000\n\t\n").replace("\n", " \r\n")
        content = gzip.compress(text.encode("utf-16"))
    (tmp_path / "input").write_bytes(content)
    manifest = build(tmp_path / "input", vocab, tmp_path / "out")
    assert ids_in(tmp_path / "out") == bert_ids(vocab, SENTENCES)
    assert manifest.build["formats"] == {{"wrapped": "text", "listed": "jsonl"}.get(form, form): 1}


@pytest.mark.parametrize("algorithm", ["unigram", "bpe"])
def test_ids_are_sentencepieces(tmp_path, vocabs, algorithm):
    model = vocabs / algorithm / "spiece.model"
    build(write_jsonl(tmp_path / "in.jsonl", PARAGRAPHS), model, tmp_path / "out")
    peer = sentencepiece.SentencePieceProcessor(str(model))
    assert ids_in(tmp_path / "out") == [peer.encode(document) for document in SENTENCES]


@pytest.mark.parametrize("source", [GOLDEN / "model", GOLDEN / "vocab.txt"])
@given(texts=strategies.lists(AWKWARD_TEXT, min_size=1, max_size=4))
def test_the_word_cache_changes_no_token(source, texts):
    tokenizer = ErnieTokenizer.from_pretrained(source)
    encoder = bulk.BulkEncoder(tokenizer)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bulk, "_CACHE_CHARACTERS", 60)
        for text, (ids, offsets) in zip(texts, tokenizer.encode_with_offsets(texts), strict=True):
            found, starts = encoder.encode(text, np.array([0]))
            assert (found.tolist(), starts.tolist()) == (ids, [start for start, _ in offsets])


def test_special_tokens_in_a_corpus_are_ordinary_text(tmp_path, vocab):
    build(write_jsonl(tmp_path / "in.jsonl", ["a [MASK] or [SEP]"]), vocab, tmp_path / "out")
    assert ids_in(tmp_path / "out") == bert_ids(vocab, [["a [ mask ] or [ sep ]"]])


@pytest.mark.parametrize(("ends_at", "count"), [("blank_line", 2), ("line", 3), ("file", 1)])
def test_document_breaks(tmp_path, vocab, ends_at, count):
    (tmp_path / "in.txt").write_text("Read.\nBought.\n\nVisited.")
    build(tmp_path / "in.txt", vocab, tmp_path / "out", document_break=ends_at)
    documents = ids_in(tmp_path / "out")
    assert len(documents) == count and sum(map(len, documents)) == 3


def test_folders_and_globs_skip_hidden_files_and_the_output(tmp_path, vocab):
    for name, text in {"b/two.txt": "bought", "a[1].txt": "read", "empty.txt": "", ".hidden": "jazz"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    for inputs in ([tmp_path], [tmp_path], [tmp_path / "a[1].txt", tmp_path / "*/t*.txt", tmp_path / "b"]):
        build_shards(BuildOptions(inputs=inputs, vocab=vocab, out=tmp_path / "out", keep_duplicates=True))
        assert ids_in(tmp_path / "out") == bert_ids(vocab, [["read"], ["bought"]])


def test_the_same_bytes_for_any_number_of_processes_and_no_main_guard(tmp_path, large, vocab):
    build(large, vocab, tmp_path / "one", num_shards=3, valid_ratio=0.1)
    (tmp_path / "script.py").write_text(
        "import sys, ernie_pt\n"
        "ernie_pt.build_shards(ernie_pt.BuildOptions(inputs=sys.argv[1:2], vocab=sys.argv[2],"
        " out=sys.argv[3], num_shards=3, valid_ratio=0.1, num_workers=3))\n"
        "assert 'paddle' not in sys.modules"
    )
    run_python(tmp_path / "script.py", large, vocab, tmp_path / "three")
    one, three = (
        {file.name: file.read_bytes() for file in (tmp_path / n).iterdir()} for n in ("one", "three")
    )
    assert one == three and sum(name.endswith(".gz") for name in one) == 4


@pytest.mark.parametrize("keep_duplicates", [False, True])
def test_no_document_is_on_both_sides_and_the_manifest_counts_right(tmp_path, vocab, keep_duplicates):
    texts = made_up_documents(300)
    source = write_jsonl(tmp_path / "in.jsonl", texts + texts[::-1])
    manifest = build(source, vocab, tmp_path, valid_ratio=0.2, keep_duplicates=keep_duplicates, num_shards=5)
    train, valid = (Counter(map(str, ids_in(tmp_path, split))) for split in ("train", "valid"))
    assert not train & valid and len(train + valid) == 300 and 40 < len(valid) < 80
    assert set((train + valid).values()) == {1 + keep_duplicates}
    assert manifest.build["duplicates_dropped"] == (0 if keep_duplicates else 300)
    assert len(manifest.train) == 5 and all(entry.documents for entry in manifest.train)
    counts = Counter(token for document in ids_in(tmp_path) for sentence in document for token in sentence)
    assert manifest.token_counts.tolist() == [counts[token] for token in range(manifest.vocab_size)]
    assert manifest.vocab_fingerprint == ErnieTokenizer.from_pretrained(tmp_path).fingerprint


@pytest.mark.parametrize(("count", "held_out"), [(25, 2), (5, 0)])
def test_a_small_corpus_gets_a_held_out_set_or_a_warning(tmp_path, vocab, count, held_out):
    source = write_jsonl(tmp_path / "in.jsonl", made_up_documents(count))
    flags = ["--vocab", vocab, "--out", tmp_path, "--valid_ratio", 0.001]
    result = run_python("-m", "ernie_pt", "build", source, *flags)
    assert (len(ids_in(tmp_path)), len(ids_in(tmp_path, "valid"))) == (count - held_out, held_out)
    assert ("nothing is held out" in result.stderr) == (not held_out) and "detected JSON" in result.stderr


def test_labelled_pairs(tmp_path, vocab):
    pairs = [
        {"text_a": "Read it. Again.", "text_b": "York\ntoday", "label": 1},
        {"sentence1": "灯塔", "sentence2": "北京", "label": "0"},
    ]
    build(write_jsonl(tmp_path / "in.jsonl", pairs), vocab, tmp_path)
    assert ids_in(tmp_path) == bert_ids(vocab, [["Read it. Again.", "York today"], ["灯塔", "北京"]])
    assert [document.pair_label for document in read_documents(tmp_path / "train-00000.gz")] == [1, 0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"text": "cut', "not valid JSON"),
        (b'{"text": "\xff"}', "not valid UTF-8"),
        (b'{"body": "a"}', "--text_key"),
        (b'{"text": null}', "must be a string"),
        (b'{"text": "\\ud800"}', "surrogate"),
        (b"[" * 5000, "not valid JSON"),
        (b'{"text_a": "a", "text_b": "b", "label": 2}', "must be 0 or 1"),
    ],
)
def test_a_bad_line_is_placed_or_skipped(tmp_path, vocab, line, message):
    (tmp_path / "in.jsonl").write_bytes(b'{"text": "read"}\n\n' + line + b'\n{"text": "bought"}')
    with pytest.raises(InputError, match=f"in.jsonl, line 3: .*{message}"):
        build(tmp_path / "in.jsonl", vocab, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    manifest = build(tmp_path / "in.jsonl", vocab, tmp_path / "out", skip_bad_lines=True)
    assert (manifest.build["bad_lines_skipped"], manifest.train[0].documents) == (1, 2)


def test_a_late_error_ends_the_workers_and_keeps_the_earlier_build(tmp_path, large, corpus, vocab):
    build(corpus, vocab, tmp_path / "out", num_shards=2)
    before = {file.name: file.read_bytes() for file in (tmp_path / "out").iterdir()}
    (tmp_path / "in.jsonl").write_bytes(large.read_bytes() + b"oops")
    children = psutil.Process().children()
    with pytest.raises(InputError, match="line 5001"):
        build(tmp_path / "in.jsonl", vocab, tmp_path / "out", num_workers=2)
    assert psutil.Process().children() == children
    assert {file.name: file.read_bytes() for file in (tmp_path / "out").iterdir()} == before
    build(corpus, vocab, tmp_path / "out")
    assert [file.name for file in (tmp_path / "out").glob("*.gz")] == ["train-00000.gz"]


def test_other_peoples_shards_are_not_replaced(tmp_path, corpus, vocab):
    (tmp_path / "train-00000.gz").write_text("theirs")
    assert "not from an earlier build" in refusal("build", corpus, "--vocab", vocab, "--out", tmp_path)
    assert (tmp_path / "train-00000.gz").read_text() == "theirs"


def heed_interrupts():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a test run in the background ignores them


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_build_leaves_nothing_that_looks_finished(tmp_path, large, corpus, vocab, stop):
    out = tmp_path / "out"
    command = [
        sys.executable,
        "-m",
        "ernie_pt",
        "build",
        "-",
        "--vocab",
        vocab,
        "--out",
        out,
        "--num_workers",
        "2",
    ]
    with subprocess.Popen(
        [*command, "--keep_duplicates"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=heed_interrupts,
    ) as process:
        while not list(out.rglob("*train*")):
            process.stdin.write(large.read_bytes())
        workers = psutil.Process(process.pid).children()
        with pytest.raises(InputError, match="another build"):
            build(corpus, vocab, out)
        process.send_signal(stop)
        process.wait(60)
        assert b"Traceback" not in process.stderr.read()  # the workers share it, so they have ended too
    assert len(workers) == 2 and not list(out.rglob("*.gz")) and not list(out.rglob("manifest.json"))
    build(corpus, vocab, out)
    assert not list(out.glob(".*"))


def test_a_50_mb_line_is_refused_in_bounded_memory(tmp_path, vocab):
    (tmp_path / "in.gz").write_bytes(gzip.compress(b"word " * 200_000) * 50)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="line 1: the line has over"):
            build(tmp_path / "in.gz", vocab, tmp_path / "out")
        assert tracemalloc.get_traced_memory()[1] < 45e6
    finally:
        tracemalloc.stop()


def test_a_long_line_is_split_and_loses_nothing(tmp_path, vocab):
    (tmp_path / "in.txt").write_text("read " * 120_000)
    build(tmp_path / "in.txt", vocab, tmp_path / "out")
    documents = ids_in(tmp_path / "out")
    assert len(documents) == 3 and all(len(document) > 1 for document in documents)
    assert sum(len(sentence) for document in documents for sentence in document) == 120_000
