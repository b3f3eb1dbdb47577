"""SentencePiece's rules, with ALBERT's preparation of the text where the spec asks for it."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property, lru_cache

from sentencepiece import SentencePieceProcessor
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

from ernie_pt.errors import InputError
from ernie_pt.tokenizer.algorithms.base import (
    NOT_IN_PADDLENLP,
    Algorithm,
    Encode,
    Encoded,
    PaddleNLPForm,
    TransformersForm,
    class_config,
    tidy_spaces,
    without_leading_space,
)
from ernie_pt.tokenizer.spec import TokenizerSpec
from propeller_data.tokens import BERT_TEMPLATE


class SentencePiece(Algorithm):
    """A unigram or BPE model, run by the `sentencepiece` library."""

    has_model_file = True
    upstream_obstacle = "Upstream's tokenizer cannot use this SentencePiece vocabulary."

    def __init__(self, spec: TokenizerSpec, vocab: dict[str, int]) -> None:
        super().__init__(spec, vocab)
        self._fold_character = lru_cache(1 << 16)(self._fold)

    def make_encode(self) -> Encode:
        return self._with_added_words(lambda texts: [self._encode(text) for text in texts])

    def decode(self, tokens: Sequence[str]) -> str:
        apart = {*self.spec.specials.values(), *self.spec.extra_specials, *self.spec.added}
        data = b"".join(
            bytes.fromhex(token[3:5])
            if re.fullmatch("<0x[0-9A-F]{2}>", token)
            else (f" {token}" if token in apart else token.replace("▁", " ")).encode()
            for token in tokens
        )
        return tidy_spaces(" ".join(data.decode(errors="replace").split()))

    def ignores_case(self) -> bool:
        """Tell whether the spec, or else the model's own normaliser, lowers case."""
        return self.spec.lower or "a" in self._processor.Normalize("A")

    def for_transformers(self) -> TransformersForm:
        cause = "transformers can choose another of two equally likely cuts than SentencePiece does"
        return TransformersForm(class_config(self.spec), _pipeline(self.spec), cause)

    def for_paddlenlp(self) -> PaddleNLPForm:
        spec = self.spec
        if spec.template != BERT_TEMPLATE:
            raise InputError(NOT_IN_PADDLENLP)
        config = class_config(spec, "AlbertEnglishTokenizer") | {
            "bos_token": spec.specials["cls"],
            "eos_token": spec.specials["sep"],
            "do_lower_case": self.ignores_case(),
        }
        notes = []
        if not spec.plain_quotes:
            notes.append("PaddleNLP reads `` and '' as a double quote; text without them is not affected.")
            if count := sum(bool(re.search(r"\d,$", piece)) for piece in spec.pieces):
                notes.append(f"PaddleNLP splits the {count:,} pieces that end in a digit and a comma.")
        return PaddleNLPForm(config, self._processor.vocab_size(), notes)

    @cached_property
    def _processor(self) -> SentencePieceProcessor:
        return SentencePieceProcessor(model_proto=_scored_model(self.spec).SerializeToString())

    def _encode(self, text: str) -> Encoded:
        prepared, origins = self._prepare(text)
        encoded = self._processor.encode_as_offset_mapping(prepared)
        offsets = encoded["offsets"]
        if origins:
            offsets = [(origins[start], origins[end]) for start, end in offsets]
        return encoded["ids"], without_leading_space(text, offsets)

    def _prepare(self, text: str) -> tuple[str, list[int] | None]:
        """Normalise the text for the model and, if positions may move, say where each character came from."""
        spec = self.spec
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
        if self.spec.strip_accents:
            decomposed = unicodedata.normalize("NFKD", character)
            character = "".join(part for part in decomposed if unicodedata.category(part)[0] != "M")
        return character.lower() if self.spec.lower else character


def _scored_model(spec: TokenizerSpec) -> ModelProto:
    """Parse the model. ALBERT was trained without its pieces such as "1969,", so those get a low score."""
    proto = ModelProto.FromString(spec.sentencepiece_model or b"")
    for piece in proto.pieces if spec.plain_quotes else ():
        if piece.piece.endswith(",") and piece.piece[-2:-1].isdigit():
            piece.score -= 100
    return proto


def _pipeline(spec: TokenizerSpec) -> Tokenizer:
    """Rebuild the model and its normalisation in the `tokenizers` library."""
    proto = _scored_model(spec)
    scored = [(piece.piece, piece.score) for piece in proto.pieces]
    ids = {piece: index for index, (piece, _) in enumerate(scored)}
    unknown, trainer = spec.specials["unk"], proto.trainer_spec
    if trainer.model_type == trainer.UNIGRAM:
        pipeline = Tokenizer(models.Unigram(scored, ids[unknown], trainer.byte_fallback))
    elif trainer.model_type == trainer.BPE:
        splits = ((piece[:at], piece[at:]) for piece in ids for at in range(1, len(piece)))
        merges = [(left, right) for left, right in splits if left in ids and right in ids]
        pipeline = Tokenizer(
            models.BPE(ids, merges, unk_token=unknown, fuse_unk=True, byte_fallback=trainer.byte_fallback)
        )
    else:
        raise InputError("transformers can load only SentencePiece's unigram and BPE models.")
    steps: list[normalizers.Normalizer] = []
    if spec.plain_quotes:
        steps += [normalizers.Replace("``", '"'), normalizers.Replace("''", '"')]
    if spec.strip_accents:
        steps += [normalizers.NFKD(), normalizers.StripAccents()]
    if spec.lower:
        steps.append(normalizers.Lowercase())
    if proto.normalizer_spec.precompiled_charsmap:
        steps.append(normalizers.Precompiled(proto.normalizer_spec.precompiled_charsmap))
    pipeline.normalizer = normalizers.Sequence(steps)
    prefix = "always" if proto.normalizer_spec.add_dummy_prefix else "never"
    pipeline.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace(prepend_scheme=prefix)]
    )
    pipeline.decoder = decoders.Metaspace(prepend_scheme=prefix)
    return pipeline
