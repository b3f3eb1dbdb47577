"""The shape and the maths of an encoder."""

from dataclasses import dataclass, fields, replace
from typing import Any, get_args

from ernie_pt.errors import InputError
from ernie_pt.model.presets import SHAPES

ACTIVATIONS = ("relu", "gelu", "gelu_tanh")
PRESETS = {name: (shape["num_hidden_layers"], shape["hidden_size"]) for name, shape in SHAPES.items()}
"""The depth and the width of each named shape."""
STRUCTURE = (
    *("bottleneck_size", "disentangled_span", "rope_theta", "rel_pos_size", "local_layers", "gated_ffn"),
    *("embedding_size", "pre_norm", "skip_first_norm", "has_position_table", "use_bias", "conv_kernel_size"),
)
"""The fields that make an encoder other than BERT's, in a way that no rearranging of weights can undo."""
POOLER_STRUCTURE = ("pooler_act", "pooler_norm", "pooler_input")
"""Those that make its pooler other than BERT's."""

_CHOICES = {
    "hidden_act": ACTIVATIONS,
    "pooler_act": ("tanh", "relu", "gelu", "identity"),
    "pooler_input": ("first", "mean"),
    "rel_pos_buckets": ("ernie", "mpnet"),
}
_MAY_BE_ZERO = (
    *("type_vocab_size", "task_type_vocab_size", "task_id", "pad_token_id", "in_order_label"),
    *("rel_pos_size", "conv_kernel_size"),
)
_NEEDS = {
    "skip_first_norm": ("pre_norm",),
    "local_layers": ("attention_window",),
    "local_rope_theta": ("rope_theta",),
    "disentangled_reach": ("disentangled_span",),
    "bottleneck_size": ("embedding_size", "use_bias"),
    "task_type_vocab_size": ("type_vocab_size",),
}
_EXCLUDES = {
    "share_layers": ("skip_first_norm", "local_layers"),
    "causal": ("bottleneck_size", "conv_kernel_size"),  # they read the next token
    "bottleneck_size": ("pre_norm", "gated_ffn", "disentangled_span"),
    "disentangled_span": ("rel_pos_size", "rope_theta"),
}


@dataclass(frozen=True, kw_only=True)
class ErnieConfig:
    """An encoder's settings. Fields that transformers or upstream ERNIE also have keep their names."""

    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int | None = None
    """Default: four times `hidden_size`."""
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    """With 0 there is no segment table."""
    hidden_act: str = "gelu"
    """`gelu` is the exact form; `gelu_tanh` is ALBERT's approximation."""
    hidden_dropout_prob: float = 0.1
    attention_probs_dropout_prob: float = 0.1
    intermediate_dropout_prob: float | None = None
    """If set, it replaces `hidden_dropout_prob` inside blocks and also follows the activation."""
    initializer_range: float = 0.02
    layer_norm_eps: float = 1e-12
    head_norm_eps: float | None = None
    """The epsilon of the word head's norm, if it is not `layer_norm_eps`, as in PaddleNLP's ALBERT."""
    query_hidden_size_per_head: int | None = None
    value_hidden_size_per_head: int | None = None
    embedding_size: int | None = None
    """If set, the tables have this width and `emb_proj` maps it to `hidden_size`, as in ALBERT."""
    share_layers: bool = False
    """Apply one block `num_hidden_layers` times."""
    pre_norm: bool = False
    """Normalise before attention and the feed-forward layer, and once more (`final_ln`) at the end."""
    skip_first_norm: bool = False
    """The first pre-norm block attends to the embeddings as their own norm left them."""
    use_bias: bool = True
    """Whether linear layers and norms have biases. The word and pair logits always have."""
    gated_ffn: bool = False
    """The feed-forward layer's activation is multiplied by a second projection of its input."""
    bottleneck_size: int | None = None
    """If set, the model is MobileBERT: blocks work at this width, norms take no statistics, and a token's
    input is made of three words of `embedding_size`."""
    num_feedforward_networks: int = 1
    """The feed-forward layers of each bottleneck block."""
    has_position_table: bool = True
    rope_theta: float | None = None
    """If set, queries and keys are rotated by their positions, with this base."""
    local_layers: tuple[int, ...] = ()
    """The layers in which a token sees only `attention_window` tokens to each side."""
    attention_window: int | None = None
    local_rope_theta: float | None = None
    """Replaces `rope_theta` in the local layers."""
    rel_pos_size: int = 0
    """If not 0, the rows of a table that adds a bias for each head and relative position to the scores."""
    rel_pos_buckets: str = "ernie"
    """Whose rule maps two positions to a row of that table: upstream ERNIE's or MPNet's."""
    disentangled_span: int | None = None
    """If set, attention is DeBERTa's, with this many relative positions to each side."""
    disentangled_reach: int | None = None
    """If set, the outer half of those positions are logarithmic buckets, up to this distance."""
    conv_kernel_size: int = 0
    """If not 0, a convolution of the embeddings is added to the first block's output, as in DeBERTa-v2."""
    causal: bool = False
    """A token attends only to itself and earlier ones, and the word head predicts the next token."""
    task_type_vocab_size: int = 0
    """If not 0, row `task_id` of ERNIE 3.0's `task_emb` table is added to every token."""
    task_id: int = 0
    has_pooler: bool = True
    pooler_input: str = "first"
    """The pooler reads a row's `first` state, or the `mean` of its states."""
    pooler_act: str = "tanh"
    """With `identity`, the pooler has no dense layer."""
    pooler_norm: bool = False
    """A norm ends the pooler, and heads that read each token go through it too, as in ModernBERT."""
    has_pair_head: bool = True
    """Whether a pair head follows the pooler, if there is one."""
    pad_token_id: int = 0
    in_order_label: int = 1
    """The pair head's class for "in order": 1 in upstream ERNIE, 0 in BERT and ALBERT."""
    family: str | None = None
    """The `model_type` that the model came with, which exports keep if they can. It changes no maths."""

    def __post_init__(self) -> None:
        if isinstance(self.local_layers, list):  # as JSON gives it
            object.__setattr__(self, "local_layers", tuple(self.local_layers))
        for field in fields(self):
            _check_value(field.name, field.type, getattr(self, field.name))
        _check_combination(self)
        for name, limit in (
            ("in_order_label", 2),
            ("pad_token_id", self.vocab_size),
            ("task_id", max(self.task_type_vocab_size, 1)),
        ):
            if getattr(self, name) >= limit:
                raise InputError(f"{name} is {getattr(self, name)}, but must be below {limit}.")

    @classmethod
    def preset(cls, name: str, **settings: Any) -> "ErnieConfig":
        """Make the config of a named size, such as `base`. `settings` must give `vocab_size`."""
        return cls(**SHAPES[name] | settings)

    def with_dropout(self, rate: float) -> "ErnieConfig":
        """Return a copy in which every dropout rate in use is `rate`."""
        inner = None if self.intermediate_dropout_prob is None else rate
        return replace(
            self, hidden_dropout_prob=rate, attention_probs_dropout_prob=rate, intermediate_dropout_prob=inner
        )

    @property
    def takes_pairs(self) -> bool:
        """Whether the model has the pair head and the two segments that a pair task needs."""
        return self.has_pooler and self.has_pair_head and self.type_vocab_size > 1

    @property
    def table_width(self) -> int:
        return self.embedding_size or self.hidden_size

    @property
    def trigram_input(self) -> bool:
        """Whether a token's word is joined with its neighbours, and projected before positions are added."""
        return self.bottleneck_size is not None

    @property
    def input_width(self) -> int:
        """The width at which the tables' rows are summed, and at which the word head ends."""
        return self.hidden_size if self.trigram_input else self.table_width

    @property
    def inner_width(self) -> int:
        """The width of the states inside a block."""
        return self.bottleneck_size or self.hidden_size

    @property
    def head_epsilon(self) -> float:
        return self.head_norm_eps or self.layer_norm_eps

    @property
    def ffn_width(self) -> int:
        return self.intermediate_size or 4 * self.hidden_size

    @property
    def key_width(self) -> int:
        """The width of one head's queries and keys."""
        return self.query_hidden_size_per_head or self.inner_width // self.num_attention_heads

    @property
    def value_width(self) -> int:
        """The width of one head's values."""
        return self.value_hidden_size_per_head or self.inner_width // self.num_attention_heads

    @property
    def block_count(self) -> int:
        """The number of blocks that have their own weights."""
        return 1 if self.share_layers else self.num_hidden_layers

    def theta(self, layer: int) -> float | None:
        """Give the base of a layer's rotary positions, if it has them."""
        return (self.local_rope_theta if layer in self.local_layers else None) or self.rope_theta

    def window(self, layer: int) -> int | None:
        """Give how far a token sees to each side in a layer, unless it sees the whole row."""
        return self.attention_window if layer in self.local_layers else None

    def describe(self, name: str) -> str:
        """Word one field, to follow "a model with"."""
        value = getattr(self, name)
        if isinstance(value, str):
            return f"{name} {value}"
        return name if value else f"{name} false" if getattr(ErnieConfig, name) is True else f"no {name}"


def _check_combination(config: ErnieConfig) -> None:
    for table, is_wanted in ((_NEEDS, True), (_EXCLUDES, False)):
        for name, others in table.items():
            for other in others:
                if getattr(config, name) and bool(getattr(config, other)) != is_wanted:
                    raise InputError(f"{name} {'needs' if is_wanted else 'cannot go with'} {other}.")
    heads, span, reach = config.num_attention_heads, config.disentangled_span, config.disentangled_reach
    rows = 32 + (config.rel_pos_buckets == "ernie")
    for is_wrong, name, problem in (
        (config.hidden_size % heads, "hidden_size", f"is not a multiple of num_attention_heads {heads}"),
        (config.inner_width % heads, "bottleneck_size", f"is not a multiple of num_attention_heads {heads}"),
        (
            config.trigram_input and config.table_width >= config.hidden_size,
            "embedding_size",
            "must be below hidden_size in a model with bottleneck_size",
        ),
        (
            config.num_feedforward_networks > 1 and not config.bottleneck_size,
            "num_feedforward_networks",
            "needs bottleneck_size",
        ),
        (config.num_feedforward_networks > 64, "num_feedforward_networks", "is above the limit of 64"),
        (config.rope_theta and config.key_width % 2, "rope_theta", "needs heads of an even width"),
        (
            max(config.local_layers, default=0) >= config.num_hidden_layers,
            "local_layers",
            f"goes beyond the model's {config.num_hidden_layers} layers, which count from 0",
        ),
        (
            span and reach and not 1 <= span // 2 < reach - 1,
            "disentangled_reach",
            "needs a disentangled_span of at least 2, and must be well above half of it",
        ),
        (config.conv_kernel_size and config.conv_kernel_size % 2 == 0, "conv_kernel_size", "is not odd"),
        (
            config.pooler_input == "mean" and (config.has_pair_head or not config.has_pooler),
            "pooler_input",
            "needs a pooler, and has_pair_head false",
        ),
    ):
        if is_wrong:
            raise InputError(f"{name} {getattr(config, name)} {problem}.")
    if 0 < config.rel_pos_size < rows:
        raise InputError(f"rel_pos_size is {config.rel_pos_size}, but its buckets need {rows} rows.")


def _check_value(name: str, kind: Any, value: Any) -> None:
    if value is None and type(None) in get_args(kind):
        return
    if name in _CHOICES:
        valid, wanted = value in _CHOICES[name], f"one of {', '.join(_CHOICES[name])}"
    elif name.endswith("rope_theta"):
        valid, wanted = type(value) in (int, float) and 1 < value < 1e30, "a number above 1"
    elif kind == tuple[int, ...]:
        valid = type(value) is tuple and all(type(each) is int and each >= 0 for each in value)
        wanted = "a list of whole numbers"
    elif kind in (float, float | None):
        valid, wanted = type(value) in (int, float) and 0 <= value < 1, "a number from 0 to below 1"
    elif kind in (int, int | None):
        lowest = 0 if name in _MAY_BE_ZERO else 1
        valid, wanted = type(value) is int and value >= lowest, f"a whole number, at least {lowest}"
    else:
        valid, wanted = isinstance(value, kind), "true or false" if kind is bool else "text"
    if not valid:
        raise InputError(f"{name} is {value!r}, but must be {wanted}.")
