"""Compiles the stand-in kernels, and makes the process behave as if it had a GPU with them."""

import ctypes
import hashlib
import subprocess
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

import paddle

from ernie_pt.kernels import cuda, device, selection
from tests.support import ROOT

SOURCES = Path(__file__).parent / "kernels"
FP16_KERNELS = ["fused_bias_dropout_residual_layer_norm"]
HALF_KERNELS = ["fused_gemm_epilogue", "flash_attn_varlen_qkvpacked", "memory_efficient_attention", "matmul"]
HALF_KERNELS += ["add", "add_n", "dropout", "expand", "gather", "gelu", "layer_norm", "pad", "relu", "split"]
HALF_KERNELS += ["concat", "fused_rotary_position_embedding", "multiply", "slice"]
"""The kernels that the CUDA build has in fp16 and in bf16, of those that a block calls."""


@cache
def load():
    """Register the kernels with Paddle, for the rest of this process."""
    home, files = Path(paddle.__file__).parent, sorted(SOURCES.iterdir())
    stamp = hashlib.sha256(b"".join(map(Path.read_bytes, files)) + paddle.__version__.encode()).hexdigest()
    library = ROOT / "build" / f"stand-ins-{stamp[:12]}.so"
    if not library.exists():
        library.parent.mkdir(exist_ok=True)
        # As one unit, because Paddle's headers take most of the time.
        unit = "".join(f'#include "{file}"\n' for file in files if file.suffix == ".cc")
        command = [
            "g++",
            "-std=c++17",
            "-O1",
            "-shared",
            "-fPIC",
            "-x",
            "c++",
            "-",
            "-o",
            f"{library}.partial",
        ]
        command += [f"-I{home}/include", f"-I{home}/include/third_party", f"-L{home}/libs"]
        command += ["-Wno-subobject-linkage", "-lphi_core", "-lcommon", f"-Wl,-rpath,{home}/libs"]
        subprocess.run(command, input=unit, text=True, check=True)
        Path(f"{library}.partial").rename(library)
    kernels = ctypes.CDLL(str(library))
    for names, is_bfloat16 in ((FP16_KERNELS + HALF_KERNELS, False), (HALF_KERNELS, True)):
        for name in names:
            kernels.declare(name.encode(), is_bfloat16)
            kernels.declare(f"{name}_grad".encode(), is_bfloat16)
    return kernels


@contextmanager
def as_gpu(capability=(8, 6)):
    """Have runs choose the CUDA operators. fp32 counts as half precision, which the CPU cannot compute in."""
    load()
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(selection, "on_cuda", lambda: True))
        stack.enter_context(mock.patch.object(device, "cuda_capability", lambda: capability))
        stack.enter_context(mock.patch.object(cuda, "HALF_TYPES", (*cuda.HALF_TYPES, paddle.float32)))
        yield
