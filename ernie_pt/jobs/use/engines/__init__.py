"""What runs a trained model: Paddle, or ONNX Runtime for an ONNX export."""

from collections.abc import Mapping

from ernie_pt.host import paddle_build
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.use.engines.base import Engine
from ernie_pt.jobs.use.engines.onnx_engine import OnnxEngine
from ernie_pt.model.formats.onnx_folder import OnnxModel
from ernie_pt.model.formats.task_heads import TaskHead


def open_engine(
    model: TrainedModel,
    heads: Mapping[str, TaskHead],
    precision: str | None = None,
    fused_ops: bool = True,
    threads: int | None = None,
) -> Engine:
    """Make the model ready to run with these task heads. An ONNX export has a precision of its own."""
    if isinstance(model.stored, OnnxModel):
        return OnnxEngine(model, heads, threads)
    paddle_build.require_usable()
    from ernie_pt.jobs.use.engines.paddle_engine import PaddleEngine  # an ONNX export needs no Paddle

    return PaddleEngine(model, heads, precision, fused_ops, threads)
