"""Reads a weights file of any kind, whole or in shards."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.hub import shard_names
from ernie_pt.model.formats.pickles import read_pickle
from ernie_pt.model.settings import blame
from ernie_pt.model.tensors import Tensors

_GIT_LFS_POINTER = b"version https://git-lfs"
# Paddle writes bfloat16 as U16. Other types are read as bytes, and refused if the model needs them.
_SAFETENSORS_TYPES = {"F16": "<f2", "F32": "<f4", "F64": "<f8", "BF16": "<u2", "U16": "<u2"}


def read_tensors(path: Path) -> Tensors:
    """Read a weights file, or every shard that an index file lists."""
    if not path.name.endswith(".index.json"):
        return _read_file(path)
    return {
        name: array for shard in shard_names(path) for name, array in _read_file(path.parent / shard).items()
    }


def _read_file(path: Path) -> Tensors:
    with blame(path):
        if not path.is_file():
            raise InputError("there is no such weights file.")
        with path.open("rb") as file:
            start = file.read(len(_GIT_LFS_POINTER))
        if start == _GIT_LFS_POINTER:
            raise InputError("this is a Git LFS pointer, not the weights. Run `git lfs pull` in its folder.")
        return _read_safetensors(path) if path.suffix == ".safetensors" else read_pickle(path)


def _read_safetensors(path: Path) -> Tensors:
    try:
        entries = safetensors.deserialize(path.read_bytes())  # the numpy loader has no bfloat16
    except safetensors.SafetensorError as error:
        raise InputError(
            f"it is cut short or damaged ({str(error)!r:.120}). Fetch or save it again."
        ) from None
    return {
        name: np.frombuffer(entry["data"], _SAFETENSORS_TYPES[entry["dtype"]]).reshape(entry["shape"])
        if entry["dtype"] in _SAFETENSORS_TYPES
        else np.frombuffer(entry["data"], np.uint8)
        for name, entry in entries
    }


def as_float32(name: str, array: NDArray[Any]) -> NDArray[np.float32]:
    """Copy a tensor into a contiguous float32 array. Refuse one that is quantised or not finite."""
    if array.dtype == np.uint16:
        array = (array.astype(np.uint32) << 16).view(np.float32)
    if array.dtype.kind != "f":
        raise InputError(f"{name} is not float32, float16 or bfloat16. Use weights that are not quantised.")
    with np.errstate(over="ignore"):
        converted = np.array(array, np.float32, order="C")
    if not np.isfinite(converted).all():
        raise InputError(f"{name} holds NaN or infinity. Use an earlier checkpoint.")
    return converted
