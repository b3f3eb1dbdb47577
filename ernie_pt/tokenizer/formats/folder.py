"""Tells which ecosystem a tokenizer's folder is from and reads it, and writes our own."""

import dataclasses
import re
from pathlib import Path
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.tokenizer.algorithms import ALGORITHMS
from ernie_pt.tokenizer.algorithms.ernie_tiny import TINY_MODEL
from ernie_pt.tokenizer.formats.classes import GENERAL, TokenizerClass, class_of, stated_specials
from ernie_pt.tokenizer.formats.pipelines import Description, pipeline_pieces, read_fairseq, read_merges
from ernie_pt.tokenizer.formats.tokenizer_json import read_pipeline
from ernie_pt.tokenizer.formats.vocab_files import (
    Added,
    append_added,
    read_bytes,
    read_optional_json,
    read_vocab,
    sentencepiece_pieces,
    sentencepiece_spec,
    wordpiece_spec,
)
from ernie_pt.tokenizer.spec import SPECIAL_TOKENS, TokenizerSpec
from propeller_data.atomic import atomic_path, write_text
from propeller_data.json_file import write_json
from propeller_data.tokens import BERT_TEMPLATE, RowTemplate
from propeller_data.versions import refuse_newer

RECORD, VOCAB, SENTENCEPIECE = "tokenizer_rules.json", "vocab.txt", "spiece.model"
RECORD_VERSION = 2
_PIPELINE = "tokenizer.json"
_RULES_OF_VERSION_1 = ("bert", "ernie", "sentencepiece")
_SINCE_VERSION_2 = {"template": dataclasses.asdict(BERT_TEMPLATE), "pipeline": ""}
_IN_OWN_FILES = ("pieces", "sentencepiece_model")
_WITHOUT_A_MODEL = dataclasses.replace(GENERAL, template=BERT_TEMPLATE)
_RULES_WITH_A_MODEL = [name for name, algorithm in ALGORITHMS.items() if algorithm.has_model_file]


def write_spec(spec: TokenizerSpec, folder: Path) -> None:
    """Write vocab.txt, the record of the rules and, if there is one, the SentencePiece model."""
    folder.mkdir(parents=True, exist_ok=True)
    write_vocab(spec.pieces, folder)
    if spec.sentencepiece_model:
        write_model(spec, folder / SENTENCEPIECE)
    settings = {key: value for key, value in vars(spec).items() if key not in _IN_OWN_FILES}
    settings["template"] = dataclasses.asdict(spec.template)
    version = RECORD_VERSION
    is_usual = all(settings[key] == usual for key, usual in _SINCE_VERSION_2.items())
    if is_usual and spec.rules in _RULES_OF_VERSION_1:  # so that older releases read it
        version, settings = 1, {key: value for key, value in settings.items() if key not in _SINCE_VERSION_2}
    write_json(folder / RECORD, {"format_version": version, **settings})


def write_model(spec: TokenizerSpec, path: Path) -> None:
    """Write the spec's SentencePiece model."""
    path.parent.mkdir(exist_ok=True)
    with atomic_path(path) as scratch:
        scratch.write_bytes(spec.sentencepiece_model or b"")


def write_vocab(pieces: tuple[str, ...], folder: Path) -> None:
    write_text(folder / VOCAB, "".join(f"{piece}\n" for piece in pieces))


def read_spec(path: Path) -> TokenizerSpec:
    """Read a folder, a vocab.txt, a tokenizer.json or a SentencePiece model."""
    try:
        return _checked(_read_any(path))
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise InputError(
            f"{path}: a setting is missing or has the wrong type ({error!s:.200}). Save the tokenizer again."
        ) from None


def _read_any(path: Path) -> TokenizerSpec:
    if path.is_dir():
        return _read_folder(path)
    if path.name in (VOCAB, SENTENCEPIECE) and _folder_owns(path):
        return _read_folder(path.parent)  # the files beside it say how it is meant
    if path.suffix == ".json":
        return read_pipeline(read_optional_json(path), _WITHOUT_A_MODEL, {}, {}, path)
    if _is_sentencepiece(path):
        return sentencepiece_spec(read_bytes(path), path)
    return wordpiece_spec(read_vocab(path), {})


def _checked(spec: TokenizerSpec) -> TokenizerSpec:
    """Check the type of each setting, which would otherwise fail only at the first text."""
    for field in dataclasses.fields(spec):
        if field.type in (bool, str) and not isinstance(getattr(spec, field.name), field.type):
            raise TypeError(field.name)
    if spec.template.separators not in (1, 2) or tuple(map(type, vars(spec.template).values())) != (
        int,
        bool,
    ):
        raise TypeError("template")
    words = (*spec.pieces, *spec.specials.values(), *spec.extra_specials, *spec.added.keys())
    "".join(
        (spec.wordpiece_prefix, spec.sentencepiece_prefix, *words)
    ).encode()  # fails unless all are valid Unicode
    return spec


def _folder_owns(path: Path) -> bool:
    """Tell whether a file is part of the tokenizer that its folder holds."""
    folder = path.parent
    if (folder / RECORD).exists():
        return path.name == VOCAB or read_optional_json(folder / RECORD)["rules"] in _RULES_WITH_A_MODEL
    return path.name == VOCAB and not (folder / SENTENCEPIECE).exists() and _has_settings(folder)


def _has_settings(folder: Path) -> bool:
    return any(
        (folder / name).exists() for name in ("ernie_config.json", "tokenizer_config.json", TINY_MODEL)
    )


def _read_folder(folder: Path) -> TokenizerSpec:
    if (folder / RECORD).exists():
        return _read_record(folder)
    if (folder / TINY_MODEL).exists():
        return with_tiny_rules(
            TokenizerSpec(pieces=read_vocab(folder / VOCAB, numbered=True), rules="ernie"),
            folder / TINY_MODEL,
        )
    if (folder / "ernie_config.json").exists():
        return TokenizerSpec(pieces=read_vocab(folder / VOCAB, numbered=True), rules="ernie")
    config = {
        **read_optional_json(folder / "special_tokens_map.json"),
        **read_optional_json(folder / "tokenizer_config.json"),
    }
    model_config = read_optional_json(folder / "config.json")
    kind = class_of(folder, config, model_config)
    if kind == GENERAL and not model_config:
        kind = _WITHOUT_A_MODEL
    if (description := _description_in(folder, kind)) is not None:
        place = folder / _PIPELINE if (folder / _PIPELINE).exists() else folder
        return read_pipeline(description, kind, config, _added_in(folder, config), place)
    added = _added_in(folder, config)
    added |= {token["id"]: token for token in read_optional_json(folder / _PIPELINE).get("added_tokens", [])}
    if (folder / VOCAB).exists() and not (folder / SENTENCEPIECE).exists():
        has_model = any((folder / name).exists() for name in ("config.json", "bert_config.json"))
        spec = wordpiece_spec(read_vocab(folder / VOCAB, numbered=bool(config) or has_model), config)
        specials = spec.specials | kind.specials | stated_specials(config)
        spec = dataclasses.replace(spec, specials=specials, template=kind.template or BERT_TEMPLATE)
        return append_added(spec, added, folder)
    model = _sentencepiece_in(folder)
    albert = "albert" in f"{model_config.get('model_type')} {config.get('tokenizer_class')}".lower()
    return dataclasses.replace(
        sentencepiece_spec(read_bytes(model), model, added, stated_specials(config)),
        lower=bool(config.get("do_lower_case", albert)),
        strip_accents=not config.get("keep_accents", not albert),
        plain_quotes=albert,
    )


def with_tiny_rules(spec: TokenizerSpec, model_path: Path) -> TokenizerSpec:
    """Give a vocabulary the rules of ERNIE-tiny, with this SentencePiece model."""
    sentencepiece_pieces(model := read_bytes(model_path), model_path)  # to refuse a damaged one
    return dataclasses.replace(spec, rules="ernie_tiny", sentencepiece_model=model)


def _description_in(folder: Path, kind: TokenizerClass) -> Description | None:
    """Describe the folder's pipeline, or give None if its vocab.txt or SentencePiece model is to be read."""
    has_own_file = (folder / VOCAB).exists() or (folder / SENTENCEPIECE).exists()
    if (folder / _PIPELINE).exists():
        if kind.files == "vocabulary" and has_own_file:
            return None
        return read_optional_json(folder / _PIPELINE)
    if kind.files == "merges":
        return read_merges(folder)
    return read_fairseq(_sentencepiece_in(folder)) if kind.files == "fairseq" else None


def _sentencepiece_in(folder: Path) -> Path:
    models = [folder / SENTENCEPIECE] if (folder / SENTENCEPIECE).exists() else list(folder.glob("*.model"))
    if len(models) != 1:
        raise InputError(
            f"{folder} has no {VOCAB}, {_PIPELINE} or {SENTENCEPIECE}. `ernie-pt vocab` makes one."
        )
    return models[0]


def _read_record(folder: Path) -> TokenizerSpec:
    record = read_optional_json(folder / RECORD)
    refuse_newer(folder / RECORD, int(record.pop("format_version")), RECORD_VERSION)
    if record["rules"] not in ALGORITHMS or record["specials"].keys() != SPECIAL_TOKENS.keys():
        raise InputError(
            f"{folder / RECORD} names unknown rules or special tokens. Save the tokenizer again."
        )
    record["template"] = RowTemplate(**record.get("template", _SINCE_VERSION_2["template"]))
    if ALGORITHMS[record["rules"]].has_pipeline:
        pieces = pipeline_pieces(record["pipeline"], folder / RECORD)
    else:
        pieces = read_vocab(folder / VOCAB)
    listed = set(pieces)
    pieces += tuple(word for word in record["added"] if word not in listed)  # a PaddleNLP export omits them
    if record["rules"] in _RULES_WITH_A_MODEL:
        record["sentencepiece_model"] = model = read_bytes(folder / SENTENCEPIECE)
        own = sentencepiece_pieces(model, folder / SENTENCEPIECE)[0]
        if ALGORITHMS[record["rules"]].model_has_the_ids and list(pieces[: len(own)]) != own:
            raise InputError(
                f"{folder}: {VOCAB} does not list the pieces of {SENTENCEPIECE}. Save them again."
            )
    return TokenizerSpec(**{**record, "pieces": pieces, "extra_specials": tuple(record["extra_specials"])})


def _added_in(folder: Path, config: dict[str, Any]) -> Added:
    """Read the tokens that transformers or PaddleNLP added, by id."""
    added = {
        int(index): {"content": word}
        for word, index in read_optional_json(folder / "added_tokens.json").items()
    }
    return added | {int(index): token for index, token in config.get("added_tokens_decoder", {}).items()}


def _is_sentencepiece(path: Path) -> bool:
    with path.open("rb") as file:  # a model opens with a piece's text, then the tag of its score
        return path.suffix == ".model" or bool(
            re.match(rb"\n.\n[\x01-\x20].{1,32}\x15", file.read(40), re.DOTALL)
        )
