"""The shape and the maths of an encoder."""

from dataclasses import dataclass, fields, replace
from typing import Any

from ernie_pt.errors import InputError

ACTIVATIONS = ("relu", "gelu", "gelu_tanh")
POOLER_ACTIVATIONS = ("tanh", "relu", "gelu")
PRESETS = {"tiny": (2, 128), "mini": (4, 256), "small": (6, 512), "base": (12, 768), "large": (24, 1024)}
"""The depth and the width of each named size. Heads are 64 wide."""

_MAY_BE_ZERO = ("type_vocab_size", "task_type_vocab_size", "task_id", "pad_token_id", "in_order_label")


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
    causal: bool = False
    """A token attends only to itself and earlier ones, and the word head predicts the next token."""
    task_type_vocab_size: int = 0
    """If not 0, row `task_id` of ERNIE 3.0's `task_emb` table is added to every token."""
    task_id: int = 0
    has_pooler: bool = True
    pooler_act: str = "tanh"
    has_pair_head: bool = True
    """Whether a pair head follows the pooler, if there is one."""
    pad_token_id: int = 0
    in_order_label: int = 1
    """The pair head's class for "in order": 1 in upstream ERNIE, 0 in BERT and ALBERT."""
    family: str | None = None
    """The `model_type` that the model came with, which exports keep if they can. It changes no maths."""

    def __post_init__(self) -> None:
        for field in fields(self):
            _check_value(field.name, field.type, getattr(self, field.name))
        for name, known in (("hidden_act", ACTIVATIONS), ("pooler_act", POOLER_ACTIVATIONS)):
            if getattr(self, name) not in known:
                raise InputError(f"{name} is {getattr(self, name)!r}; known: {', '.join(known)}.")
        if self.hidden_size % self.num_attention_heads:
            raise InputError(
                f"hidden_size {self.hidden_size} is not a multiple of "
                f"num_attention_heads {self.num_attention_heads}."
            )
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
        layers, width = PRESETS[name]
        shape = {"num_hidden_layers": layers, "hidden_size": width, "num_attention_heads": width // 64}
        return cls(**{**shape, **settings})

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
    def head_epsilon(self) -> float:
        return self.head_norm_eps or self.layer_norm_eps

    @property
    def ffn_width(self) -> int:
        return self.intermediate_size or 4 * self.hidden_size

    @property
    def key_width(self) -> int:
        """The width of one head's queries and keys."""
        return self.query_hidden_size_per_head or self.hidden_size // self.num_attention_heads

    @property
    def value_width(self) -> int:
        """The width of one head's values."""
        return self.value_hidden_size_per_head or self.hidden_size // self.num_attention_heads

    @property
    def block_count(self) -> int:
        """The number of blocks that have their own weights."""
        return 1 if self.share_layers else self.num_hidden_layers


def _check_value(name: str, kind: Any, value: Any) -> None:
    if value is None and isinstance(None, kind):
        return
    if kind in (float, float | None):
        valid, wanted = type(value) in (int, float) and 0 <= value < 1, "a number from 0 to below 1"
    elif kind in (int, int | None):
        lowest = 0 if name in _MAY_BE_ZERO else 1
        valid, wanted = type(value) is int and value >= lowest, f"a whole number, at least {lowest}"
    else:
        valid, wanted = isinstance(value, kind), "true or false" if kind is bool else "text"
    if not valid:
        raise InputError(f"{name} is {value!r}, but must be {wanted}.")
