"""bf16 matmuls through the C interface of the oneDNN in Paddle's wheel. A bf16 array is held as uint16."""

import ctypes
import os
import weakref
from ctypes import POINTER, byref, c_int, c_int64, c_size_t, c_uint, c_void_p
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ernie_pt.kernels.cpu.native import LIBRARIES, check_product, thread_count

EMULATION = "ERNIE_PT_EMULATE_BF16"
"""Set to 1, it lets any processor run bf16, slowly: each operand is widened just before oneDNN reads it."""
MOST_PRIMITIVES = 512

# From dnnl_types.h and dnnl_common_types.h of oneDNN 3.
_BF16, _F32 = 2, 3
_CPU_ENGINE = _IN_ORDER_STREAM = _USER_SCRATCHPAD = 1
_SOURCE, _DESTINATION, _WEIGHTS, _BIAS, _SCRATCHPAD = 1, 17, 33, 41, 80
_ROLES = (_SOURCE, _WEIGHTS, _DESTINATION, _BIAS)
_QUERY_SCRATCHPAD = 136
_OUT_OF_MEMORY = 1
_AVX512_BF16 = 0xE7  # a set of bits, which every instruction set with AMX has too
_Dimensions = c_int64 * 12
_PAGE = 4096


class _Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


_NEW = POINTER(c_void_p)
_SIGNATURES: dict[str, list[Any]] = {
    "engine_create": [_NEW, c_int, c_size_t],
    "stream_create": [_NEW, c_void_p, c_uint],
    "stream_wait": [c_void_p],
    "primitive_attr_create": [_NEW],
    "primitive_attr_set_scratchpad_mode": [c_void_p, c_int],
    "memory_desc_create_with_strides": [_NEW, c_int, _Dimensions, c_int, _Dimensions],
    "memory_desc_get_size": [c_void_p],
    "memory_create": [_NEW, c_void_p, c_void_p, c_void_p],
    "memory_set_data_handle": [c_void_p, c_void_p],
    "matmul_primitive_desc_create": [_NEW, *[c_void_p] * 6],
    "primitive_desc_query_md": [c_void_p, c_int, c_int],
    "primitive_create": [_NEW, c_void_p],
    "primitive_execute": [c_void_p, c_void_p, c_int, POINTER(_Argument)],
    **{f"{kind}_destroy": [c_void_p] for kind in ("memory_desc", "memory", "primitive_desc", "primitive")},
}
# Its OpenMP calls bind to the pool of Paddle's MKL, which is loaded first, so there is no second pool.
_DNNL = ctypes.CDLL(str(LIBRARIES / "libdnnl.so.3"))
for _name, _parameters in _SIGNATURES.items():
    getattr(_DNNL, f"dnnl_{_name}").argtypes = _parameters
_DNNL.dnnl_primitive_desc_query_md.restype = c_void_p
_DNNL.dnnl_memory_desc_get_size.restype = c_size_t


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_DNNL, f"dnnl_{name}")(*arguments):
        kind = MemoryError if status == _OUT_OF_MEMORY else RuntimeError
        raise kind(f"oneDNN's {name} gave status {status}")


def _new(name: str, *arguments: Any) -> c_void_p:
    handle = c_void_p()
    _call(name, byref(handle), *arguments)
    return handle


_ENGINE = _new("engine_create", _CPU_ENGINE, 0)
_STREAM = _new("stream_create", _ENGINE, _IN_ORDER_STREAM)
_ATTRIBUTES = _new("primitive_attr_create")
# Otherwise each cached primitive would keep its own working memory.
_call("primitive_attr_set_scratchpad_mode", _ATTRIBUTES, _USER_SCRATCHPAD)


def has_bf16_instructions() -> bool:
    return _DNNL.dnnl_get_effective_cpu_isa() & _AVX512_BF16 == _AVX512_BF16


def is_emulated() -> bool:
    """Tell whether the user asked for emulation, on a processor that needs it."""
    return os.environ.get(EMULATION) == "1" and not has_bf16_instructions()


class _Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, int]
    data_type: int

    @classmethod
    def of(cls, matrix: NDArray[Any]) -> "_Layout":
        strides = (matrix.shape[1], 1) if matrix.flags.c_contiguous else (1, len(matrix))
        return cls(matrix.shape, strides, _BF16 if matrix.dtype == np.uint16 else _F32)


class _Matmul:
    """A primitive for one set of layouts. It takes milliseconds to build, since oneDNN compiles it."""

    def __init__(self, layouts: tuple[_Layout, ...]) -> None:
        forms = {}
        for role, (shape, strides, data_type) in zip(_ROLES, layouts, strict=False):  # a bias may be missing
            form = (len(shape), _Dimensions(*shape), data_type, _Dimensions(*strides))
            forms[role] = self._own("memory_desc", _new("memory_desc_create_with_strides", *form))
        operands = (forms.get(role) for role in (_SOURCE, _WEIGHTS, _BIAS, _DESTINATION))
        plan = self._own(
            "primitive_desc", _new("matmul_primitive_desc_create", _ENGINE, *operands, _ATTRIBUTES)
        )
        self._primitive = self._own("primitive", _new("primitive_create", plan))
        scratch = _DNNL.dnnl_primitive_desc_query_md(plan, _QUERY_SCRATCHPAD, 0)
        self._scratch_bytes = _DNNL.dnnl_memory_desc_get_size(scratch)
        if self._scratch_bytes:
            forms[_SCRATCHPAD] = scratch
        memories = [
            self._own("memory", _new("memory_create", each, _ENGINE, None)) for each in forms.values()
        ]
        self._arguments = (_Argument * len(forms))(*map(_Argument, forms, memories))

    def _own(self, kind: str, handle: c_void_p) -> c_void_p:
        """Have a handle destroyed along with this object."""
        weakref.finalize(self, _call, f"{kind}_destroy", handle).atexit = False
        return handle

    def run(self, arrays: list[NDArray[Any]]) -> None:
        if self._scratch_bytes:
            scratch = np.empty(self._scratch_bytes + _PAGE, np.uint8)
            arrays = [*arrays, scratch[-scratch.ctypes.data % _PAGE :]]
        for argument, array in zip(self._arguments, arrays, strict=True):
            _call("memory_set_data_handle", argument.memory, array.ctypes.data)
        _call("primitive_execute", self._primitive, _STREAM, len(arrays), self._arguments)
        _call("stream_wait", _STREAM)


@lru_cache(MOST_PRIMITIVES)
def primitive_for(layouts: tuple[_Layout, ...], threads: int) -> _Matmul:
    """Build a matmul, or reuse one. `threads` is in the key because a primitive fixes its thread count."""
    return _Matmul(layouts)


def multiply(
    a: NDArray[np.uint16],
    b: NDArray[np.uint16],
    out: NDArray[np.float32],
    bias: NDArray[np.float32] | None = None,
) -> None:
    """Compute `out = a @ b + bias`, summed in fp32."""
    check_product(a, b, out, bias, np.uint16)
    wide = [out] if bias is None else [out, bias[None]]
    arrays: list[NDArray[Any]] = [widened(a), widened(b), *wide] if is_emulated() else [a, b, *wide]
    primitive_for(tuple(map(_Layout.of, arrays)), thread_count()).run(arrays)


def widened(array: NDArray[np.uint16]) -> NDArray[np.float32]:
    """Convert bf16 to fp32."""
    return np.left_shift(array, 16, dtype=np.uint32).view(np.float32)


def check() -> None:
    """Raise unless each form of matmul that training needs is exact on small whole numbers."""
    random = np.random.default_rng(0)
    a, b, bias = (random.integers(-9, 10, shape).astype(np.float32) for shape in ((96, 70), (70, 83), 83))
    left, right = ((each.view(np.uint32) >> 16).astype(np.uint16) for each in (a, b))
    for operands in ((left, right), (left, np.asfortranarray(right)), (np.asfortranarray(left), right)):
        out = np.empty((len(a), len(bias)), np.float32)
        multiply(*operands, out, bias)
        if not np.array_equal(out, a @ b + bias):
            raise RuntimeError("oneDNN's bf16 matmul gave a wrong result")
