"""Makes the spec of a tokenizer that the `tokenizers` library runs, from its description or older files."""

import base64
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]
from tokenizers import Tokenizer

from ernie_pt.errors import InputError
from ernie_pt.tokenizer.algorithms.pipeline import load_pipeline
from ernie_pt.tokenizer.formats.vocab_files import (
    Added,
    pieces_of,
    read_bytes,
    read_optional_json,
    sentencepiece_pieces,
)
from ernie_pt.tokenizer.spec import TokenizerSpec
from propeller_data.tokens import RowTemplate

Description = dict[str, Any]
"""The content of a tokenizer.json."""

_METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}
SENTENCEPIECE_SPLITTER = {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, _METASPACE]}
_FAIRSEQ_START = ("<s>", "<pad>", "</s>", "<unk>")


def pipeline_spec(
    description: Description, specials: dict[str, str], template: RowTemplate, added: Added, place: Path
) -> TokenizerSpec:
    """Keep the steps that turn text into ids, with the `added` tokens. Rows are laid out by `template`."""
    if description["model"].get("dropout"):
        raise InputError(f"{place}: its BPE has dropout, so a text has no fixed ids. Set dropout to null.")
    tokens = [_added_token(index, token, specials) for index, token in sorted(added.items())]
    steps = {name: description.get(name) for name in ("normalizer", "pre_tokenizer", "decoder", "model")}
    with _blame_library(place):
        normalizer = _trial(normalizer=steps["normalizer"]).normalizer
        for token in tokens if normalizer else ():  # one that normalises to nothing would match for ever
            token["normalized"] &= bool(normalizer.normalize_str(token["content"]))
    text = json.dumps({"version": "1.0", "added_tokens": tokens, **steps}, ensure_ascii=False)
    pieces = pipeline_pieces(text, place)
    for token in tokens:  # the library numbers them afresh
        if load_pipeline(text).token_to_id(token["content"]) != token["id"]:
            raise InputError(
                f"{place}: the added token {token['content']!r} has id {token['id']}, "
                "which does not fit the vocabulary."
            )
    is_byte_level = any(step["type"] == "ByteLevel" for step in steps_of(steps["pre_tokenizer"]))
    return TokenizerSpec(
        pieces=pieces,
        rules="byte_bpe" if is_byte_level else "pipeline",
        lower=False,
        specials=specials,
        template=template,
        pipeline=text,
    )


def pipeline_pieces(description: str, place: Path) -> tuple[str, ...]:
    """Load a pipeline, and list its entries in the order of their ids."""
    with _blame_library(place):
        pipeline = load_pipeline(description)
        pipeline.model.tokenize("\U0010fffd")  # some models fail only at their first unknown character
        vocab = pipeline.get_vocab()
    return pieces_of(vocab)


@contextmanager
def _blame_library(place: Path) -> Iterator[None]:
    """Refuse the file if `tokenizers` fails on it, which it does with a bare Exception or a panic."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:
        raise InputError(f"{place} is not a whole tokenizer ({error!s:.200}). Save it again.") from None


def _trial(**steps: Any) -> Tokenizer:
    """Load some steps of a pipeline around a model that knows only "A" and "B"."""
    model = {"type": "WordLevel", "vocab": {"A": 0, "B": 1}, "unk_token": "A"}
    return Tokenizer.from_str(json.dumps({"model": model, **steps}))


def steps_of(step: dict[str, Any] | None) -> list[dict[str, Any]]:
    """List the steps of a normaliser or a word splitter, which may be a sequence of them."""
    if step is None or step["type"] != "Sequence":
        return [step] if step else []
    parts = step["normalizers" if "normalizers" in step else "pretokenizers"]
    return [each for part in parts for each in steps_of(part)]


def read_row(description: Description, place: Path) -> tuple[dict[str, str], RowTemplate] | None:
    """Lay out two trial rows to find CLS, SEP and the template, or None if the pipeline adds no tokens."""
    with _blame_library(place):
        trial = _trial(post_processor=description.get("post_processor"))
        single, pair = trial.encode("A"), trial.encode("A", "B")
    if single.tokens in ([], ["A"]):
        return None
    cls, sep = single.tokens[0], single.tokens[-1]
    if single.tokens == [cls, "A", sep] and not any(single.type_ids):
        for separators, types_differ in ((1, True), (1, False), (2, True), (2, False)):
            tokens = [cls, "A", *[sep] * separators, "B", sep]
            types = [0] * (2 + separators) + [int(types_differ)] * 2
            if pair.tokens == ["A", "B"] or (pair.tokens, pair.type_ids) == (tokens, types):
                return {"cls": cls, "sep": sep}, RowTemplate(separators, types_differ)
    raise InputError(
        f"{place}: ernie-pt cannot reproduce its rows, `{' '.join(single.tokens):.80}` and "
        f"`{' '.join(pair.tokens):.80}` with segments {pair.type_ids[:12]}. It makes BERT's and RoBERTa's."
    )


def byte_level_description(vocab: dict[str, int], merges: list[Any], prefix_space: bool) -> Description:
    """Describe GPT-2's and RoBERTa's rules."""
    step = {"type": "ByteLevel", "add_prefix_space": prefix_space, "trim_offsets": True}
    model = {"type": "BPE", "vocab": vocab, "merges": merges}
    return {"normalizer": None, "pre_tokenizer": step, "decoder": step, "model": model, "added_tokens": []}


def read_merges(folder: Path) -> Description:
    """Describe the tokenizer of a vocab.json and a merges.txt."""
    read_bytes(folder / "vocab.json")  # to refuse a folder without one
    lines = read_bytes(folder / "merges.txt").decode("utf-8-sig").splitlines()
    merges = [line for line in lines if line and not line.startswith("#version")]
    return byte_level_description(read_optional_json(folder / "vocab.json"), merges, prefix_space=False)


def read_fairseq(path: Path) -> Description:
    """Describe a SentencePiece model as fairseq numbers it: four special tokens first, and the mask last."""
    sentencepiece_pieces(model := read_bytes(path), path)  # to refuse a damaged one
    proto = ModelProto.FromString(model)
    is_unigram = proto.trainer_spec.model_type == proto.trainer_spec.UNIGRAM
    if not is_unigram or [each.piece for each in proto.pieces[:3]] != ["<unk>", "<s>", "</s>"]:
        raise InputError(
            f"{path} is not a unigram model that starts with <unk>, <s> and </s>, as XLM-R's is."
        )
    scored = [(each.piece, each.score) for each in proto.pieces[3:]]
    vocab = [*((token, 0.0) for token in _FAIRSEQ_START), *scored, ("<mask>", 0.0)]
    table = base64.b64encode(proto.normalizer_spec.precompiled_charsmap).decode()
    return {
        "normalizer": {"type": "Precompiled", "precompiled_charsmap": table} if table else None,
        "pre_tokenizer": SENTENCEPIECE_SPLITTER,
        "decoder": _METASPACE,
        "model": {"type": "Unigram", "unk_id": _FAIRSEQ_START.index("<unk>"), "vocab": vocab},
        "added_tokens": [],
    }


def _added_token(index: int, token: dict[str, Any], specials: dict[str, str]) -> dict[str, Any]:
    """Fill in the flags that an older file leaves out."""
    special = bool(token.get("special")) or token["content"] in specials.values()
    flags = {name: bool(token.get(name)) for name in ("single_word", "lstrip", "rstrip")}
    flags |= {"normalized": bool(token.get("normalized", not special)), "special": special}
    return {"id": index, "content": token["content"], **flags}
