"""Opens a model folder of any layout, and checks its tensors against its config."""

import logging
import re
from collections.abc import Container
from dataclasses import replace
from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.hub import WEIGHT_FILES, locate
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.families.base import Family
from ernie_pt.model.families.dialect import Peer
from ernie_pt.model.families.table import stated_family
from ernie_pt.model.formats import upstream
from ernie_pt.model.formats.config_json import parse_config
from ernie_pt.model.formats.onnx_folder import is_onnx_folder
from ernie_pt.model.formats.published_head import take_head
from ernie_pt.model.formats.tensor_files import as_float32, read_tensors
from ernie_pt.model.settings import Settings, blame
from ernie_pt.model.stored import StoredModel
from ernie_pt.model.tensors import WORD_TABLE, Tensors, Weights, encoder_shapes, head_shapes
from propeller_data.json_file import read_json_object

logger = logging.getLogger(__name__)

_CONFIG_FILES = (upstream.CONFIG_FILE, "config.json", "model_config.json", "bert_config.json")
_RUN_WEIGHTS = "ckpt.bin"


def read_model(name_or_path: str | Path, weights_file: str | Path | None = None) -> StoredModel:
    """Read a folder or a published model. `weights_file`, such as a `ckpt.bin`, replaces its weights."""
    folder = locate(name_or_path, weights=weights_file is None, check_config=_read_config)
    config_file, settings, config, family = _read_config(folder)  # before the weights, which may take long
    source = Path(weights_file) if weights_file else _find_weights(folder)
    tensors = {_modern_name(name): array for name, array in read_tensors(source).items()}
    peer = family.peer_of(tensors) if family else None
    if peer not in (None, "hf"):
        with blame(config_file):
            config, family = parse_config(settings, peer)
    with blame(source):
        if family and peer and WORD_TABLE not in tensors:  # a run's checkpoint has our names in any folder
            weights = _take_from_peer(
                tensors, config, family, peer, settings.get("tie_word_embeddings", True)
            )
            head, unread = take_head(tensors, settings, config, family, peer)
        else:
            weights, head, unread = _take(tensors, config, labels={}, transposed=()), None, ""
    if unused := [name for name in tensors if not name.endswith(("position_ids", "token_type_ids"))]:
        logger.info("%s: %d tensors are not used, such as %.100r", source.name, len(unused), min(unused))
    return StoredModel(config, weights, folder, head, unread)


def _read_config(folder: Path) -> tuple[Path, Settings, ErnieConfig, Family | None]:
    config_file = _find_config(folder)
    settings = read_json_object(config_file)
    family = None
    with blame(config_file):
        if config_file.name == upstream.CONFIG_FILE:
            config = upstream.ernie_config(settings)
            config = replace(config, family=config.family or stated_family(settings))
        else:
            config, family = parse_config(settings, "hf")
    return config_file, settings, config, family


def _find_config(folder: Path) -> Path:
    for name in _CONFIG_FILES:
        if (folder / name).is_file():
            return folder / name
    if is_onnx_folder(folder):
        raise InputError(
            f"{folder} is an ONNX export. From a local folder, it can predict, score a labelled file, encode "
            "and fill masks. For anything else, give the model that it was exported from."
        )
    weights = folder if folder.is_file() else folder / _RUN_WEIGHTS
    if weights.is_file() and weights.suffix in (".bin", ".pdparams", ".safetensors"):
        raise InputError(
            f"{weights} holds only weights. Give the model folder that the run started from, "
            f"and add --weights {weights} (in Python, weights_file)."
        )
    if folder.is_file():
        raise InputError(f"{folder} is a file, but a model is a folder. Give the folder.")
    raise InputError(
        f"{folder} is not a model folder: it has neither ernie_config.json nor config.json. "
        "To train a new model on a vocabulary, use --vocab."
    )


def _find_weights(folder: Path) -> Path:
    for name in (*WEIGHT_FILES, _RUN_WEIGHTS):
        if (folder / name).is_file():
            return folder / name
    if any(folder.glob("*.ckpt.index")) or (folder / "tf_model.h5").is_file():
        raise InputError(
            f"{folder} has only TensorFlow's weights, which ernie-pt does not read. "
            "Fetch the model's PyTorch release, or convert them with transformers."
        )
    raise InputError(
        f"{folder} has no weights: none of {', '.join(n for n in WEIGHT_FILES if 'index' not in n)}. "
        "To train a new model of this shape, give its config file to --model."
    )


def _modern_name(name: str) -> str:
    """Drop a data-parallel wrapper's prefix, and replace TensorFlow's names for a norm's tensors."""
    name = re.sub(r"^(_layers|module)\.", "", name)
    return re.sub(r"\.gamma$", ".weight", re.sub(r"\.beta$", ".bias", name))


def _take_from_peer(tensors: Tensors, config: ErnieConfig, family: Family, peer: Peer, tied: bool) -> Weights:
    names = family.dialects[peer].names_in(config, tensors)
    transposed = {name for name in names if family.transposes(name, peer)}
    return _take(family.read_tensors(tensors, config, peer, tied), config, names, transposed)


def _take(
    tensors: Tensors, config: ErnieConfig, labels: dict[str, str], transposed: Container[str]
) -> Weights:
    """Move the tensors that `config` calls for out of `tensors`, as float32, and check their shapes.

    Messages speak of the file: `labels` has its names for our tensors, and it holds those in `transposed` so.
    """
    wanted = encoder_shapes(config)
    for head in head_shapes(config).values():
        if any(name in tensors for name in head):
            wanted |= head
    if missing := [labels.get(name, name) for name in wanted if name not in tensors]:
        others = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        raise InputError(f"it lacks the tensor {missing[0]}{others}. Do the weights belong to this config?")
    weights = {}
    for name, shape in wanted.items():
        label, order = labels.get(name, name), -1 if name in transposed else 1
        weights[name] = as_float32(label, tensors.pop(name))
        if weights[name].shape != shape:
            raise InputError(
                f"{label} has shape {list(weights[name].shape[::order])}, but the config calls for "
                f"{list(shape[::order])}. Do the weights belong to this config?"
            )
    return weights
