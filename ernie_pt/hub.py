"""Turns the name of a published model or vocabulary into a local folder."""

import json
import logging
import re
from collections.abc import Callable, Iterable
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

_CONFIG_FILES = ("config.json", "ernie_config.json", "model_config.json", "bert_config.json")
_TOKENIZER_FILES = (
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
_MODULES_FILE = "modules.json"
_OTHER_FILES = (
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "subword/spm_cased_simp_sampled.model",
)
MODEL_FILES = (*_CONFIG_FILES, *_TOKENIZER_FILES, _MODULES_FILE, *_OTHER_FILES, *WEIGHT_FILES)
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
_PARTS = r"\w[\w.-]*(?:/\w[\w.-]*)*"
_HUB_NAME = re.compile(
    rf"(?P<repository>\w[\w.-]{{0,95}}/\w[\w.-]{{0,95}})(?:@(?P<revision>{_PARTS}))?(?::(?P<subfolder>{_PARTS})/?)?",
    re.ASCII,
)
_FILE_SUFFIXES = (".txt", ".json", ".model", ".bin", ".pdparams", ".safetensors")
_SECONDS_TO_ANSWER = 10

Check = Callable[[Path], object]


def locate(name_or_path: str | Path, weights: bool = True, check_config: Check | None = None) -> Path:
    """Return an existing path as it is, or fetch `OWNER/NAME[@REVISION][:SUBFOLDER]` or a short name.

    Without `weights`, only the config and the tokenizer are fetched. `check_config` is given a download's
    folder as soon as its config is there, and may raise to stop the rest.
    """
    path, name = Path(name_or_path), str(name_or_path)
    if name and path.exists():
        return path
    if name in _WITHOUT_COPY:
        raise InputError(f"{name} has no known copy on Hugging Face. {_ORIGINALS}")
    if name in _SHORT_NAMES:
        logger.info("%s stands for %s, a community conversion on Hugging Face.", name, _SHORT_NAMES[name])
        try:
            return _fetch(_Repository(_SHORT_NAMES[name]), weights, check_config)
        except InputError as error:
            raise InputError(f"{error} {_ORIGINALS}") from None
    parts = _HUB_NAME.fullmatch(name)
    if not parts or path.suffix in _FILE_SUFFIXES or Path(parts["repository"]).parent.is_dir():
        raise InputError(
            f"{name}: no such folder or file. Give a local path, or a Hugging Face name with its owner, "
            "such as google-bert/bert-base-uncased or OWNER/NAME@REVISION:SUBFOLDER."
        )
    return _fetch(
        _Repository(parts["repository"], parts["revision"], parts["subfolder"]), weights, check_config
    )


class _Repository:
    """One folder of one revision of a repository, from the hub or else from the cache."""

    def __init__(self, repository: str, revision: str | None = None, subfolder: str | None = None) -> None:
        import huggingface_hub as hub

        self.name = repository + (f"@{revision}" if revision else "") + (f":{subfolder}" if subfolder else "")
        self._repository, self._revision = repository, revision
        self._prefix = f"{subfolder}/" if subfolder else ""
        self._commit: str | None = None
        self._listed: set[str] = set()
        self._problem = ""
        try:  # a download would retry for long
            info = hub.model_info(repository, revision=revision, timeout=_SECONDS_TO_ANSWER)
        except Exception as error:  # the client's HTTP library, and so its errors, vary by version
            self._problem = (
                self._explain(error) or "cannot be reached. Connect, or set HF_ENDPOINT to a mirror"
            )
        else:
            self._commit, self._listed = info.sha, {sibling.rfilename for sibling in info.siblings or []}

    def get(self, file: str) -> Path | None:
        """Fetch a file unless the cache has it as it is now. Give None if there is no such file."""
        import huggingface_hub as hub

        file = self._prefix + file
        cached = hub.try_to_load_from_cache(self._repository, file, revision=self._revision)
        if self._problem:
            return Path(cached) if isinstance(cached, str) else None
        if file not in self._listed:
            return None
        if isinstance(cached, str) and self._commit in Path(cached).parts:
            return Path(cached)
        try:
            return Path(hub.hf_hub_download(self._repository, file, revision=self._revision))
        except Exception as error:
            reason = self._explain(error)
            cause = f": Hugging Face {reason}" if reason else f" ({_first_line(error)})"
            raise InputError(f"{self.name}: {file} did not download{cause}.") from None

    def get_all(self, files: Iterable[str]) -> list[Path]:
        return [path for path in map(self.get, files) if path]

    def missing(self, what: str) -> InputError:
        if self._problem:
            return InputError(
                f"{self.name}: no such folder, no cached {what}, and Hugging Face {self._problem}."
            )
        models = (file.rpartition("/") for file in self._listed)
        others = sorted(
            {folder for folder, _, file in models if file in WEIGHT_FILES and f"{folder}/" != self._prefix}
            - {""}
        )
        hint = f" To use a subfolder, add it to the name, as in :{others[0]:.100}." if others else ""
        return InputError(f"{self.name} on Hugging Face has no {what} in a layout that ernie-pt reads.{hint}")

    def _explain(self, error: Exception) -> str:
        """Say what the hub did and what to do about it, if it refused a request."""
        from huggingface_hub.errors import GatedRepoError, RevisionNotFoundError

        if isinstance(error, GatedRepoError):
            return (
                f"says that it is gated. Accept its terms at https://huggingface.co/{self._repository}, "
                "and set HF_TOKEN to a token of that account"
            )
        if isinstance(error, RevisionNotFoundError):
            return f"has no branch, tag or commit {self._revision} of it"
        status = getattr(getattr(error, "response", None), "status_code", None)
        advice = "Check the spelling, or set HF_TOKEN if the model is private"
        return f"does not offer it (HTTP {status}). {advice}" if status in (401, 403, 404) else ""


def _fetch(repository: _Repository, weights: bool, check_config: Check | None) -> Path:
    configs = repository.get_all(_CONFIG_FILES)
    if configs and check_config:
        check_config(configs[0].parent)
    small_files = configs + repository.get_all(_TOKENIZER_FILES)
    if not small_files:
        raise repository.missing("model or vocabulary")
    folder = small_files[0].parent
    repository.get_all([*_OTHER_FILES, *_module_configs(repository.get(_MODULES_FILE))])
    if weights:
        first = next(filter(None, map(repository.get, WEIGHT_FILES)), None)
        if not first or (
            first.name.endswith(".index.json") and not all(map(repository.get, shard_names(first)))
        ):
            raise repository.missing("weights")
    return folder


def _module_configs(modules: Path | None) -> list[str]:
    """List the settings of each sentence-transformers module. The reader of a damaged list refuses it."""
    try:
        paths = [module["path"] for module in json.loads(modules.read_bytes())] if modules else []
        return [f"{path}/config.json" for path in paths if re.fullmatch(_PARTS, path)]
    except (ValueError, LookupError, TypeError, RecursionError):
        return []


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
