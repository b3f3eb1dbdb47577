"""Which number format runs on this device."""

import logging
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import paddle
from paddle import Tensor

from ernie_pt.kernels import device

logger = logging.getLogger(__name__)

ROUNDED_WEIGHTS: dict[tuple[int, ...], tuple[Tensor, list[Tensor]]] = {}
"""The CPU's bf16 copies of parameters, with those parameters, by their ids. One set a process."""
_HALF_TYPES = {"fp16": "float16", "bf16": "bfloat16"}
_LEAST_CAPABILITY = {"bf16": (8, 0), "fp16": (7, 0), "fp32": (0, 0)}
"""The formats of a GPU, the best first."""


@dataclass(frozen=True)
class Precision:
    """The number format of the matmuls. Weights, the statistics of norms, and losses stay in fp32."""

    name: str = "fp32"

    @property
    def needs_loss_scale(self) -> bool:
        return self.name == "fp16"

    @property
    def activation_type(self) -> str:
        """The type of a matmul's result."""
        # On the CPU the format comes with the operators, so that recompute, which runs later, has it too.
        return _HALF_TYPES.get(self.name, "float32") if device.on_cuda() else "float32"

    def autocast(self) -> AbstractContextManager[None]:
        """Give the context in which a forward pass runs in this format."""
        dtype = self.activation_type
        return nullcontext() if dtype == "float32" else paddle.amp.auto_cast(dtype=dtype, level="O1")

    def weights_changed(self) -> None:
        """Drop the bf16 copies of all weights."""
        ROUNDED_WEIGHTS.clear()

    def weights_updated(self) -> None:
        """Drop the bf16 copies of the weights that are trained. A teacher's or a frozen layer's stay."""
        for key, (_, parts) in list(ROUNDED_WEIGHTS.items()):
            if not all(part.stop_gradient for part in parts):
                del ROUNDED_WEIGHTS[key]


FP32 = Precision()


def choose_precision(wanted: str | None, fused_ops: bool = True) -> Precision:
    """Return the wanted format or, with a warning, the nearest that this device can run.

    "auto" is the device's fastest safe format. None is "auto" on a GPU, and fp32 on the CPU.
    """
    if device.on_cuda():
        return Precision(_gpu_format(wanted or "auto"))
    if wanted in (None, "fp32"):
        return FP32
    name = "bf16" if wanted == "auto" else str(wanted)
    obstacle = _cpu_obstacle(name, fused_ops)
    if obstacle and wanted != "auto":
        logger.warning("%s is not available on the CPU; fp32 runs instead. %s", wanted, obstacle)
    return FP32 if obstacle else Precision(name)


def _gpu_format(wanted: str) -> str:
    capability = device.cuda_capability()
    runnable = [name for name, least in _LEAST_CAPABILITY.items() if capability >= least]
    if _allow_tf32(wanted == "tf32" and capability >= (8, 0)) or wanted in runnable:
        return wanted
    if wanted == "tf32":
        logger.info("tf32 needs compute capability 8.0 and Paddle 3.3.1; fp32 runs instead.")
        return "fp32"
    if wanted != "auto":
        instead = "fp16 with loss scaling" if runnable[0] == "fp16" else runnable[0]
        least = _LEAST_CAPABILITY[wanted]
        logger.warning("%s needs compute capability %d.%d; %s runs instead.", wanted, *least, instead)
    return runnable[0]


def _allow_tf32(allowed: bool) -> bool:
    """Say whether fp32 matmuls may round their inputs to 10 bits. Return whether they now may."""
    try:
        paddle.set_flags({"FLAGS_cublas_allow_tf32": allowed})
    except ValueError:  # 3.3.0 has no such flag, and never uses TF32
        return False
    return allowed


def _cpu_obstacle(wanted: str, fused_ops: bool) -> str | None:
    """Say why the CPU cannot run this format, or return None if it can."""
    if wanted != "bf16":
        return "Some processors can run --precision bf16."
    if not fused_ops:
        return "It needs --fused_ops."
    try:
        from ernie_pt.kernels.cpu import onednn

        if not (onednn.has_bf16_instructions() or onednn.is_emulated()):
            return "This processor has neither AVX-512 BF16 nor AMX."
        onednn.check()
    except (ImportError, OSError, AttributeError, RuntimeError) as error:
        return f"It needs a working oneDNN in Paddle's wheel: {error}."
    if onednn.is_emulated():
        logger.warning("bf16 is emulated, as %s asks. That is slower than fp32.", onednn.EMULATION)
    return None
