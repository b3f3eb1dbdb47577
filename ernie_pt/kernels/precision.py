"""Which number format runs on this device."""

import logging
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import paddle
from paddle import Tensor

from ernie_pt.kernels.device import on_cuda

logger = logging.getLogger(__name__)

ROUNDED_WEIGHTS: dict[tuple[int, ...], tuple[Tensor, list[Tensor]]] = {}
"""The CPU's bf16 copies of parameters, with those parameters, by their ids. One set a process."""


@dataclass(frozen=True)
class Precision:
    """The number format of the matmuls. Weights, norms, softmax and losses stay in fp32."""

    name: str = "fp32"

    @property
    def needs_loss_scale(self) -> bool:
        return self.name == "fp16"

    def autocast(self) -> AbstractContextManager[None]:
        """Give the context in which a forward pass runs in this format."""
        # On the CPU the format comes with the operators, so that recompute, which runs later, has it too.
        if self.name == "fp32" or not on_cuda():
            return nullcontext()
        return paddle.amp.auto_cast(dtype={"fp16": "float16", "bf16": "bfloat16"}[self.name], level="O1")

    def weights_changed(self) -> None:
        """Drop the bf16 copies of the weights. Call this after each update."""
        ROUNDED_WEIGHTS.clear()


FP32 = Precision()


def choose_precision(wanted: str, fused_ops: bool = True) -> Precision:
    """Return the wanted format or, with a warning, the nearest that this device can run."""
    if wanted != "fp32" and not on_cuda():
        obstacle = _cpu_obstacle(wanted, fused_ops)
        if obstacle:
            logger.warning("%s is not available on the CPU; fp32 runs instead. %s", wanted, obstacle)
        return Precision("fp32" if obstacle else wanted)
    if wanted == "bf16" and paddle.device.cuda.get_device_capability() < (8, 0):
        logger.warning("bf16 needs compute capability 8.0; fp16 with loss scaling runs instead.")
        return Precision("fp16")
    return Precision(wanted)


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
