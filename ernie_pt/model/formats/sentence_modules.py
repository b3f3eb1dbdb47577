"""The files in which sentence-transformers says how a model's states become a text's vector."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.model.pooling import POOLINGS
from ernie_pt.model.settings import Settings, blame, require_value
from propeller_data.json_file import read_json_object, write_json

MODULES_FILE = "modules.json"
_MODEL_FILE = "config_sentence_transformers.json"
_ENCODER_FILE = "sentence_bert_config.json"
_PACKAGE = "sentence_transformers."
_CHAIN = ["Transformer", "Pooling", "Normalize"]
_SWITCHES = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
"""The older spelling of the modes, in the order in which their vectors are joined."""
_ENCODER_SUPPORTS: dict[str, tuple[object, ...]] = {
    "transformer_task": ("feature-extraction",),
    "module_output_name": ("token_embeddings",),
    **dict.fromkeys(("query_length", "document_length", "query_expansion"), (None,)),
    **dict.fromkeys(("processing_kwargs", "processor_kwargs", "tokenizer_args", "config_args"), ({},)),
}


@dataclass(frozen=True, kw_only=True)
class SentenceModules:
    """The steps before and after the encoder."""

    poolings: tuple[str, ...] = ("mean",)
    """Keys of `POOLINGS`. The vectors of several are joined."""
    normalize: bool = False
    max_seqlen: int | None = None
    lower_case: bool = False
    prompts: dict[str, str] = field(default_factory=dict)
    """By name, the texts that may go before a text."""
    default_prompt_name: str | None = None
    pools_prompt: bool = True
    """Whether the tokens up to the prompt's end count in the pooling."""
    width: int | None = None
    """If set, only this many of a vector's first numbers are kept, after any normalisation."""
    similarity: str | None = None


def has_modules(folder: Path) -> bool:
    """Tell whether the folder is a sentence-transformers model for vectors, unlike a cross-encoder."""
    if not (folder / MODULES_FILE).is_file():
        return False
    return _settings(folder / _MODEL_FILE).get("model_type") != "CrossEncoder"


def read_modules(folder: Path) -> SentenceModules:
    """Read the folder's modules, and refuse any that we do not reproduce."""
    paths = _module_folders(folder)
    pooling_file = paths[1] / "config.json"
    if not pooling_file.is_file():
        raise InputError(f"{pooling_file} is missing, though {MODULES_FILE} calls for it.")
    pooling, encoder, model = map(_settings, (pooling_file, folder / _ENCODER_FILE, folder / _MODEL_FILE))
    for path in (each / "config.json" for each in paths[2:]):
        normalize = _settings(path)
        with blame(path):
            for key in ("module_input_name", "module_output_name"):
                require_value(normalize, key, "sentence_embedding")
    with blame(pooling_file):
        poolings, pools_prompt = _poolings(pooling), _value(pooling, "include_prompt", bool) is not False
    with blame(folder / _ENCODER_FILE):
        for key, allowed in _ENCODER_SUPPORTS.items():
            require_value(encoder, key, *allowed)
        length, lower_case = _value(encoder, "max_seq_length", int), _value(encoder, "do_lower_case", bool)
    prompts = read_prompts(folder)
    with blame(folder / _MODEL_FILE):
        default = _value(model, "default_prompt_name", str)
        if default is not None and default not in prompts:
            raise InputError(f"default_prompt_name is {default!r:.60}, which is not one of its prompts.")
        return SentenceModules(
            poolings=poolings,
            normalize=len(paths) > 2,
            max_seqlen=length or tokenizer_length(folder),
            lower_case=bool(lower_case),
            prompts=prompts,
            default_prompt_name=default,
            pools_prompt=pools_prompt,
            width=_value(model, "truncate_dim", int),
            similarity=_value(model, "similarity_fn_name", str),
        )


def read_prompts(folder: Path) -> dict[str, str]:
    """Read the folder's prompts by name, if it has any."""
    prompts = _settings(folder / _MODEL_FILE).get("prompts") or {}
    if not isinstance(prompts, dict) or not all(isinstance(each, str | None) for each in prompts.values()):
        raise InputError(f"{folder / _MODEL_FILE}: prompts must map names to texts.")
    return {name: text or "" for name, text in prompts.items()}


def tokenizer_length(folder: Path) -> int | None:
    """Read the length at which transformers cuts this model's rows, if its tokenizer states one."""
    length = _settings(folder / "tokenizer_config.json").get("model_max_length")
    return length if type(length) is int and length > 0 else None


def write_modules(folder: Path, modules: SentenceModules, hidden_size: int) -> None:
    """Write the modules beside a transformers model, in the spelling that old releases also read."""
    kinds = _CHAIN if modules.normalize else _CHAIN[:2]
    paths = ["", *(f"{index}_{kind}" for index, kind in enumerate(kinds) if index)]
    entries = [
        {"idx": index, "name": str(index), "path": path, "type": f"{_PACKAGE}models.{kind}"}
        for index, (kind, path) in enumerate(zip(kinds, paths, strict=True))
    ]
    write_json(folder / MODULES_FILE, entries)
    for path in paths[1:]:
        (folder / path).mkdir(exist_ok=True)
    pooling: Settings = {key: mode in modules.poolings for key, mode in _SWITCHES.items()}
    if _poolings(pooling) != modules.poolings:  # switches cannot give an order
        pooling = {"pooling_mode": modules.poolings}
    pooling |= {"word_embedding_dimension": hidden_size, "include_prompt": modules.pools_prompt}
    write_json(folder / paths[1] / "config.json", pooling)
    encoder = {"max_seq_length": modules.max_seqlen, "do_lower_case": modules.lower_case}
    write_json(folder / _ENCODER_FILE, encoder)
    model = {
        "prompts": modules.prompts,
        "default_prompt_name": modules.default_prompt_name,
        "similarity_fn_name": modules.similarity,
        "truncate_dim": modules.width,
    }
    write_json(folder / _MODEL_FILE, model)


def _module_folders(folder: Path) -> list[Path]:
    """Check the chain of modules, and find the folder of each."""
    path = folder / MODULES_FILE
    try:
        entries = json.loads(path.read_bytes())
        types, places = [entry["type"] for entry in entries], [Path(entry["path"]) for entry in entries]
        kinds = [each.rpartition(".")[2] if each.startswith(_PACKAGE) else each for each in types]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{path}: expected a JSON list of modules, each with a type and a path.") from None
    if kinds not in (_CHAIN, _CHAIN[:2]):
        raise InputError(
            f"{path}: the modules are {kinds!r:.200}, but ernie-pt reproduces only a Transformer, "
            "its Pooling and a Normalize."
        )
    if places[0] != Path() or any(place.is_absolute() or ".." in place.parts for place in places):
        raise InputError(f"{path}: the Transformer must be this folder, and the other modules inside it.")
    return [folder / place for place in places]


def _poolings(settings: Settings) -> tuple[str, ...]:
    modes = settings.get("pooling_mode") or [mode for key, mode in _SWITCHES.items() if settings.get(key)]
    modes = modes if isinstance(modes, list) else [modes]
    if not all(isinstance(mode, str) and mode in POOLINGS for mode in modes):
        raise InputError(f"pooling_mode is {modes!r:.80}; known: {', '.join(POOLINGS)}.")
    return tuple(modes) or ("mean",)


def _settings(path: Path) -> Settings:
    return read_json_object(path) if path.is_file() else {}


def _value(settings: Settings, key: str, kind: type) -> Any:
    value = settings.get(key)
    if (type(value) is int and value < 1) or type(value) not in (kind, type(None)):
        raise InputError(f"{key} cannot be {value!r:.60}.")
    return value
