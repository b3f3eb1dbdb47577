"""Reads a tokenizer from the files of any ecosystem, and writes our own."""

import base64
import dataclasses
import json
import logging
import re
from pathlib import Path
from typing import Any, get_args

import sentencepiece
from sentencepiece import sentencepiece_model_pb2 as model_pb2

from ernie_pt.errors import InputError
from ernie_pt.text.lines import read_lines
from ernie_pt.text.spec import SPECIAL_TOKENS, Rules, TokenizerSpec, storable
from propeller_data.atomic import atomic_path, write_text

log = logging.getLogger(__name__)

RECORD, VOCAB, SENTENCEPIECE = "tokenizer_rules.json", "vocab.txt", "spiece.model"
RECORD_VERSION = 1
MAX_PIECES = 5_000_000
MAX_FILE_BYTES = 256 << 20
_IN_OWN_FILES = ("pieces", "sentencepiece_model")
_OTHER_SPELLINGS = {"pad": "<pad>", "cls": "<cls>", "sep": "<sep>", "mask": "<mask>", "unk": "<unk>"}


def write_spec(spec: TokenizerSpec, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_text(folder / VOCAB, "".join(f"{piece}\n" for piece in spec.pieces))
    if spec.sentencepiece_model:
        with atomic_path(folder / SENTENCEPIECE) as scratch:
            scratch.write_bytes(spec.sentencepiece_model)
    settings = {key: value for key, value in vars(spec).items() if key not in _IN_OWN_FILES}
    write_json(folder / RECORD, {"format_version": RECORD_VERSION, **settings})


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, ensure_ascii=False, indent=2) + "\n")


def read_spec(path: Path) -> TokenizerSpec:
    """Read a folder, a vocab.txt, a tokenizer.json or a SentencePiece model."""
    try:
        if path.is_dir():
            return _read_folder(path)
        if path.name in (VOCAB, SENTENCEPIECE) and _folder_owns(path):
            return _read_folder(path.parent)  # the files beside it say how it is meant
        if path.suffix == ".json":
            return _read_pipeline(path, {})
        if _is_sentencepiece(path):
            return sentencepiece_spec(_read_bytes(path), path)
        return _wordpiece_spec(_read_vocab(path), {})
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path}: a setting is missing or has the wrong type ({error}). Save the tokenizer again."
        ) from None


def _folder_owns(path: Path) -> bool:
    folder = path.parent
    if (folder / RECORD).exists():
        return path.name == VOCAB or _read_json(folder / RECORD)["rules"] == "sentencepiece"
    return path.name == VOCAB and not (folder / SENTENCEPIECE).exists() and _has_settings(folder)


def _has_settings(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("ernie_config.json", "tokenizer_config.json"))


def _read_folder(folder: Path) -> TokenizerSpec:
    if (folder / RECORD).exists():
        return _read_record(folder)
    if (folder / "ernie_config.json").exists():
        return TokenizerSpec(pieces=_read_vocab(folder / VOCAB, numbered=True), rules="ernie")
    config = {
        **_read_json(folder / "special_tokens_map.json"),
        **_read_json(folder / "tokenizer_config.json"),
    }
    model_config = _read_json(folder / "config.json")
    albert = "albert" in f"{model_config.get('model_type')} {config.get('tokenizer_class')}".lower()
    models = sorted(folder.glob("*.model"))
    if (folder / SENTENCEPIECE).exists():
        models = [folder / SENTENCEPIECE]
    elif (folder / VOCAB).exists():
        pieces = _read_vocab(folder / VOCAB, numbered=bool(config or model_config))
        return _with_added(_wordpiece_spec(pieces, config), folder, config)
    elif (folder / "tokenizer.json").exists():
        return _read_pipeline(folder / "tokenizer.json", config)
    if len(models) != 1:
        raise InputError(
            f"{folder} has no {VOCAB}, tokenizer.json or {SENTENCEPIECE}. `ernie-pt vocab` makes one."
        )
    spec = sentencepiece_spec(_read_bytes(models[0]), models[0], _added_in(folder, config))
    return dataclasses.replace(
        spec,
        lower=bool(config.get("do_lower_case", albert)),
        strip_accents=not config.get("keep_accents", not albert),
        plain_quotes=albert,
    )


def _read_record(folder: Path) -> TokenizerSpec:
    record = _read_json(folder / RECORD)
    if (version := record.pop("format_version")) > RECORD_VERSION:
        raise InputError(
            f"{folder / RECORD} has format version {version}, but this release reads up to "
            f"{RECORD_VERSION}. Upgrade ernie-pt."
        )
    if record["rules"] not in get_args(Rules) or record["specials"].keys() != SPECIAL_TOKENS.keys():
        raise InputError(
            f"{folder / RECORD} names unknown rules or special tokens. Save the tokenizer again."
        )
    pieces = _read_vocab(folder / VOCAB)
    if record["rules"] == "sentencepiece":
        record["sentencepiece_model"] = model = _read_bytes(folder / SENTENCEPIECE)
        own = _sentencepiece_pieces(model, folder / SENTENCEPIECE)[0]
        if list(pieces[: len(own)]) != own:
            raise InputError(
                f"{folder}: {VOCAB} does not list the pieces of {SENTENCEPIECE}. Save them again."
            )
    return TokenizerSpec(**{**record, "pieces": pieces, "extra_specials": tuple(record["extra_specials"])})


def _read_vocab(path: Path, numbered: bool = False) -> tuple[str, ...]:
    """`numbered`: a model was trained on this file, so a blank line among the entries holds an id."""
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


def _wordpiece_spec(pieces: tuple[str, ...], config: dict[str, Any]) -> TokenizerSpec:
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
        specials={
            role: _content(config.get(f"{role}_token") or name) for role, name in SPECIAL_TOKENS.items()
        },
    )


def _content(token: str | dict[str, Any]) -> str:
    return token if isinstance(token, str) else token["content"]


def _added_in(folder: Path, config: dict[str, Any]) -> dict[int, dict[str, Any]]:
    """The tokens that transformers or PaddleNLP added, by id."""
    added = {
        int(index): {"content": word} for word, index in _read_json(folder / "added_tokens.json").items()
    }
    added |= {int(index): token for index, token in config.get("added_tokens_decoder", {}).items()}
    return added | {t["id"]: t for t in _read_json(folder / "tokenizer.json").get("added_tokens", [])}


def _with_added(spec: TokenizerSpec, folder: Path, config: dict[str, Any]) -> TokenizerSpec:
    return _append(spec, _added_in(folder, config), folder)


def _append(spec: TokenizerSpec, tokens: dict[int, dict[str, Any]], place: Path) -> TokenizerSpec:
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


def sentencepiece_spec(
    model: bytes, place: Path, added: dict[int, dict[str, Any]] | None = None
) -> TokenizerSpec:
    """The model's pieces with their ids unchanged, then any special tokens that it lacks."""
    pieces, unknown = _sentencepiece_pieces(model, place)
    known = {*pieces, *(token["content"] for token in (added or {}).values())}
    specials = {
        role: _OTHER_SPELLINGS[role] if name not in known and _OTHER_SPELLINGS[role] in known else name
        for role, name in SPECIAL_TOKENS.items()
    } | {"unk": unknown}
    spec = TokenizerSpec(
        pieces=tuple(pieces), rules="sentencepiece", lower=False, specials=specials, sentencepiece_model=model
    )
    spec = _append(spec, added or {}, place)
    return dataclasses.replace(spec, pieces=(*spec.pieces, *(t for t in specials.values() if t not in known)))


def _sentencepiece_pieces(model: bytes, place: Path) -> tuple[list[str], str]:
    try:
        processor = sentencepiece.SentencePieceProcessor()
        processor.load_from_serialized_proto(model)
        pieces = [storable(processor.id_to_piece(index), index) for index in range(processor.vocab_size())]
    except (RuntimeError, ValueError, OSError):
        raise InputError(f"{place} is not a whole SentencePiece model. Copy or download it again.") from None
    return pieces, pieces[processor.unk_id()]


def _is_sentencepiece(path: Path) -> bool:
    with path.open("rb") as file:  # a model opens with a piece's text, then the tag of its score
        return path.suffix == ".model" or bool(
            re.match(rb"\n.\n[\x01-\x20].{1,32}\x15", file.read(40), re.DOTALL)
        )


def _read_pipeline(path: Path, config: dict[str, Any]) -> TokenizerSpec:
    """A tokenizer.json of the `tokenizers` library."""
    pipeline = _read_json(path)
    model, normalizer = pipeline["model"], pipeline["normalizer"] or {"normalizers": []}
    steps = {step["type"]: step for step in normalizer.get("normalizers", [normalizer])}
    added = {token["id"]: token for token in pipeline["added_tokens"]}
    if "unk_id" in model:
        spec = sentencepiece_spec(_unigram_model(model, steps, added), path, added)
        return dataclasses.replace(
            spec,
            lower="Lowercase" in steps,
            strip_accents="StripAccents" in steps,
            plain_quotes="``" in json.dumps(normalizer),
        )
    if "max_input_chars_per_word" not in model or list(steps) != ["BertNormalizer"]:
        raise InputError(f"{path}: only BERT's WordPiece and SentencePiece's unigram tokenizers can be read.")
    bert = steps["BertNormalizer"]
    settings = {
        "do_lower_case": bert["lowercase"],
        "strip_accents": bert["strip_accents"],
        "tokenize_chinese_chars": bert["handle_chinese_chars"],
        "unk_token": model["unk_token"],
    }
    spec = _wordpiece_spec(pieces_of(model["vocab"]), config | settings)
    return _append(
        dataclasses.replace(spec, wordpiece_prefix=model["continuing_subword_prefix"]), added, path
    )


def pieces_of(vocab: dict[str, int]) -> tuple[str, ...]:
    by_id = {index: piece for piece, index in vocab.items()}
    if not by_id or min(by_id) < 0 or max(by_id) >= MAX_PIECES:
        raise InputError(f"a vocabulary needs entries with ids from 0 to at most {MAX_PIECES:,}.")
    return tuple(storable(by_id.get(index, ""), index) for index in range(max(by_id) + 1))


def _unigram_model(model: dict[str, Any], steps: dict[str, Any], added: dict[int, dict[str, Any]]) -> bytes:
    proto = model_pb2.ModelProto()
    kinds = model_pb2.ModelProto.SentencePiece
    for index, (piece, score) in enumerate(model["vocab"]):
        kind = kinds.CONTROL if index in added else kinds.NORMAL
        proto.pieces.add(piece=piece, score=score, type=kinds.UNKNOWN if index == model["unk_id"] else kind)
    if "Precompiled" in steps:
        proto.normalizer_spec.precompiled_charsmap = base64.b64decode(
            steps["Precompiled"]["precompiled_charsmap"]
        )
    return proto.SerializeToString()


def _read_bytes(path: Path) -> bytes:
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is missing or over {MAX_FILE_BYTES >> 20} MB, so it is no tokenizer file.")
    return path.read_bytes()


def _read_json(path: Path) -> dict[str, Any]:
    """The object in the file, or an empty one if there is no file."""
    if not path.exists():
        return {}
    content = _read_bytes(path)
    try:
        return {**json.loads(content)}
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: not a valid JSON object ({error}). Save the tokenizer again.") from None
