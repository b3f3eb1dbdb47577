"""The feed-forward layer, plain or gated."""

from paddle import Tensor, nn

from ernie_pt.kernels.operators import Operators
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.nn.layers import dense


class FeedForward(nn.Layer):
    """Widens and activates. Its block applies the output map `o`, together with the residual sum."""

    def __init__(self, config: ErnieConfig) -> None:
        super().__init__()
        self.config, width = config, config.ffn_width
        self.i = dense(config.inner_width, 2 * width if config.gated_ffn else width, config.use_bias)
        self.o = dense(width, config.inner_width, config.use_bias)

    def forward(self, x: Tensor, ops: Operators) -> Tensor:
        config = self.config
        widen = ops.linear_gated if config.gated_ffn else ops.linear_activation
        inner = widen(x, self.i.weight, self.i.bias, config.hidden_act)
        return ops.dropout(inner, (config.intermediate_dropout_prob or 0.0) if self.training else 0.0)
