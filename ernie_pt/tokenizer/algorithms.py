"""Text to ids and character offsets, under each set of rules. Special tokens are ordinary text here."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache

import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers

from ernie_pt.text.characters import CHINESE
from ernie_pt.tokenizer.spec import TokenizerSpec

Encoded = tuple[list[int], list[tuple[int, int]]]
Cutter = Callable[[Sequence[str]], list[Encoded]]

MAX_WORD_CHARACTERS = 100
# The blocks that BERT treats as Chinese characters, for use inside a character class.
ERNIE_ATOM = re.compile(r"[a-zA-Z0-9]+|\S")


def make_cutter(spec: TokenizerSpec, vocab: dict[str, int]) -> Cutter:
    if spec.rules == "bert":
        pipeline = bert_pipeline(spec, vocab)
        return lambda texts: [(each.ids, each.offsets) for each in pipeline.encode_batch(list(texts))]
    cutter = ErnieCutter(spec, vocab) if spec.rules == "ernie" else SentencePieceCutter(spec)
    if not spec.added:
        return cutter
    words = sorted(spec.added, key=len, reverse=True)
    letter = f"[^\\W{CHINESE}]"
    choices = [f"(?<!{letter}){re.escape(w)}(?!{letter})" if spec.added[w] else re.escape(w) for w in words]
    caseless = ignores_case(spec)
    fold = _fold_case if caseless else str
    pattern = re.compile("|".join(choices), re.IGNORECASE if caseless else 0)
    ids = {fold(word): vocab[word] for word in words}
    return keep_whole(cutter, pattern, lambda word: ids[fold(word)])


def ignores_case(spec: TokenizerSpec) -> bool:
    """A SentencePiece model can fold case by itself."""
    if spec.lower or not spec.sentencepiece_model:
        return spec.lower
    return "a" in sentencepiece.SentencePieceProcessor(model_proto=spec.sentencepiece_model).Normalize("A")


def _fold_case(word: str) -> str:
    # One spelling for all that re.IGNORECASE takes as equal, dotted and dotless i among them.
    return word.replace("İ", "i").upper().casefold()


def keep_whole(cutter: Cutter, pattern: re.Pattern[str], find_id: Callable[[str], int]) -> Cutter:
    """Make each match of `pattern` one token, and leave the text between them to `cutter`."""

    def cut(texts: Sequence[str]) -> list[Encoded]:
        matches = [list(pattern.finditer(text)) for text in texts]
        gaps = []
        for text, found in zip(texts, matches, strict=True):
            edges = [0, *(edge for match in found for edge in match.span()), len(text)]
            gaps += [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
        encoded = iter(cutter(gaps))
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

    return cut


def bert_pipeline(spec: TokenizerSpec, vocab: dict[str, int]) -> Tokenizer:
    pipeline = Tokenizer(
        models.WordPiece(
            vocab,
            unk_token=spec.specials["unk"],
            continuing_subword_prefix=spec.wordpiece_prefix,
            max_input_chars_per_word=MAX_WORD_CHARACTERS,
        )
    )
    pipeline.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=spec.split_chinese, strip_accents=spec.strip_accents, lowercase=spec.lower
    )
    pipeline.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    pipeline.add_tokens(added_tokens(spec))
    return pipeline


def added_tokens(spec: TokenizerSpec) -> list[AddedToken]:
    return [AddedToken(word, single_word=whole, normalized=True) for word, whole in spec.added.items()]


class ErnieCutter:
    """Upstream's rules: runs of ASCII letters and digits, or single characters, each cut by WordPiece."""

    def __init__(self, spec: TokenizerSpec, vocab: dict[str, int]) -> None:
        self._spec, self._vocab = spec, vocab
        self.cut_atom = lru_cache(1 << 16)(self._cut_atom)

    def __call__(self, texts: Sequence[str]) -> list[Encoded]:
        results = []
        for text in texts:
            ids, offsets = [], []
            for atom in ERNIE_ATOM.finditer(text):
                start, end = atom.span()
                for token, first, last in self.cut_atom(atom[0].lower() if self._spec.lower else atom[0]):
                    ids.append(token)
                    # Lower case can be longer than the character that it came from.
                    offsets.append((min(start + first, end - 1), min(start + last, end)))
            results.append((ids, offsets))
        return results

    def _cut_atom(self, atom: str) -> list[tuple[int, int, int]]:
        """The id, start and end of each longest match from the left, or of one unknown token."""
        unknown = [(self._vocab[self._spec.specials["unk"]], 0, len(atom))]
        if len(atom) > MAX_WORD_CHARACTERS:
            return unknown
        pieces, start = [], 0
        while start < len(atom):
            prefix = self._spec.wordpiece_prefix if start else self._spec.sentencepiece_prefix
            for end in range(len(atom), start, -1):
                if (token := self._vocab.get(prefix + atom[start:end])) is not None:
                    break
            else:
                return unknown
            pieces.append((token, start, end))
            start = end
        return pieces


def scored_model(spec: TokenizerSpec) -> ModelProto:
    """ALBERT was trained without its pieces such as "1969,", so a low score keeps them out of use."""
    proto = ModelProto.FromString(spec.sentencepiece_model or b"")
    for piece in proto.pieces if spec.plain_quotes else ():
        if piece.piece.endswith(",") and piece.piece[-2:-1].isdigit():
            piece.score -= 100
    return proto


class SentencePieceCutter:
    def __init__(self, spec: TokenizerSpec) -> None:
        self._spec = spec
        self._model = sentencepiece.SentencePieceProcessor(model_proto=scored_model(spec).SerializeToString())
        self._fold_character = lru_cache(1 << 16)(self._fold)

    def __call__(self, texts: Sequence[str]) -> list[Encoded]:
        return [self._cut(text) for text in texts]

    def _cut(self, text: str) -> Encoded:
        prepared, origins = self._prepare(text)
        encoded = self._model.encode_as_offset_mapping(prepared)
        offsets = encoded["offsets"]
        if origins:
            offsets = [(origins[start], origins[end]) for start, end in offsets]
        # A piece's span includes the space before its word.
        return encoded["ids"], [(end - len(text[start:end].lstrip()), end) for start, end in offsets]

    def _prepare(self, text: str) -> tuple[str, list[int] | None]:
        """The text as the model wants it and, if positions moved, where each of its characters came from."""
        spec = self._spec
        quoted = spec.plain_quotes and ("``" in text or "''" in text)
        if not quoted and (text.isascii() or not (spec.lower or spec.strip_accents)):
            return text.lower() if spec.lower else text, None
        parts = list(map(self._fold_character, text))
        if quoted:
            for match in re.finditer("``|''", text):
                parts[match.start() : match.end()] = ['"', ""]
        origins = [index for index, part in enumerate(parts) for _ in part]
        return "".join(parts), [*origins, len(text)]

    def _fold(self, character: str) -> str:
        if self._spec.strip_accents:
            decomposed = unicodedata.normalize("NFKD", character)
            character = "".join(part for part in decomposed if unicodedata.category(part)[0] != "M")
        return character.lower() if self._spec.lower else character
