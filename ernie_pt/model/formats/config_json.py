"""`config.json` as transformers and PaddleNLP read it."""

from dataclasses import asdict

from ernie_pt.errors import InputError
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.families.base import FAMILIES, PRE_NORM, Family, Peer
from ernie_pt.model.formats.settings import COMMON_KEYS, Settings, make_config, pick, require_value

_ACTIVATIONS = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_python": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
}
_SUPPORTED: dict[str, tuple[object, ...]] = {
    "position_embedding_type": ("absolute",),
    "add_cross_attention": (False,),
    "pruned_heads": ({},),
    "inner_group_num": (1,),
    "fuse": (False,),
    "quantization_config": (None, {}),
    "auto_map": (None, {}),
}


def find_family(settings: Settings, peer: Peer) -> Family:
    # Old PaddleNLP files name only a class, and Google's own BERT files name nothing.
    old_class = str(settings.get("init_class", "")).removesuffix("Model").lower()
    kind = settings.get("model_type") or old_class or "bert"
    if not isinstance(kind, str) or kind not in FAMILIES[peer]:
        raise InputError(f"model_type is {kind!r:.80}, but ernie-pt reads only {', '.join(FAMILIES[peer])}.")
    return FAMILIES[peer][kind]


def parse_config(settings: Settings, peer: Peer) -> tuple[ErnieConfig, Family]:
    """The model that `peer` would build from these settings."""
    inner = settings.get("init_args")
    if isinstance(inner, list) and inner and isinstance(inner[0], dict):  # PaddleNLP's model_config.json
        settings = inner[0]
    family = find_family(settings, peer)
    for key, allowed in _SUPPORTED.items():
        require_value(settings, key, *allowed)
    values = {"in_order_label": 0, **family.defaults, **pick(settings, *COMMON_KEYS, "pad_token_id")}
    activation = values.get("hidden_act", "gelu")
    values["hidden_act"] = _ACTIVATIONS.get(str(activation), activation)
    if (peer, family.kind) != ("paddlenlp", "ernie"):  # which uses 1e-12, whatever the config says
        values |= pick(settings, "layer_norm_eps")
    if peer == "hf":
        values["causal"] = bool(settings.get("is_decoder")) and family.kind != "albert"
    elif family.kind == "bert":
        require_value(settings, "pool_act", "tanh")
    if family.kind == "ernie" and settings.get("use_task_id"):
        values["task_type_vocab_size"] = settings.get("task_type_vocab_size", 3)
        if peer == "paddlenlp":  # transformers always takes row 0
            values |= pick(settings, "task_id")
    if family.kind == "albert":
        require_value(settings, "num_hidden_groups", 1, values.get("num_hidden_layers"))
        values["embedding_size"] = settings.get("embedding_size", 128)
        values["share_layers"] = settings.get("num_hidden_groups", 1) == 1
    if family.kind == PRE_NORM:
        require_value(values, "hidden_act", "gelu")  # its word head always uses GELU
        values["max_position_embeddings"] = (
            make_config(values).max_position_embeddings - values["pad_token_id"] - 1
        )
    return make_config(values), family


def peer_settings(config: ErnieConfig, family: Family, use: str) -> Settings:
    settings: Settings = {"architectures": [family.classes[use]], "model_type": family.kind}
    settings |= pick(asdict(config), *COMMON_KEYS, "layer_norm_eps", "pad_token_id")
    extra: Settings = {"intermediate_size": config.ffn_width}
    if config.hidden_act == "gelu_tanh":
        # PaddleNLP's BERT and ERNIE look the name up in paddle.nn.functional.
        extra["hidden_act"] = "gelu_new" if family.peer == "hf" or family.kind == "albert" else "gelu"
    if config.causal:
        extra["is_decoder"] = True
    if config.task_type_vocab_size:
        extra |= {"use_task_id": True, **pick(asdict(config), "task_type_vocab_size", "task_id")}
    if family.kind == "albert":
        extra |= {"embedding_size": config.embedding_size, "num_hidden_groups": config.block_count}
    if family.kind in ("albert", PRE_NORM):  # their default ids belong to other vocabularies
        extra |= {"bos_token_id": None, "eos_token_id": None}
    if family.kind == PRE_NORM:
        extra["max_position_embeddings"] = config.max_position_embeddings + config.pad_token_id + 1
    return settings | extra
