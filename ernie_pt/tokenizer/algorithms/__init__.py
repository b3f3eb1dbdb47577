"""The tokenisation algorithms, by the name that a tokenizer's `rules` gives them."""

from ernie_pt.tokenizer.algorithms.base import Algorithm, Encoded
from ernie_pt.tokenizer.algorithms.byte_bpe import ByteLevelBPE
from ernie_pt.tokenizer.algorithms.ernie import ERNIE_ATOM, ErnieWordPiece
from ernie_pt.tokenizer.algorithms.ernie_tiny import ErnieTiny
from ernie_pt.tokenizer.algorithms.pipeline import Pipeline
from ernie_pt.tokenizer.algorithms.sentencepiece import SentencePiece
from ernie_pt.tokenizer.algorithms.wordpiece import MAX_WORD_CHARACTERS, WordPiece, bert_pipeline

__all__ = ["ALGORITHMS", "ERNIE_ATOM", "MAX_WORD_CHARACTERS", "Encoded", "bert_pipeline"]

ALGORITHMS: dict[str, type[Algorithm]] = {
    "bert": WordPiece,
    "byte_bpe": ByteLevelBPE,
    "ernie": ErnieWordPiece,
    "ernie_tiny": ErnieTiny,
    "pipeline": Pipeline,
    "sentencepiece": SentencePiece,
}
