"""SMART's search for the change of the embeddings that most disturbs the output."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import paddle
from paddle import Tensor, nn

from ernie_pt.kernels.sequences import Sequences
from ernie_pt.objectives.supervised.options import SmartOptions


@contextmanager
def frozen(model: nn.Layer) -> Iterator[None]:
    """Stop the weights' gradients for a while, as `paddle.grad` refuses to compute them in a PyLayer."""
    trained = [parameter for parameter in model.parameters() if not parameter.stop_gradient]
    for parameter in trained:
        parameter.stop_gradient = True
    try:
        yield
    finally:
        for parameter in trained:
            parameter.stop_gradient = False


def worst_change(
    embedded: Tensor, rows: Sequences, disturbance: Callable[[Tensor], Tensor], options: SmartOptions
) -> Tensor | None:
    """Find the embeddings' change that most raises `disturbance`; None if a gradient is not finite."""
    change = paddle.randn(embedded.shape) * options.adv_noise_var
    for _ in range(options.adv_k):
        change.stop_gradient = False
        (gradient,) = paddle.grad(disturbance(embedded.detach() + change), change)
        if not paddle.isfinite(gradient).all():
            return None
        change = normalised(change.detach() + options.adv_step_size * gradient, rows, options)
    return change


def normalised(change: Tensor, rows: Sequences, options: SmartOptions) -> Tensor:
    """Scale `change`, which is [tokens, hidden], to the radius, for each token or for each row."""
    if options.adv_p_norm == "l1":
        return options.adv_radius * change.sign()
    is_l2 = options.adv_p_norm == "l2"
    reduce = paddle.sum if is_l2 else paddle.max
    sizes = reduce(change.square() if is_l2 else change.abs(), axis=-1, keepdim=True)
    if options.adv_norm_level:
        by_row = reduce(rows.pad(sizes) * paddle.to_tensor(rows.is_real[..., None], "float32"), axis=1)
        sizes = by_row.repeat_interleave(paddle.to_tensor(rows.lengths), axis=0)
    return options.adv_radius * change / ((sizes.sqrt() if is_l2 else sizes) + options.adv_epsilon)
