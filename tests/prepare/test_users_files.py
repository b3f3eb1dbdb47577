"""`vocab` and `build` harm no file of the user's, and take none of their own for text."""

import gzip
import re
import shutil

import pytest

from ernie_pt import ErnieTokenizer, InputError, PretrainOptions, VocabOptions, train_vocab
from ernie_pt.jobs.language.text_shards import shards_of_text
from ernie_pt.prepare.corpus import find_files
from ernie_pt.prepare.upstream_shard import UpstreamShardOptions, make_pretrain_data
from tests.support import STORED, run_cli
from tests.support.samples import build, made_up_documents, write_jsonl


@pytest.fixture
def source(tmp_path):
    words = [a + b + c for a in "bdfkl" for b in "aeiou" for c in "mnprst"]
    texts = [" ".join([*words[n:], "brass lantern", *words[:n][::-1]])[-400:] for n in range(0, 150, 15)]
    texts += [f"{a} brass lantern {b}" for a, b in zip(words[:6], words[50:], strict=False)]
    (tmp_path / "text").mkdir()
    return write_jsonl(tmp_path / "text" / "in.jsonl", texts)


@pytest.fixture
def mined(tmp_path, source, vocab):
    build(source, vocab, tmp_path / "out", mine_phrases=50)
    return tmp_path / "out" / "phrases.txt"


@pytest.mark.parametrize(("edited", "given"), [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize("mines_again", [0, 50])
def test_a_phrase_list_that_was_edited_or_is_given_stays(source, vocab, mined, edited, given, mines_again):
    first = mined.read_text()
    mined.write_text(first + "my own phrase\n" * edited)
    for _ in range(2):
        build(source, vocab, mined.parent, lexicon=[mined] * given, mine_phrases=mines_again)
        assert mined.read_text() == first + "my own phrase\n" * edited
    assert [file.read_text() for file in mined.parent.glob("phrases-*")] == [first] * bool(mines_again)


def test_an_untouched_phrase_list_goes_with_its_build(source, vocab, mined):
    build(source, vocab, mined.parent)
    assert not mined.exists()


def test_a_phrase_list_without_a_checksum_stays(source, vocab, mined):
    (mined.parent / "ernie-pt.sha256").unlink()
    build(source, vocab, mined.parent)
    assert mined.exists()


@pytest.mark.parametrize("has_checksums", [True, False])
def test_an_edited_vocabulary_is_not_replaced(tmp_path, source, vocab, has_checksums):
    out = tmp_path / "out"
    build(source, vocab, out)
    if not has_checksums:
        (out / "ernie-pt.sha256").unlink()
    edited = (out / "vocab.txt").read_bytes().replace(b"\n", b"\r\n") + b"lantern\r\n"
    (out / "vocab.txt").write_bytes(edited)
    with pytest.raises(InputError, match=r"vocab\.txt would be replaced, but it is not as ernie-pt wrote it"):
        build(source, vocab, out)
    with pytest.raises(InputError, match=r"vocab\.txt would be replaced"):
        train_vocab(VocabOptions(inputs=[source], out=out, size=100))
    assert build(source, out, out).vocab_size == edited.count(b"\n")
    assert (out / "vocab.txt").read_bytes() == edited


def test_our_own_vocabulary_is_replaced_but_not_a_corpus_of_that_name(tmp_path, source):
    out = shutil.copytree(STORED / "vocab-v1-sentencepiece", tmp_path / "out")
    for size in (60, 70):
        train_vocab(VocabOptions(inputs=[source], out=out, size=size))
        assert len(ErnieTokenizer.from_pretrained(out)) == size and not (out / "spiece.model").exists()
    with pytest.raises(InputError, match="it is an input"):
        train_vocab(VocabOptions(inputs=[out / "vocab.txt"], out=out, size=60))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_upstreams_builder_replaces_only_a_shard(tmp_path, vocab, pack):
    (tmp_path / "a.txt").write_text("read it\n")
    (tmp_path / "b.txt").write_bytes(pack(b"bought it\n"))
    source = {"src": str(tmp_path / "a.txt"), "vocab": str(vocab)}
    with pytest.raises(InputError, match="is not a shard"):
        make_pretrain_data(UpstreamShardOptions(**source, tgt=tmp_path / "b.txt"))
    assert (tmp_path / "b.txt").read_bytes() == pack(b"bought it\n")
    for _ in range(2):
        assert make_pretrain_data(UpstreamShardOptions(**source, tgt=tmp_path / "a.gz")).documents == 1


@pytest.mark.parametrize("given", [["."], ["**/*"], ["**/*.jsonl"], ["in.jsonl", "run"]])
def test_a_run_inside_its_corpus_finds_its_shards_again(tmp_path, given):
    write_jsonl(tmp_path / "in.jsonl", made_up_documents(30))
    run = tmp_path / "run"
    run.mkdir()
    options = PretrainOptions(text=[str(tmp_path / each) for each in given], save_dir=run, vocab_size=200)
    first = shards_of_text(options, None)
    shutil.copytree(STORED / "run-2", run, dirs_exist_ok=True)
    assert shards_of_text(options, None) == first


def test_no_folder_of_ours_is_text(source, vocab):
    text = source.parent
    build(source, vocab, text / "shards", mine_phrases=5)
    for name in ("run-1", "run-2", "vocab-v1-wordpiece", "tuned-v1", "compare-1"):
        shutil.copytree(STORED / name, text / "deep" / name)
    (text / "theirs").mkdir()
    theirs = write_jsonl(text / "theirs" / "manifest.json", ["A file that only has the name."])
    for given in (text, text / "*", text / "**" / "*.*"):
        assert find_files([str(given)], None) == [str(source), str(theirs)]
    with pytest.raises(InputError, match="shards is for ernie-pt's own output"):
        find_files([str(text / "shards")], None)


def test_a_glob_reads_the_text_beside_a_vocabulary(tmp_path):
    (tmp_path / "a.txt").write_text("Some words to learn from.")
    train_vocab(VocabOptions(inputs=[tmp_path / "a.txt"], out=tmp_path, size=40))
    assert find_files([str(tmp_path / "*")], None) == [str(tmp_path / "a.txt")]


@pytest.mark.parametrize("given", [".", "*", "gone.txt"])
def test_a_dangling_link_is_named(source, given):
    (source.parent / "gone.txt").symlink_to("elsewhere.txt")
    with pytest.raises(InputError, match=r"gone\.txt is a link to elsewhere\.txt, which is missing"):
        find_files([str(source.parent / given)], None)


@pytest.mark.soak
def test_pretrain_resumes_inside_its_corpus(tmp_path):
    write_jsonl(tmp_path / "in.jsonl", made_up_documents(30))
    flags = ["--text", tmp_path, "--save_dir", tmp_path / "run", "--vocab_size", 200, "--model", "tiny"]
    flags += ["--max_seqlen", 32, "--bsz", 2, "--no_fused_ops", "--recipe", "plain", "--num_workers", 0]
    assert "Read 30 documents" in run_cli("pretrain", *flags, "--max_steps", 2).stderr
    again = run_cli("pretrain", *flags, "--max_steps", 3).stderr
    assert "Building shards" not in again and re.search(r"[Rr]esum.* step 2\b", again)
