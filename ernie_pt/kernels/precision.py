"""Which number format runs on this device."""

import logging
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import paddle

from ernie_pt.kernels.operators import on_cuda

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Precision:
    """Weights, norms, softmax and losses stay in fp32; `name` is the format of the matmuls."""

    name: str = "fp32"

    @property
    def needs_loss_scale(self) -> bool:
        return self.name == "fp16"

    def autocast(self) -> AbstractContextManager[None]:
        if self.name == "fp32":
            return nullcontext()
        return paddle.amp.auto_cast(dtype={"fp16": "float16", "bf16": "bfloat16"}[self.name], level="O1")

    def weights_changed(self) -> None:
        """Call after each update, so that no converted copy of a weight outlives it."""


def choose_precision(wanted: str) -> Precision:
    if wanted != "fp32" and not on_cuda():
        logger.warning("%s is not available on the CPU; fp32 runs instead.", wanted)
        return Precision("fp32")
    if wanted == "bf16" and paddle.device.cuda.get_device_capability() < (8, 0):
        logger.warning("bf16 needs compute capability 8.0; fp16 with loss scaling runs instead.")
        return Precision("fp16")
    return Precision(wanted)
