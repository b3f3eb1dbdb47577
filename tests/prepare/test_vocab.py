import pytest
import sentencepiece

from ernie_pt import ErnieTokenizer, InputError, VocabOptions, train_vocab
from ernie_pt.prepare.corpus import sample_documents
from ernie_pt.prepare.documents import RawDocument
from tests.support import run_cli
from tests.support.samples import build, made_up_documents


def train(source, out, **options):
    return train_vocab(VocabOptions(inputs=[str(source)], out=out, **options))


@pytest.mark.parametrize("algorithm", ["wordpiece", "unigram", "bpe"])
def test_another_process_gives_the_same_ids(tmp_path, corpus, vocabs, algorithm):
    result = run_cli("vocab", corpus, "--out", tmp_path, "--size", 260, "--algorithm", algorithm)
    assert (tmp_path / "vocab.txt").read_bytes() == (vocabs / algorithm / "vocab.txt").read_bytes()
    assert "unknown tokens" in result.stdout and "tokens per character" in result.stdout


def test_the_report_matches_a_count_by_sentencepiece(tmp_path, corpus):
    report = train(corpus, tmp_path, size=200, algorithm="bpe")
    texts = made_up_documents(120)
    tokens = sum(map(len, sentencepiece.SentencePieceProcessor(str(tmp_path / "spiece.model")).encode(texts)))
    assert report.size == 200
    assert report.tokens_per_character == pytest.approx(tokens / sum(map(len, texts)), rel=0.1)


def test_a_size_below_the_alphabet_is_kept_to_and_shows_as_unknown_tokens(tmp_path, corpus):
    report = train(corpus, tmp_path, size=60)
    assert len(ErnieTokenizer.from_pretrained(tmp_path)) == 60 and report.unknown_rate > 0.05
    with pytest.raises(InputError, match="characters alone need"):
        train(corpus, tmp_path, size=60, algorithm="unigram")


@pytest.mark.parametrize("algorithm", ["wordpiece", "unigram"])
def test_cased(tmp_path, corpus, vocabs, algorithm):
    train(corpus, tmp_path, size=300, algorithm=algorithm, cased=True)
    cased, uncased = (
        ErnieTokenizer.from_pretrained(tmp_path),
        ErnieTokenizer.from_pretrained(vocabs / algorithm),
    )
    assert cased.decode(cased.encode("The café")[0]) == "[CLS] The café [SEP]"
    assert uncased.tokenize("The") == uncased.tokenize("the")


def test_the_sample_is_bounded_even_and_seeded():
    documents = [RawDocument(f"{number:010}") for number in range(3000)]
    sample = sample_documents(documents, 3000, seed=1)
    assert len(sample) == 300 and 120 < sum(int(document.text) < 1500 for document in sample) < 180
    assert (
        sample
        == sample_documents(documents[::-1] * 2, 3000, seed=1)
        != sample_documents(documents, 3000, seed=2)
    )


def test_the_vocabulary_of_built_shards_is_not_replaced(tmp_path, corpus, vocab):
    build(corpus, vocab, tmp_path)
    with pytest.raises(InputError, match="another vocabulary"):
        train(corpus, tmp_path, size=100)
    assert (tmp_path / "vocab.txt").read_bytes() == (vocab / "vocab.txt").read_bytes()
