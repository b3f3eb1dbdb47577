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

from ernie_pt.kernels.sequences import Sequences

LIBRARIES = Path(paddle.__file__).parent / "libs"
# A second pool of threads would fight MKL's, which spin between calls, so kernels borrow MKL's.
_OPENMP = ctypes.CDLL(str(LIBRARIES / "libiomp5.so"))
_MKL = ctypes.CDLL(str(LIBRARIES / "libmklml_intel.so"))
_REGION = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_OPENMP.GOMP_parallel.argtypes = [_REGION, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
_WORK_PER_THREAD = 32_768  # elements; with fewer, waking a thread costs more than it saves
_TYPES = {
    paddle.float32: np.dtype(np.float32).str,
    paddle.bfloat16: np.dtype(np.uint16).str,  # numpy has no such type
    paddle.int64: np.dtype(np.int64).str,
}
ROW_MAJOR, AS_IS, TRANSPOSED = 101, 111, 112
_STRIDED = (ctypes.c_void_p, ctypes.c_int)
_MKL.cblas_sgemm.argtypes = [
    *[ctypes.c_int] * 6, ctypes.c_float, *_STRIDED, *_STRIDED, ctypes.c_float, *_STRIDED
]  # fmt: skip

# By name and not by address, so that numba can cache the kernels that call it.
llvmlite.binding.add_symbol("ernie_pt_sgemm", ctypes.cast(_MKL.cblas_sgemm, ctypes.c_void_p).value)
_int, _float, _address = types.int32, types.float32, types.intp
sgemm: Any = types.ExternalFunction(
    "ernie_pt_sgemm", types.void(*[_int] * 6, _float, _address, _int, _address, _int, _float, _address, _int)
)


class _Memory:
    """A tensor's memory as numpy can borrow it. It keeps the tensor alive meanwhile."""

    def __init__(self, tensor: paddle.Tensor, shape: tuple[int, ...]) -> None:
        self.tensor = tensor
        data = (tensor.data_ptr(), False)
        self.__array_interface__ = {
            "shape": shape,
            "typestr": _TYPES[tensor.dtype],
            "data": data,
            "version": 3,
        }


def size(tensor: paddle.Tensor | NDArray[Any]) -> int:
    return math.prod(tensor.shape)  # `Tensor.size` goes through numpy, and shows in a small model's profile


def view(tensor: paddle.Tensor, *shape: int, dtype: Any = paddle.float32) -> NDArray[Any]:
    """View a tensor's own memory as an array of `shape`, in which its leading axes may be merged.

    Kernels do not check bounds, so this does.
    """
    if tensor.dtype != dtype or not tensor.place.is_cpu_place() or not tensor.is_contiguous():
        raise TypeError(f"expected a contiguous {dtype} CPU tensor, not {tensor.dtype} on {tensor.place}")
    own = tuple(tensor.shape)
    if math.prod(own) != math.prod(shape) or own[-1:] != shape[-1:]:
        raise ValueError(f"expected a tensor of shape {list(shape)}, not {list(own)}")
    return np.asarray(_Memory(tensor, shape)) if all(shape) else np.empty(shape, _TYPES[dtype])


def matrix(tensor: paddle.Tensor, dtype: Any = paddle.float32) -> NDArray[Any]:
    """View a tensor as a matrix, with all axes but the last merged into rows."""
    *leading, width = tensor.shape
    return view(tensor, math.prod(leading), width, dtype=dtype)


def class_ids(labels: paddle.Tensor, rows: int, classes: int) -> NDArray[np.int64]:
    """Check that labels are safe for a kernel to use as column indices, and return them."""
    ids = labels.numpy().ravel()
    if ids.dtype.kind not in "iu":
        raise TypeError(f"labels must be whole numbers, not {ids.dtype}")
    if len(ids) != rows or (rows and not 0 <= ids.min() <= ids.max() < classes):
        raise ValueError(f"expected {rows} labels from 0 to {classes - 1}")
    return ids.astype(np.int64)


def row_bounds(rows: Sequences) -> NDArray[np.int64]:
    """Give the bounds of the rows, without the empty ones, which MKL refuses."""
    if rows.lengths.min() < 0:
        raise ValueError("a row's length is negative")
    return np.unique(rows.bounds)


def check_product(a: NDArray[Any], b: NDArray[Any], out: NDArray[Any], bias: Any, operands: type) -> None:
    """Check types, layouts and shapes for a native `out = a @ b + bias`. `a` and `b` may be transposes."""
    wide = [out] if bias is None else [out, bias]
    if any(each.dtype != operands for each in (a, b)) or any(each.dtype != np.float32 for each in wide):
        raise TypeError(f"expected {operands.__name__} operands, with a float32 result and bias")
    if not (a.flags.forc and b.flags.forc and all(each.flags.c_contiguous for each in wide)):
        raise TypeError("expected contiguous arrays")
    (rows, inner), columns = a.shape, b.shape[-1]
    shapes = [each.shape for each in (b, *wide)]
    if shapes != [(inner, columns), (rows, columns), (columns,)][: len(shapes)]:
        raise ValueError(f"cannot multiply a matrix of shape {a.shape} with the shapes {shapes}")


def multiply(a: NDArray[np.float32], b: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    """Compute `out = a @ b` on MKL."""
    check_product(a, b, out, None, np.float32)
    forms = [AS_IS if each.flags.c_contiguous else TRANSPOSED for each in (a, b)]
    a_step, b_step = (max(1, each.shape[1 if each.flags.c_contiguous else 0]) for each in (a, b))
    _MKL.cblas_sgemm(
        ROW_MAJOR, *forms, *out.shape, len(b), 1, a.ctypes.data, a_step, b.ctypes.data, b_step,
        0, out.ctypes.data, max(1, out.shape[1]),
    )  # fmt: skip


def thread_count() -> int:
    return _OPENMP.omp_get_max_threads()


def parts_for(tensor: paddle.Tensor | NDArray[Any]) -> int:
    """Choose how many threads share a kernel's work on this tensor."""
    return max(1, min(thread_count(), size(tensor) // _WORK_PER_THREAD))


def run_parts(kernel: Callable[..., None], parts: int, *arguments: Any) -> None:
    """Call `kernel(part, parts, *arguments)` for each part, in parallel."""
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
