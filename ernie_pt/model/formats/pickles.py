"""Paddle's and PyTorch's pickled tensors, read without running anything that the file names.

Every name in a pickle resolves to an inert stand-in. Even numpy's own constructors stay out of reach,
because an array of objects built from a file's bytes is an array of raw pointers.
"""

import errno
import io
import math
import mmap
import pickle
import zipfile
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.model.tensors import Tensors, Weights
from propeller_data.atomic import atomic_path

_NUMBER_TYPES = ("f2", "f4", "f8", "u1", "u2", "i1", "i2", "i4", "i8", "b1")
_TORCH_TYPES = {
    "Half": "f2",
    "Float": "f4",
    "Double": "f8",
    "BFloat16": "u2",
    "Byte": "u1",
    "Char": "i1",
    "Int": "i4",
    "Long": "i8",
    "Bool": "b1",
}
_TORCH_MAGIC = 0x1950A86A20F9469CFC6C


class _NumberType:
    def __init__(self, code: str, *_: object) -> None:
        if code not in _NUMBER_TYPES:
            raise InputError(f"it holds an array of type {code!r:.20}, which is not a plain number type.")
        self.code, self.byte_order = code, "<"

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = ">" if state[1] == ">" else "<"


class _NumpyArray:
    def __init__(self, *_: object) -> None:
        self.array: NDArray[Any] | None = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, by_columns, content = state
        flat = np.frombuffer(content, kind.byte_order + _NumberType(kind.code).code)
        self.array = flat.reshape(shape, order="F" if by_columns else "C")


def _array_from_buffer(content: bytes, kind: _NumberType, shape: Any, order: str) -> _NumpyArray:
    array = _NumpyArray()
    array.__setstate__((1, shape, kind, order == "F", content))
    return array


@dataclass
class _TorchTensor:
    storage: tuple[Any, ...]
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def view(self, storages: dict[str, bytes]) -> NDArray[Any]:
        kind, content = np.dtype("<" + _NumberType(self.storage[1]).code), storages[self.storage[2]]
        size = kind.itemsize
        if math.prod(self.shape) * size > len(content):
            raise ValueError("a tensor is larger than its storage")
        # numpy checks that the view stays inside the buffer.
        return np.ndarray(self.shape, kind, content, self.offset * size, [s * size for s in self.strides])


_STAND_INS: dict[str, Any] = {
    "collections.OrderedDict": OrderedDict,
    "_codecs.encode": lambda text, _: text.encode("latin-1"),  # bytes, in protocol 2
    "numpy.dtype": _NumberType,
    "numpy.ndarray": None,
    "numpy.core.multiarray._reconstruct": _NumpyArray,
    "numpy.core.multiarray.scalar": lambda *_: None,
    "numpy.core.numeric._frombuffer": _array_from_buffer,
    "torch._utils._rebuild_tensor_v2": lambda *parts: _TorchTensor(*parts[:4]),
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    **{f"torch.{name}Storage": code for name, code in _TORCH_TYPES.items()},
}


class _Unpickler(pickle._Unpickler):  # the C class sizes its memo by a number in the file
    def find_class(self, module: str, name: str) -> Any:
        wanted = f"{module}.{name}".replace("numpy._core.", "numpy.core.")
        if wanted not in _STAND_INS:
            raise InputError(
                f"it would run {wanted!r:.100}, and only plain tensors are loaded. "
                "Save the model's state dict instead."
            )
        return _STAND_INS[wanted]

    def persistent_load(self, pid: Any) -> Any:
        return pid


def read_pickle(path: Path) -> Tensors:
    """Read the tensors of a file that `paddle.save` or `torch.save` wrote."""
    try:
        with path.open("rb") as file:
            if file.read(4) == b"PK\x03\x04":
                return _read_torch_zip(path)
            # A read from a map stops at the end of the file, whatever length the pickle claims.
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as stream:
                content = _load(stream)
                return _read_torch_legacy(stream) if content == _TORCH_MAGIC else _tensors(content, {})
    except InputError:
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # a damaged zip's seek
            raise
        raise InputError(
            f"it is cut short, damaged or no weights file ({type(error).__name__}). Fetch or save it again."
        ) from None


def _load(stream: Any) -> Any:
    return _Unpickler(stream).load()


def _read_torch_zip(path: Path) -> Tensors:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > path.stat().st_size:
            raise InputError("it is a compressed archive, which torch.save never writes. Unpack it first.")
        members = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    if members.get("byteorder", b"little") != b"little":
        raise InputError("it was saved on a big-endian machine. Save it as safetensors instead.")
    storages = {name.removeprefix("data/"): content for name, content in members.items()}
    return _tensors(_load(io.BytesIO(members["data.pkl"])), storages)


def _read_torch_legacy(stream: mmap.mmap) -> Tensors:
    """Read what follows the magic number: a version, system facts, the object, storage keys and storages."""
    _, _, content, keys = (_load(stream) for _ in range(4))
    kinds = {t.storage[2]: t.storage[1] for t in content.values() if isinstance(t, _TorchTensor)}
    storages = {}
    for key in keys:
        count = int.from_bytes(stream.read(8), "little")
        storages[key] = stream.read(count * np.dtype(kinds[key]).itemsize)
    return _tensors(content, storages)


def _tensors(content: Any, storages: dict[str, bytes]) -> Tensors:
    tensors: Tensors = {}
    for name, value in content.items():
        if isinstance(value, tuple) and len(value) == 2:  # Paddle's (generated name, array)
            value = value[1]
        if isinstance(value, _TorchTensor):
            tensors[str(name)] = value.view(storages)
        elif isinstance(value, _NumpyArray) and isinstance(value.array, np.ndarray):
            tensors[str(name)] = value.array
    return tensors


class _Pickler(pickle._Pickler):
    def save_global(self, obj: Any, name: str | None = None) -> None:
        if getattr(obj, "__name__", None) == "_reconstruct":
            # Numpy 2 would write `numpy._core`, which the numpy of upstream's day cannot import.
            self.write(pickle.GLOBAL + b"numpy.core.multiarray\n_reconstruct\n")  # type: ignore[attr-defined]
        else:
            super().save_global(obj, name)  # type: ignore[misc]


def write_pdparams(path: Path, weights: Weights) -> None:
    """Write what `paddle.save` writes for a state dict, atomically."""
    arrays = {name: np.ascontiguousarray(array, np.float32) for name, array in weights.items()}
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        pickler = _Pickler(file, protocol=4)
        pickler.fast = True  # a memo would hold a second copy of every array
        pickler.dump({**arrays, "StructuredToParameterName@@": {name: name for name in arrays}})
