"""Layers of zeros, for the model to fill. Paddle's own random start would be wasted time."""

from paddle import Tensor, nn

from ernie_pt.kernels.operators import Operators
from ernie_pt.model.config import ErnieConfig


def dense(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    """Make a linear layer."""
    return nn.Linear(
        inputs, outputs, weight_attr=nn.initializer.Constant(), bias_attr=None if bias else False
    )


def table(rows: int, width: int) -> nn.Embedding:
    """Make a lookup table."""
    return nn.Embedding(rows, width, weight_attr=nn.initializer.Constant())


class Norm(nn.LayerNorm):
    """A LayerNorm that runs on the operators that it is given."""

    def __init__(self, width: int, config: ErnieConfig, epsilon: float | None = None) -> None:
        epsilon = epsilon or config.layer_norm_eps
        super().__init__(width, epsilon=epsilon, bias_attr=None if config.use_bias else False)
        self.epsilon = epsilon

    def on(self, x: Tensor, ops: Operators) -> Tensor:
        return ops.layer_norm(x, self.weight, self.bias, self.epsilon)


class NoNorm(nn.Layer):
    """MobileBERT's stand-in for a norm: a gain and a shift, with no statistics."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.bias = (self.create_parameter([width], is_bias=True) for _ in range(2))

    def on(self, x: Tensor, ops: Operators) -> Tensor:
        return x.astype("float32") * self.weight + self.bias  # states that nothing bounds could overflow fp16
