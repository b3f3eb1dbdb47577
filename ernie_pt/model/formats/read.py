"""Opens a model folder of any layout, and checks its tensors against its config."""

import logging
import re
from pathlib import Path

import numpy as np

from ernie_pt.errors import InputError
from ernie_pt.hub import WEIGHT_FILES, locate
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.families.base import PRE_NORM, Family, Peer
from ernie_pt.model.formats import config_json as peer_config
from ernie_pt.model.formats import upstream
from ernie_pt.model.formats.pickles import Tensors
from ernie_pt.model.formats.settings import blame
from ernie_pt.model.formats.tensor_files import as_float32, read_tensors
from ernie_pt.model.stored import StoredModel
from ernie_pt.model.tensors import Weights, all_shapes, encoder_shapes, head_shapes
from propeller_data.json_file import read_json_object

logger = logging.getLogger(__name__)

_CONFIG_FILES = (upstream.CONFIG_FILE, "config.json", "model_config.json")
_RUN_WEIGHTS = "ckpt.bin"


def read_model(name_or_path: str | Path, weights_file: str | Path | None = None) -> StoredModel:
    """Read a folder or a published model. `weights_file`, such as a `ckpt.bin`, replaces its weights."""
    folder = locate(name_or_path, weights=weights_file is None)
    config_file = find_config(folder)
    settings = read_json_object(config_file)
    family = None
    with blame(config_file):  # before the weights, which may take long to read
        if config_file.name == upstream.CONFIG_FILE:
            config = upstream.ernie_config(settings)
        else:
            config, family = peer_config.parse_config(settings, "hf")
    source = Path(weights_file) if weights_file else _find_weights(folder)
    tensors = {_modern_name(name): array for name, array in read_tensors(source).items()}
    if family and _peer_of(tensors) == "paddlenlp":
        with blame(config_file):
            config, family = peer_config.parse_config(settings, "paddlenlp")
    with blame(source):
        if family and "word_emb.weight" not in tensors:
            weights = _take_peer_tensors(tensors, config, family, settings.get("tie_word_embeddings", True))
        else:
            weights = _take(tensors, config, {name: name for name in all_shapes(config)})
    if unused := [name for name in tensors if not name.endswith(("position_ids", "token_type_ids"))]:
        logger.info("%s: %d tensors are not used, such as %.100r", source.name, len(unused), min(unused))
    return StoredModel(config, weights, folder)


def find_config(folder: Path) -> Path:
    for name in _CONFIG_FILES:
        if (folder / name).is_file():
            return folder / name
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
    raise InputError(
        f"{folder} has no weights: none of {', '.join(n for n in WEIGHT_FILES if 'index' not in n)}. "
        "To train a new model of this shape, give its config file to --model."
    )


def _modern_name(name: str) -> str:
    """Without a data-parallel wrapper's prefix, and without TensorFlow's names for a norm's tensors."""
    name = re.sub(r"^(_layers|module)\.", "", name)
    return re.sub(r"\.gamma$", ".weight", re.sub(r"\.beta$", ".bias", name))


def _peer_of(tensors: Tensors) -> Peer:
    """Both peers write config.json and model.safetensors, so only the tensors' names tell them apart."""
    return "paddlenlp" if any("embeddings.layer_norm" in n or ".self_attn." in n for n in tensors) else "hf"


def _take_peer_tensors(tensors: Tensors, config: ErnieConfig, family: Family, tied: bool) -> Weights:
    names = family.names(config, prefixed=any(name.startswith(f"{family.prefix}.") for name in tensors))
    table, positions = names["word_emb.weight"], names["pos_emb.weight"]
    if biases := [tensors.pop(name) for name in family.word_biases if name in tensors]:
        tensors[names["mlm_bias"]] = biases[-1]  # the decoder's own is the one that is used
    for decoder in [tensors.pop(name) for name in family.decoders if name in tensors]:
        if np.array_equal(decoder, tensors.setdefault(table, decoder)):
            continue
        if not tied:
            raise InputError(
                "tie_word_embeddings is false, but ernie-pt's word head always uses the word table. "
                "Set it to true to load the encoder without that head."
            )
        logger.warning("The stored MLM head does not use the word table, as ours does, so it is left out.")
        for name in head_shapes(config)["MLM head"]:
            tensors.pop(names[name], None)
    if family.kind == PRE_NORM and positions in tensors:
        tensors[positions] = np.atleast_1d(tensors[positions])[config.pad_token_id + 1 :]
    return _take(tensors, config, names, family)


def _take(
    tensors: Tensors, config: ErnieConfig, names: dict[str, str], family: Family | None = None
) -> Weights:
    """Move the tensors that `config` calls for out of `tensors`, which has them under `names`."""
    wanted = encoder_shapes(config)
    for head in head_shapes(config).values():
        if any(names.get(name) in tensors for name in head):
            wanted |= head
    if missing := [names[name] for name in wanted if names[name] not in tensors]:
        others = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        raise InputError(f"it lacks the tensor {missing[0]}{others}. Do the weights belong to this config?")
    weights = {}
    for name, shape in wanted.items():
        array = tensors.pop(names[name])
        transposed = family is not None and family.transposes(name, len(shape))
        converted = as_float32(names[name], array.T if transposed else array)
        if converted.shape != shape:
            raise InputError(
                f"{names[name]} has shape {list(array.shape)}, but the config calls for "
                f"{list(shape[::-1] if transposed else shape)}. Do the weights belong to this config?"
            )
        weights[name] = converted
    return weights
