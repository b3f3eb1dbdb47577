"""A small model of each family, and what a model computes from rows that lie end to end."""

from dataclasses import replace

import numpy as np

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.presets import SHAPES
from ernie_pt.model.stored import StoredModel
from ernie_pt.model.tensors import all_shapes

SHAPE = {
    "vocab_size": 213,
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "intermediate_size": 48,
    "max_position_embeddings": 160,
}
_NO_PAIRS = {"has_pair_head": False}
_ROBERTA = {**_NO_PAIRS, "type_vocab_size": 1, "pad_token_id": 1, "layer_norm_eps": 1e-5}
SETTINGS = {
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "distilbert": {**_NO_PAIRS, "type_vocab_size": 0, "pooler_act": "relu"},
    "electra": {**_NO_PAIRS, "embedding_size": 16, "pooler_act": "gelu"},
    "mpnet": {**_ROBERTA, "type_vocab_size": 0, "rel_pos_size": 32, "rel_pos_buckets": "mpnet"},
    "modernbert": {
        **{key: value for key, value in SHAPES["modern-mini"].items() if key not in SHAPE},
        "local_layers": (1, 2),
        "attention_window": 5,
        "layer_norm_eps": 1e-3,
    },
    "mobilebert": {
        "embedding_size": 8,
        "bottleneck_size": 16,
        "num_feedforward_networks": 3,
        "hidden_act": "relu",
        "pooler_act": "identity",
    },
    "deberta-v2": {
        **_NO_PAIRS,
        "type_vocab_size": 0,
        "has_position_table": False,
        "disentangled_span": 16,
        "disentangled_reach": 100,
        "conv_kernel_size": 3,
        "pooler_act": "gelu",
    },
}


def random_model(family, **settings):
    config = ErnieConfig(**SHAPE | SETTINGS[family] | {"family": family, "in_order_label": 0} | settings)
    random = np.random.default_rng(0)
    weights = {
        name: (random.normal(0, 0.15, shape) + (len(shape) == 1 and "weight" in name)).astype(np.float32)
        for name, shape in all_shapes(config).items()
    }
    return StoredModel(config, weights, None)


def outputs_and_gradients(model, rows, types, head=None):
    """Run the rows together. The loss is the sum of the sines of a row's logits, over their number's root."""
    import paddle

    from ernie_pt.kernels.sequences import Sequences
    from ernie_pt.model.nn.inference import language_network, task_network

    ids, types, rows = np.concatenate(rows), np.concatenate(types), Sequences(list(map(len, rows)))
    if head:
        network = task_network(model, {"task": head})
        encoder, reads = network.encoder, np.arange(len(ids)) if head.reads_tokens else rows.starts
        found = {"logits": network("task", network.embed(ids, types, rows), rows, reads)}
        states = encoder.encode(ids, types, rows)
    else:
        encoder = language_network(model)
        states = encoder.encode(ids, types, rows)
        found = {"logits": encoder.word_logits(states) if model.has("MLM head") else states}
        if model.has("pair head"):
            found["pair_logits"] = encoder.pair_logits(encoder.pool(states[paddle.to_tensor(rows.starts)]))
    loss = 0
    for logits in found.values():
        for row in paddle.split(logits, rows.lengths.tolist() if len(logits) == len(ids) else len(logits)):
            loss += row.sin().sum() / np.prod(row.shape) ** 0.5
    loss.backward()
    reached = {name: each.grad.numpy() for name, each in encoder.named_parameters() if each.grad is not None}
    gradients = {name: reached.get(name, np.zeros_like(weight)) for name, weight in model.weights.items()}
    outputs = {name: each.numpy() for name, each in (found | {"states": states}).items()}
    if head:
        layer = network.heads["task"]
        head = replace(head, weight=layer.weight.grad.numpy(), bias=layer.bias.grad.numpy())
    return outputs, replace(model, weights=gradients), head
