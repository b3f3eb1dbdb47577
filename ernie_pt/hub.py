"""Turns the name of a published model or vocabulary into a local folder."""

import logging
import re
from pathlib import Path

from ernie_pt.errors import InputError
from propeller_data.json_file import read_json_object

logger = logging.getLogger(__name__)

WEIGHT_FILES = (
    "saved_weights.pdparams",
    "model.safetensors",
    "model.safetensors.index.json",
    "model_state.pdparams",
    "model_state.pdparams.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
"""The names that a folder's weights may have, in order of preference."""

_SMALL_FILES = (
    "config.json",
    "ernie_config.json",
    "model_config.json",
    "bert_config.json",
    "tokenizer_config.json",
    "tokenizer.json",
    "tokenizer_rules.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "spiece.model",
    "spm.model",
    "sentencepiece.bpe.model",
)
MODEL_FILES = (*_SMALL_FILES, *WEIGHT_FILES)
_SHORT_NAMES = {
    "ernie-1.0": "nghuyong/ernie-1.0-base-zh",
    "ernie-2.0-en": "nghuyong/ernie-2.0-base-en",
    "ernie-2.0-large-en": "nghuyong/ernie-2.0-large-en",
    "ernie-gram-zh": "nghuyong/ernie-gram-zh",
}
_WITHOUT_COPY = ("ernie-tiny", "ernie-gram-en")
_ORIGINALS = (
    "The README of https://github.com/PaddlePaddle/ERNIE (branch develop) links to the original: "
    "unpack it and give the folder."
)
_HUB_NAME = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
_FILE_SUFFIXES = (".txt", ".json", ".model", ".bin", ".pdparams", ".safetensors")
_SECONDS_TO_ANSWER = 10


def locate(name_or_path: str | Path, weights: bool = True) -> Path:
    """Return an existing path as it is, or fetch a Hugging Face name or a short name into the cache.

    Without `weights`, only the config and the tokenizer are fetched.
    """
    path, name = Path(name_or_path), str(name_or_path)
    if name and path.exists():
        return path
    if name in _WITHOUT_COPY:
        raise InputError(f"{name} has no known copy on Hugging Face. {_ORIGINALS}")
    if name in _SHORT_NAMES:
        logger.info("%s stands for %s, a community conversion on Hugging Face.", name, _SHORT_NAMES[name])
        try:
            return _fetch(_SHORT_NAMES[name], weights)
        except InputError as error:
            raise InputError(f"{error} {_ORIGINALS}") from None
    if not _HUB_NAME.fullmatch(name) or path.suffix in _FILE_SUFFIXES or path.parent.is_dir():
        raise InputError(
            f"{name}: no such folder or file. Give a local path, or a Hugging Face name with its owner, "
            "such as google-bert/bert-base-uncased."
        )
    return _fetch(name, weights)


def _fetch(name: str, weights: bool) -> Path:
    import huggingface_hub as hub

    revision, listed, problem = _ask_for_listing(name)

    def get(file: str) -> Path | None:
        found = hub.try_to_load_from_cache(name, file, revision=revision)
        if not isinstance(found, str) and file in listed:
            try:
                found = hub.hf_hub_download(name, file)
            except Exception as error:  # the client's HTTP library, and so its errors, vary by version
                raise InputError(f"{name}: {file} did not download ({_first_line(error)}).") from None
        return Path(found) if isinstance(found, str) else None

    def missing(what: str) -> InputError:
        if problem:
            return InputError(f"{name}: no such folder, no cached {what}, and Hugging Face {problem}.")
        return InputError(f"{name} on Hugging Face has no {what} in a layout that ernie-pt reads.")

    small_files = [path for path in map(get, _SMALL_FILES) if path]
    if not small_files:
        raise missing("model or vocabulary")
    if weights:
        first = next(filter(None, map(get, WEIGHT_FILES)), None)
        if not first or (first.name.endswith(".index.json") and not all(map(get, shard_names(first)))):
            raise missing("weights")
    return small_files[0].parent


def _ask_for_listing(name: str) -> tuple[str | None, list[str], str | None]:
    """Ask for the newest revision and its files, or say what went wrong. A download would retry for long."""
    import huggingface_hub as hub

    try:
        info = hub.model_info(name, timeout=_SECONDS_TO_ANSWER)
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            advice = "Check the spelling, or set HF_TOKEN if the model is private"
            return None, [], f"does not offer it (HTTP {status}). {advice}"
        return None, [], "cannot be reached. Connect, or set HF_ENDPOINT to a mirror"
    return info.sha, [sibling.rfilename for sibling in info.siblings or []], None


def shard_names(index: Path) -> list[str]:
    """List the files that a sharded checkpoint's index names, which must all be beside it."""
    content = read_json_object(index)
    try:
        names = sorted(set(content["weight_map"].values()))
        if all(Path(name).name == name for name in names):
            return names
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise InputError(f"{index}: expected a weight_map from tensor names to files in the same folder.")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
