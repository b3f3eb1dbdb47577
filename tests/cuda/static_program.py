"""Builds the encoder's passes as a static program under Paddle's AMP pass, to read types and casts off it.

Nothing runs. The eager mode of a GPU decides its casts by the same code.
"""

from dataclasses import dataclass
from unittest import mock

import paddle
from paddle.autograd.ir_backward import grad
from paddle.incubate.nn.functional import fused_bias_dropout_residual_layer_norm

from ernie_pt import ErnieModel
from ernie_pt.kernels import cuda
from ernie_pt.kernels.operators import using
from ernie_pt.kernels.selection import _as_set
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.nn.layout import Layout

LENGTHS = [101, 37, 73]
TOKENS = sum(LENGTHS)


class Unfilled(ErnieModel):
    def _fill(self, weights, seed):
        pass


@dataclass
class Call:
    name: str
    inputs: list[tuple[str, list[int]]]
    """The type and shape of each tensor of floats that it reads."""

    @property
    def reads_an_activation(self):
        return any(shape[:1] == [TOKENS] for _, shape in self.inputs)


@dataclass
class Passes:
    calls: list[Call]
    """Of both passes."""
    stream: list[str]
    """The type of the embeddings' output, and of each block's."""
    final: str

    def named(self, *names):
        return [call for call in self.calls if call.name in names]


def trace(config, dtype):
    paddle.enable_static()
    try:
        program = paddle.static.Program()
        with (
            paddle.static.program_guard(program, paddle.static.Program()),
            mock.patch.object(cuda, "fused_bias_dropout_residual_layer_norm", _typed_norm),
            using(_as_set(cuda.candidates())),
        ):
            model, rows = Unfilled(config, seed=0), Sequences(LENGTHS)
            ids = paddle.static.data("ids", [TOKENS], "int64")
            rows.device_bounds = paddle.static.data("bounds", [len(LENGTHS) + 1], "int32")
            with paddle.amp.auto_cast(dtype=dtype, level="O1"):
                stream = [model.embed_checked(ids, ids, ids)]
                stream += [states for states, _ in model.encoder_stack.layers(stream[0], Layout.flat(rows))]
                final = model.finish(stream[-1])
            trained = [each for name, each in model.named_parameters() if not name.startswith("pooler")]
            grad(final.sum(), trained)
        return Passes(list(_calls(program)), list(map(_type, stream)), _type(final))
    finally:
        paddle.disable_static()


def _typed_norm(x, *arguments):
    """The operator's shape inference leaves out the type, which its kernel sets to that of `x`."""
    out = fused_bias_dropout_residual_layer_norm(x, *arguments)
    out.set_type(x.type())
    return out


def _calls(program):
    for operation in program.global_block().ops:
        room, name = operation.name().split(".")
        if room == "pd_op" and name not in ("data", "full", "full_int_array"):
            inputs = [each for each in operation.operands_source() if each.initialized()]
            tensors = [(_type(each), each.shape) for each in inputs if each.is_dense_tensor_type()]
            yield Call(name, [each for each in tensors if "float" in each[0]])


def _type(value):
    return value.dtype.name.lower()
