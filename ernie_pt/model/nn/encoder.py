"""The stack of blocks."""

from collections.abc import Iterator

import paddle
from paddle import Tensor, nn

from ernie_pt.kernels.operators import ACTIVE
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.init.weights import normal_weights
from ernie_pt.model.nn.blocks import Block, BottleneckBlock
from ernie_pt.model.nn.context import SharedLayers
from ernie_pt.model.nn.layers import dense
from ernie_pt.model.nn.layout import Layout


def new_head(inputs: int, outputs: int) -> nn.Linear:
    """Make a linear head that no saved model holds, with the same small random weights in every run."""
    layer = dense(inputs, outputs)
    layer.weight.set_value(normal_weights({"head": (inputs, outputs)}, 0.02, seed=outputs)["head"])
    return layer


class EncoderStack(nn.Layer):
    """The blocks in order, or one shared block applied again and again."""

    def __init__(self, config: ErnieConfig, shared: SharedLayers) -> None:
        super().__init__()
        self.config, self.depth, self._shared = config, config.num_hidden_layers, shared
        kind = BottleneckBlock if config.bottleneck_size else Block
        self.block = nn.LayerList([kind(config, layer) for layer in range(config.block_count)])
        self.recompute = False
        """Keep only each block's input, and compute the rest again in the backward pass."""

    def layers(
        self, x: Tensor, layout: Layout, read: Tensor | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each block's result, running it only when asked. The last continues only at `read`."""
        relative = self._shared.relative(layout)
        for index in range(self.depth):
            block, kept = self.block[index % len(self.block)], read if index == self.depth - 1 else None
            arguments = (x, layout, relative, kept)
            # The padded layout keeps a cache, which a second pass would fill twice.
            if self.recompute and self.training and layout.operators is ACTIVE:
                states, qkv = paddle.distributed.fleet.utils.recompute(block, *arguments, use_reentrant=False)
            else:
                states, qkv = block(*arguments)
            if index == 0 and self.config.conv_kernel_size:
                rate = self.config.hidden_dropout_prob if self.training else 0.0
                states = self._shared.add_convolution(states, x, layout, kept, rate)
            x = states
            yield x, qkv
