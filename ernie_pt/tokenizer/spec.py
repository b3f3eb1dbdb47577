"""All that defines a tokenizer, as plain data."""

from dataclasses import dataclass, field

from propeller_data.tokens import BERT_TEMPLATE, RowTemplate

SPECIAL_TOKENS = {"pad": "[PAD]", "cls": "[CLS]", "sep": "[SEP]", "mask": "[MASK]", "unk": "[UNK]"}
ROBERTA_TOKENS = {"pad": "<pad>", "cls": "<s>", "sep": "</s>", "mask": "<mask>", "unk": "<unk>"}


@dataclass(frozen=True, kw_only=True)
class TokenizerSpec:
    """A vocabulary, the algorithm that applies it, and that algorithm's settings."""

    pieces: tuple[str, ...]
    """Every entry, in the order of its id."""
    rules: str
    """The name of the algorithm, a key of `ALGORITHMS`."""
    lower: bool = True
    strip_accents: bool = False
    split_chinese: bool = True
    """BERT's rules: whether each Chinese character is a word of its own."""
    plain_quotes: bool = False
    """SentencePiece's rules: ALBERT's, where `` and '' become a double quote and no piece ends in a
    digit and a comma."""
    wordpiece_prefix: str = "##"
    sentencepiece_prefix: str = ""
    specials: dict[str, str] = field(default_factory=SPECIAL_TOKENS.copy)
    """The entry that plays each role in `SPECIAL_TOKENS`."""
    extra_specials: tuple[str, ...] = ()
    added: dict[str, bool] = field(default_factory=dict)
    """Entries that are found in the text before it is split; True for one that must be a whole word."""
    sentencepiece_model: bytes | None = field(default=None, repr=False)
    template: RowTemplate = BERT_TEMPLATE
    """Where the special tokens stand in a row."""
    pipeline: str = field(default="", repr=False)
    """A tokenizer.json without its template, for the rules that run one."""


def storable(piece: str, index: int) -> str:
    """Return the piece or, if a line of vocab.txt could not hold it, a stand-in that no text matches."""
    fits = piece and piece == piece.strip(" \ufeff") and not any(mark in piece for mark in "\t\r\n\0")
    return piece if fits else f"[blank{index}]"
