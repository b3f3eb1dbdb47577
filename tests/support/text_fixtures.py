import pytest

from ernie_pt.prepare.vocab import VocabOptions, train_vocab
from tests.support.samples import made_up_documents, write_jsonl


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return write_jsonl(tmp_path_factory.mktemp("corpus") / "corpus.jsonl", made_up_documents(120))


@pytest.fixture(scope="session")
def vocabs(tmp_path_factory, corpus):
    """A folder for each algorithm."""
    folder = tmp_path_factory.mktemp("vocabs")
    for algorithm in ("wordpiece", "unigram", "bpe"):
        train_vocab(VocabOptions(inputs=[str(corpus)], out=folder / algorithm, size=260, algorithm=algorithm))
    return folder


@pytest.fixture(scope="session")
def vocab(vocabs):
    return vocabs / "wordpiece"
