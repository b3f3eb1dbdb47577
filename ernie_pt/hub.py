"""Turns the name of a published model or vocabulary into a local folder."""

import json
import logging
import re
from pathlib import Path

from ernie_pt.errors import InputError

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
"""In order of preference."""

_SMALL_FILES = (
    "config.json",
    "ernie_config.json",
    "model_config.json",
    "tokenizer_config.json",
    "tokenizer.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.txt",
    "spiece.model",
    "sentencepiece.bpe.model",
)
_SHORT_NAMES = {
    "ernie-1.0": "nghuyong/ernie-1.0-base-zh",
    "ernie-2.0-en": "nghuyong/ernie-2.0-base-en",
    "ernie-2.0-large-en": "nghuyong/ernie-2.0-large-en",
    "ernie-gram-zh": "nghuyong/ernie-gram-zh",
}
_WITHOUT_COPY = ("ernie-tiny", "ernie-gram-en")
_UPSTREAM = "https://github.com/PaddlePaddle/ERNIE"
_HUB_NAME = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
_FILE_SUFFIXES = (".txt", ".json", ".model", ".bin", ".pdparams", ".safetensors")
_SECONDS_TO_ANSWER = 15


def locate(name_or_path: str | Path, weights: bool = True) -> Path:
    """An existing path unchanged; otherwise the cached folder of a Hugging Face name or a short name.

    Without `weights`, only the config and the tokenizer are fetched. What is cached is not asked for again.
    """
    path, name = Path(name_or_path), str(name_or_path)
    if name and path.exists():
        return path
    if name in _WITHOUT_COPY:
        raise InputError(
            f"{name} has no known copy on Hugging Face. Download it through the model table of {_UPSTREAM} "
            "(branch develop), unpack it and give the folder."
        )
    if name in _SHORT_NAMES:
        logger.info("%s: using the copy %s from Hugging Face", name, _SHORT_NAMES[name])
        name = _SHORT_NAMES[name]
    elif not _HUB_NAME.fullmatch(name) or path.suffix in _FILE_SUFFIXES or path.parent.is_dir():
        raise InputError(
            f"{name}: no such folder or file. Give a local path, or a Hugging Face name with its owner, "
            "such as google-bert/bert-base-uncased."
        )
    return _Repository(name).fetch(weights)


class _Repository:
    """Fetches files one by one, all from one revision."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.folder: Path | None = None
        self.online: bool | None = None
        self.problem: Exception | None = None

    def fetch(self, weights: bool) -> Path:
        for file in _SMALL_FILES:
            self._file(file)
        if self.folder is None:
            raise self._missing("model or vocabulary")
        if weights:
            self._weights()
        return self.folder

    def _weights(self) -> None:
        assert self.folder is not None
        cached = [file for file in WEIGHT_FILES if (self.folder / file).exists()]
        found = next(filter(None, map(self._file, cached or WEIGHT_FILES)), None)
        if found is None:
            raise self._missing("weights")
        if found.name.endswith(".index.json") and not all(map(self._file, shard_names(found))):
            raise self._missing("complete weights")

    def _file(self, file: str) -> Path | None:
        import huggingface_hub as hub

        revision = self.folder.name if self.folder else None
        found = hub.try_to_load_from_cache(self.name, file, revision=revision)
        if found is None and self._reachable():
            try:
                found = hub.hf_hub_download(self.name, file, revision=revision)
            except hub.errors.LocalEntryNotFoundError:
                self.online = False
            except hub.errors.EntryNotFoundError:
                pass
            except Exception as error:  # the client's HTTP library, and so its errors, vary by version
                raise InputError(f"{self.name}: {file} did not download ({_first_line(error)}).") from None
        if not isinstance(found, str):
            return None
        self.folder = Path(found).parent
        return Path(found)

    def _reachable(self) -> bool:
        """Asks once, with a time limit; a download would retry for minutes."""
        import huggingface_hub as hub

        if self.online is None:
            try:
                url = hub.hf_hub_url(self.name, "config.json")
                hub.get_hf_file_metadata(url, timeout=_SECONDS_TO_ANSWER)
            except hub.errors.EntryNotFoundError:
                pass
            except Exception as error:
                self.online = False
                self.problem = error
                return False
            self.online = True
        return self.online

    def _missing(self, what: str) -> InputError:
        if self.online is not False:
            return InputError(f"{self.name} on Hugging Face has no {what} in a layout that ernie-pt reads.")
        status = getattr(getattr(self.problem, "response", None), "status_code", None)
        if status in (401, 403, 404):
            cause = (
                f"Hugging Face does not offer it (HTTP {status}). "
                "Check the spelling, or set HF_TOKEN if the model is private or gated"
            )
        else:
            cause = "Hugging Face cannot be reached. Connect, or set HF_ENDPOINT to a mirror"
        return InputError(f"{self.name}: no such folder, no cached {what}, and {cause}.")


def shard_names(index: Path) -> list[str]:
    """The files that the index of a sharded checkpoint lists, all beside it."""
    try:
        names = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
        if all(Path(name).name == name for name in names):
            return names
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise InputError(f"{index}: expected a weight_map from tensor names to files in the same folder.")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
