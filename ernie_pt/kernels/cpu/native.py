"""The bridge to native code: Paddle's memory, its OpenMP threads and its MKL."""

import ctypes
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding
import numpy as np
import paddle
from numba import types
from numpy.typing import NDArray

_LIBRARIES = Path(paddle.__file__).parent / "libs"
# A second pool of threads would fight MKL's, which spin between calls, so kernels borrow MKL's.
_OPENMP = ctypes.CDLL(str(_LIBRARIES / "libiomp5.so"))
_MKL = ctypes.CDLL(str(_LIBRARIES / "libmklml_intel.so"))
_REGION = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_OPENMP.GOMP_parallel.argtypes = [_REGION, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
_WORK_PER_THREAD = 32_768  # elements; with fewer, waking a thread costs more than it saves
_TYPES = {paddle.float32: np.dtype(np.float32).str, paddle.int64: np.dtype(np.int64).str}

# By name and not by address, so that numba can cache the kernels that call it.
llvmlite.binding.add_symbol("ernie_pt_sgemm", ctypes.cast(_MKL.cblas_sgemm, ctypes.c_void_p).value)
_int, _float, _address = types.int32, types.float32, types.intp
sgemm: Any = types.ExternalFunction(
    "ernie_pt_sgemm", types.void(*[_int] * 6, _float, _address, _int, _address, _int, _float, _address, _int)
)


class _Memory:
    """Lends a tensor's memory to numpy, and keeps the tensor alive meanwhile."""

    def __init__(self, tensor: paddle.Tensor, shape: tuple[int, ...]) -> None:
        self.tensor = tensor
        data = (tensor.data_ptr(), False)
        self.__array_interface__ = {
            "shape": shape,
            "typestr": _TYPES[tensor.dtype],
            "data": data,
            "version": 3,
        }


def size(tensor: paddle.Tensor) -> int:
    return math.prod(tensor.shape)  # `Tensor.size` goes through numpy, and shows in a small model's profile


def view(tensor: paddle.Tensor, *shape: int, dtype: Any = paddle.float32) -> NDArray[Any]:
    """The tensor's own memory as an array of `shape`. Kernels do not check bounds, so this does."""
    if tensor.dtype != dtype or not tensor.place.is_cpu_place() or not tensor.is_contiguous():
        raise TypeError(f"expected a contiguous {dtype} CPU tensor, not {tensor.dtype} on {tensor.place}")
    if size(tensor) != math.prod(shape):
        raise ValueError(f"expected a tensor of shape {list(shape)}, not {list(tensor.shape)}")
    return np.asarray(_Memory(tensor, shape)) if all(shape) else np.empty(shape, _TYPES[dtype])


def parts_for(tensor: paddle.Tensor) -> int:
    return max(1, min(_OPENMP.omp_get_max_threads(), size(tensor) // _WORK_PER_THREAD))


def run_parts(kernel: Callable[..., None], parts: int, *arguments: Any) -> None:
    """Call `kernel(part, parts, *arguments)` for each part, side by side."""
    if parts == 1:
        kernel(0, 1, *arguments)
        return
    failures: list[BaseException] = []

    def region(_: int) -> None:
        try:
            for part in range(_OPENMP.omp_get_thread_num(), parts, _OPENMP.omp_get_num_threads()):
                kernel(part, parts, *arguments)
        except BaseException as failure:  # ctypes would print it and carry on
            failures.append(failure)

    _OPENMP.GOMP_parallel(_REGION(region), None, 0, 0)
    if failures:
        raise failures[0]


def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the system, only to fault it in again a step later."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt:
        trim_threshold, mmap_max = -1, -4
        mallopt(mmap_max, 0)
        mallopt(trim_threshold, 2**31 - 1)
