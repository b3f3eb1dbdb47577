"""The tokenizer of upstream's ERNIE-tiny, whose vocab.txt numbers the pieces in an order of its own."""

import shutil

import pytest
import sentencepiece

from ernie_pt import ErnieTokenizer, InputError
from ernie_pt.tokenizer.algorithms.ernie_tiny import TINY_MODEL
from ernie_pt.tokenizer.formats.export import save_for_paddlenlp, save_for_transformers, save_for_upstream
from ernie_pt.tokenizer.tokenizer import ErnieTinyTokenizer
from tests.support import STORED

MODEL = STORED / "vocab-v1-sentencepiece" / "spiece.model"
TEXT = "İ 我们参观了哈尔滨的灯塔，The well-known keeper read 3.5% of kernel.org"
# As Python's jieba 0.42.1 cuts the lower-cased text.
WORDS = "i \u0307 我们 参观 了 哈尔滨 的 灯塔 ， the well - known keeper read 3.5% of kernel . org"


@pytest.fixture
def folder(tmp_path):
    peer = sentencepiece.SentencePieceProcessor(str(MODEL))
    pieces = ["[PAD]", "[CLS]", "[SEP]", "[MASK]", "[UNK]", *sorted(peer.id_to_piece(list(range(3, 150))))]
    (tmp_path / "tiny" / "subword").mkdir(parents=True)
    shutil.copy(MODEL, tmp_path / "tiny" / TINY_MODEL)
    (tmp_path / "tiny" / "vocab.txt").write_text(
        "".join(f"{p}\t{n}\n" for n, p in enumerate(pieces)), "utf-8"
    )
    (tmp_path / "tiny" / "ernie_config.json").write_text("{}")
    return tmp_path / "tiny"


def test_each_word_is_cut_apart_and_looked_up_by_its_text(folder):
    tokenizer, peer = ErnieTokenizer.from_pretrained(folder), sentencepiece.SentencePieceProcessor(str(MODEL))
    pieces = [piece for word in WORDS.split() for piece in peer.encode_as_pieces(word)]
    ((ids, offsets),) = tokenizer.encode_with_offsets([TEXT])
    assert ids == [tokenizer.vocab.get(piece, 4) for piece in pieces] and ids.count(4) < len(ids) / 3
    assert "".join(TEXT[start:end] for start, end in offsets) == TEXT.replace(" ", "")
    assert ErnieTinyTokenizer(tokenizer.vocab, folder / TINY_MODEL).spec == tokenizer.spec


def test_it_is_saved_for_us_and_for_upstream_and_refused_by_the_others(folder, tmp_path):
    tokenizer = ErnieTokenizer.from_pretrained(folder)
    (note,) = save_for_upstream(tokenizer, tmp_path / "out")
    assert "ErnieTinyTokenizer" in note and (tmp_path / "out" / TINY_MODEL).read_bytes() == MODEL.read_bytes()
    assert ErnieTokenizer.from_pretrained(tmp_path / "out").spec == tokenizer.spec
    for save in (save_for_transformers, save_for_paddlenlp):
        with pytest.raises(InputError, match="cannot reproduce ERNIE-tiny"):
            save(tokenizer, tmp_path / "refused")
