"""What every tokenisation algorithm provides, and the steps that they share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tokenizers import AddedToken, Tokenizer, processors

from ernie_pt.text.characters import CHINESE
from ernie_pt.tokenizer.spec import TokenizerSpec
from propeller_data.tokens import BERT_TEMPLATE

Encoded = tuple[list[int], list[tuple[int, int]]]
"""A text's ids, and the (start, end) of each in that text."""
Encode = Callable[[Sequence[str]], list[Encoded]]

NOT_IN_PADDLENLP = "PaddleNLP has no class for this model's tokenizer. Export it with --format hf."
WIDE = f"{CHINESE}\u3000-\u303f\uff00-\uffef"
_NEEDLESS_SPACE = re.compile(
    rf"(?<=[{WIDE}]) | (?=[{WIDE}])| (?=[.,!?;:%)\]}}])|(?<=[(\[{{$]) | (?=' (?:s|t|d|m|re|ve|ll)\b)"
    r"|(?<=') (?=(?:s|t|d|m|re|ve|ll)\b)"
)


@dataclass(frozen=True)
class TransformersForm:
    """A tokenizer as transformers loads it."""

    config: dict[str, Any]
    """Its tokenizer_config.json, without the special tokens."""
    pipeline: Tokenizer
    """Its tokenizer.json, without the special tokens."""
    cause: str = "transformers cannot express all of this tokenizer's rules"
    """Why `pipeline` may give other ids than ours."""
    offsets: processors.PostProcessor | None = None
    """A step that corrects the offsets."""


@dataclass(frozen=True)
class PaddleNLPForm:
    """A tokenizer as PaddleNLP loads it."""

    config: dict[str, Any]
    """Its tokenizer_config.json, without the special tokens."""
    base_size: int
    """How many entries it reads from the vocabulary's file. The later ones are added tokens."""
    notes: list[str]
    """A sentence on each difference that is known without a trial."""
    imitation: Tokenizer | None = None
    """A pipeline that tokenises as PaddleNLP does, to try on sample sentences."""
    cause: str = ""
    """Why `imitation` may give other ids than ours."""
    files: dict[str, str] = field(default_factory=dict)
    """The text of each further file that it reads, by name."""


class Algorithm(ABC):
    """One set of rules, applied to one vocabulary. Special tokens are ordinary text here."""

    words_are_independent = False
    """Whether a word between spaces gets the same tokens wherever it stands, so that they can be cached."""
    lower_strips_accents = False
    """Whether asking for lower case also asks for accents to be stripped."""
    can_drop_words = False
    """Whether a text keeps its tokens when the entries that it does not use are dropped."""
    has_model_file = False
    """Whether the rules use a SentencePiece model, which is stored beside vocab.txt."""
    model_has_the_ids = True
    """Whether vocab.txt begins with that model's pieces."""
    upstream_model_file = ""
    """Where upstream reads that model, if it has these rules."""
    has_pipeline = False
    """Whether the vocabulary is that of the spec's `pipeline`."""
    keeps_spaces = False
    """Whether white space is part of the tokens, so that a sentence needs the text around it."""
    follows_upstream = False
    """Whether these are the rules of upstream's tokenizer."""
    upstream_obstacle = ""
    """A sentence on why upstream's tokenizer cannot use the vocabulary, or nothing if it can."""

    def __init__(self, spec: TokenizerSpec, vocab: dict[str, int]) -> None:
        self.spec, self.vocab = spec, vocab

    @abstractmethod
    def make_encode(self) -> Encode:
        """Build the function that tokenises texts, with each added word as one token."""

    def make_encode_with_specials(self, plain: Encode) -> Encode:
        """Build the function that also keeps special tokens whole. `plain` is that of `make_encode`."""
        spec = self.spec
        unknown = self.vocab[spec.specials["unk"]]
        ids = {
            token: self.vocab.get(token, unknown) for token in (*spec.specials.values(), *spec.extra_specials)
        }
        if spec.template == BERT_TEMPLATE:  # upstream takes this spelling whatever the vocabulary's is
            ids.setdefault("[MASK]", ids[spec.specials["mask"]])
        pattern = re.compile("|".join(map(re.escape, sorted(ids, key=len, reverse=True))))
        return keep_whole(plain, pattern, ids.__getitem__)

    @abstractmethod
    def decode(self, tokens: Sequence[str]) -> str:
        """Join tokens into readable text."""

    @abstractmethod
    def for_transformers(self) -> TransformersForm:
        """Describe the tokenizer to transformers, or raise `InputError` if that cannot load it."""

    @abstractmethod
    def for_paddlenlp(self) -> PaddleNLPForm:
        """Describe the tokenizer to PaddleNLP, or raise `InputError` if that cannot load it."""

    def as_word(self, word: str) -> str:
        """Write a word that was given on its own so that it gets the tokens that it has in a sentence."""
        return word

    def readable(self, token: str) -> str:
        """Write one token for a person to read."""
        return token

    def ignores_case(self) -> bool:
        """Tell whether texts that differ only in case get the same ids."""
        return self.spec.lower

    def kept_lengths(self, first: int, second: int, limit: int) -> tuple[int, int]:
        """Give the lengths at which to truncate a pair to `limit` tokens. The longer text loses first."""
        kept = min(first, max(limit - limit // 2, limit - second))
        return kept, limit - kept

    def _with_added_words(self, encode: Encode) -> Encode:
        """Wrap `encode` so that it sees only the text between the added words."""
        added = self.spec.added
        if not added:
            return encode
        words = sorted(added, key=len, reverse=True)
        letter = f"[^\\W{CHINESE}]"
        choices = [f"(?<!{letter}){re.escape(w)}(?!{letter})" if added[w] else re.escape(w) for w in words]
        caseless = self.ignores_case()
        fold = _fold_case if caseless else str
        pattern = re.compile("|".join(choices), re.IGNORECASE if caseless else 0)
        ids = {fold(word): self.vocab[word] for word in words}
        return keep_whole(encode, pattern, lambda word: ids[fold(word)])


def keep_whole(encode: Encode, pattern: re.Pattern[str], find_id: Callable[[str], int]) -> Encode:
    """Make each match of `pattern` one token, and leave the text between them to `encode`."""

    def encode_around(texts: Sequence[str]) -> list[Encoded]:
        matches = [list(pattern.finditer(text)) for text in texts]
        gaps = []
        for text, found in zip(texts, matches, strict=True):
            edges = [0, *(edge for match in found for edge in match.span()), len(text)]
            gaps += [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
        encoded = iter(encode(gaps))
        results = []
        for found in matches:
            ids, offsets = next(encoded)
            for match in found:
                more_ids, more_offsets = next(encoded)
                shift = match.end()
                ids += [find_id(match[0]), *more_ids]
                offsets += [match.span(), *((start + shift, end + shift) for start, end in more_offsets)]
            results.append((ids, offsets))
        return results

    return encode_around


def _fold_case(word: str) -> str:
    """Give one spelling to all that re.IGNORECASE takes as equal, dotted and dotless i among them."""
    return word.replace("İ", "i").upper().casefold()


def without_leading_space(text: str, offsets: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Move the start of each token past the white space that it took from before its word."""
    return [(end - len(text[start:end].lstrip()), end) for start, end in offsets]


def tidy_spaces(text: str) -> str:
    """Remove the spaces that joining tokens leaves around punctuation, contractions and Chinese."""
    return _NEEDLESS_SPACE.sub("", text)


def added_tokens(spec: TokenizerSpec, pipeline: Tokenizer) -> list[AddedToken]:
    """List the added words as the `tokenizers` library takes them.

    A word that `pipeline` normalises to nothing would match everywhere, so it is only given its id.
    """
    normalise = pipeline.normalizer.normalize_str if pipeline.normalizer else str
    tokens = []
    for word, whole in spec.added.items():
        is_visible = bool((normalised := normalise(word)).strip() or (normalised and word.isspace()))
        if is_visible or pipeline.token_to_id(word) is None:
            tokens.append(AddedToken(word, single_word=whole, normalized=is_visible))
    return tokens


def class_config(spec: TokenizerSpec, name: str = "PreTrainedTokenizerFast") -> dict[str, Any]:
    """Make the settings that name a tokenizer class. The default class runs tokenizer.json as it is."""
    return {"tokenizer_class": name, "do_lower_case": spec.lower, "keep_accents": not spec.strip_accents}
