from tests.support.text_fixtures import corpus, vocab, vocabs

__all__ = ["corpus", "vocab", "vocabs"]
