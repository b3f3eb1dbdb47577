"""Reads the single files that tokenizers are made of: vocab.txt, SentencePiece models and JSON settings."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import sentencepiece

from ernie_pt.errors import InputError
from ernie_pt.text.lines import read_lines
from ernie_pt.tokenizer.formats.classes import stated_specials
from ernie_pt.tokenizer.spec import SPECIAL_TOKENS, TokenizerSpec, storable
from propeller_data.json_file import read_json_object

log = logging.getLogger(__name__)

Added = dict[int, dict[str, Any]]
"""The tokens that another library added, by id, each with its `content` and its flags."""

MAX_PIECES = 5_000_000
MAX_FILE_BYTES = 256 << 20
_OTHER_SPELLINGS = {"pad": "<pad>", "cls": "<cls>", "sep": "<sep>", "mask": "<mask>", "unk": "<unk>"}


def read_vocab(path: Path, numbered: bool = False) -> tuple[str, ...]:
    """Read a vocab.txt. If a model was trained on it (`numbered`), a blank line holds an id too."""
    entries = []
    for number, line in read_lines(path):
        # Only ASCII space is trimmed: bert-base-chinese has U+2028 as an entry.
        entries.append(line.strip(" \t").partition("\t")[0].rstrip(" "))
        if number > MAX_PIECES or len(entries[-1]) > 1000:
            raise InputError(f"{path}, line {number}: too long for a vocabulary, which has one token a line.")
    while entries and not entries[-1].strip(" \xa0\u3000"):
        entries.pop()
    if "" in entries and not numbered:
        log.warning(f"{path}, line {entries.index('') + 1}: blank lines are skipped and take no id.")
        entries = [entry for entry in entries if entry]
    return tuple(storable(entry, index) for index, entry in enumerate(entries))


def pieces_of(vocab: dict[str, int]) -> tuple[str, ...]:
    """List the entries in the order of their ids, with a stand-in for each unused id."""
    by_id = {index: piece for piece, index in vocab.items()}
    if not by_id or min(by_id) < 0 or max(by_id) >= MAX_PIECES:
        raise InputError(f"a vocabulary needs entries with ids from 0 to at most {MAX_PIECES:,}.")
    return tuple(storable(by_id.get(index, ""), index) for index in range(max(by_id) + 1))


def wordpiece_spec(pieces: tuple[str, ...], config: dict[str, Any]) -> TokenizerSpec:
    """Make a spec with BERT's rules. If `config` does not say whether it is cased, the entries do."""
    lower = config.get("do_lower_case")
    if lower is None:
        lettered = [p for p in pieces if p.lower() != p.upper() and p[0] not in "[<"]
        lower = sum(piece != piece.lower() for piece in lettered) <= 0.05 * len(lettered)
    accents = config.get("strip_accents")
    return TokenizerSpec(
        pieces=pieces,
        rules="bert",
        lower=bool(lower),
        strip_accents=bool(lower if accents is None else accents),
        split_chinese=bool(config.get("tokenize_chinese_chars", True)),
        specials=SPECIAL_TOKENS | stated_specials(config),
    )


def sentencepiece_spec(
    model: bytes, place: Path, added: Added | None = None, stated: dict[str, str] | None = None
) -> TokenizerSpec:
    """Make a spec of the model's pieces, with their ids unchanged.

    The special tokens are those `stated`. For any other role, BERT's is added if the model has none.
    """
    pieces, unknown = sentencepiece_pieces(model, place)
    known = {*pieces, *(token["content"] for token in (added or {}).values())}
    specials = (
        {
            role: _OTHER_SPELLINGS[role] if name not in known and _OTHER_SPELLINGS[role] in known else name
            for role, name in SPECIAL_TOKENS.items()
        }
        | (stated or {})
        | {"unk": unknown}
    )
    spec = TokenizerSpec(
        pieces=tuple(pieces), rules="sentencepiece", lower=False, specials=specials, sentencepiece_model=model
    )
    spec = append_added(spec, added or {}, place)
    new = [token for role, token in specials.items() if token not in known and token == SPECIAL_TOKENS[role]]
    return dataclasses.replace(spec, pieces=(*spec.pieces, *new))


def sentencepiece_pieces(model: bytes, place: Path) -> tuple[list[str], str]:
    """Read a model's pieces, and its unknown token."""
    try:
        processor = sentencepiece.SentencePieceProcessor()
        processor.load_from_serialized_proto(model)
        pieces = [storable(processor.id_to_piece(index), index) for index in range(processor.vocab_size())]
    except (RuntimeError, ValueError, OSError):
        raise InputError(f"{place} is not a whole SentencePiece model. Copy or download it again.") from None
    return pieces, pieces[processor.unk_id()]


def append_added(spec: TokenizerSpec, tokens: Added, place: Path) -> TokenizerSpec:
    """Extend a spec by the tokens that another library added, given by id."""
    pieces, extra, added = list(spec.pieces), [], {}
    for index, token in sorted(tokens.items()):
        word = storable(token["content"], index)
        if index == len(pieces):
            pieces.append(word)
        if index >= len(pieces) or pieces[index] != word:
            raise InputError(
                f"{place}: the added token {word!r} has id {index}, which does not fit the vocabulary."
            )
        if word in spec.specials.values():
            continue
        if token.get("special"):
            extra.append(word)
        else:
            added[word] = bool(token.get("single_word"))
    return dataclasses.replace(spec, pieces=tuple(pieces), extra_specials=tuple(extra), added=added)


def read_bytes(path: Path) -> bytes:
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is missing or over {MAX_FILE_BYTES >> 20} MB, so it is no tokenizer file.")
    return path.read_bytes()


def read_optional_json(path: Path) -> dict[str, Any]:
    """Read the object in a tokenizer's file, or give an empty one if there is no file."""
    return read_json_object(path, MAX_FILE_BYTES, "Save the tokenizer again.") if path.is_file() else {}
