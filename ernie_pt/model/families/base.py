"""What transformers and PaddleNLP call each of our tensors. A new head is a new row in these tables."""

from dataclasses import dataclass, field, replace
from typing import Literal

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.formats.settings import Settings
from ernie_pt.model.tensors import PAIR_HEAD, all_shapes

Peer = Literal["hf", "paddlenlp"]
PRE_NORM = "roberta-prelayernorm"
_LEAVES = ("weight", "bias")


@dataclass(frozen=True, kw_only=True)
class Family:
    """One model type of one peer. The tables map our layers to theirs."""

    peer: Peer
    kind: str
    """The `model_type`."""
    prefix: str
    """Stands before the names of `body` and `block` when the model has a head."""
    body: dict[str, str]
    block_path: str
    block: dict[str, str]
    heads: dict[str, str]
    word_biases: tuple[str, ...]
    """Names of the word head's bias, which the peers store more than once."""
    decoders: tuple[str, ...]
    """Names of the word head's copy of the word table."""
    classes: dict[str, str]
    """The peer's class for each use of the model."""
    defaults: Settings = field(default_factory=dict)
    task_layers: dict[str, dict[str, str]] = field(default_factory=dict)
    """By use, the layers that the peer's task class names otherwise. A task's head is `classifier`."""

    def names(self, config: ErnieConfig, prefixed: bool) -> dict[str, str]:
        """Our tensor names to the peer's, for every tensor that both have."""
        layers = dict(self.body)
        for index in range(config.block_count):
            ours, theirs = f"encoder_stack.block.{index}", self.block_path.format(index)
            layers |= {f"{ours}.{part}": f"{theirs}.{name}" for part, name in self.block.items()}
        if prefixed:
            layers = {part: f"{self.prefix}.{name}" for part, name in layers.items()}
        layers |= self.heads
        names = {"mlm_bias": self.word_biases[0]}
        for name in all_shapes(config):
            layer, _, leaf = name.rpartition(".")
            if layer in layers:
                names[name] = f"{layers[layer]}.{leaf}"
        return names

    def task_names(self, use: str) -> dict[str, str]:
        """What `names` lacks, or has otherwise, for the class of a fine-tuned task."""
        layers = {"classifier": "classifier", **self.task_layers.get(use, {})}
        return {f"{ours}.{leaf}": f"{theirs}.{leaf}" for ours, theirs in layers.items() for leaf in _LEAVES}

    def transposes(self, name: str, dimensions: int) -> bool:
        """PyTorch keeps a linear layer as [out, in], and a table as we do."""
        return self.peer == "hf" and dimensions == 2 and not name.endswith("_emb.weight")


def _classes(stem: str, pretraining: str | None, causal: str | None = None) -> dict[str, str]:
    uses = {"body": "Model", "words": "ForMaskedLM", "pretraining": pretraining, "causal": causal}
    uses |= {"rows": "ForSequenceClassification", "tagging": "ForTokenClassification"}
    uses |= {"span": "ForQuestionAnswering"}
    return {use: stem + suffix for use, suffix in uses.items() if suffix}


def _paddle_norms(table: dict[str, str]) -> dict[str, str]:
    return {ours: theirs.replace("LayerNorm", "layer_norm") for ours, theirs in table.items()}


_QA_OUTPUTS = {"span": {"classifier": "qa_outputs"}}
_TABLES = {
    "word_emb": "embeddings.word_embeddings",
    "pos_emb": "embeddings.position_embeddings",
    "sent_emb": "embeddings.token_type_embeddings",
    "task_emb": "embeddings.task_type_embeddings",
    "ln": "embeddings.LayerNorm",
}
_HF_BERT = Family(
    peer="hf",
    kind="bert",
    prefix="bert",
    body={**_TABLES, "pooler": "pooler.dense"},
    block_path="encoder.layer.{}",
    block={
        "attn.q": "attention.self.query",
        "attn.k": "attention.self.key",
        "attn.v": "attention.self.value",
        "attn.o": "attention.output.dense",
        "ln1": "attention.output.LayerNorm",
        "ffn.i": "intermediate.dense",
        "ffn.o": "output.dense",
        "ln2": "output.LayerNorm",
    },
    heads={
        "mlm": "cls.predictions.transform.dense",
        "mlm_ln": "cls.predictions.transform.LayerNorm",
        PAIR_HEAD.path: "cls.seq_relationship",
    },
    word_biases=("cls.predictions.bias", "cls.predictions.decoder.bias"),
    decoders=("cls.predictions.decoder.weight",),
    classes=_classes("Bert", "ForPreTraining", "LMHeadModel"),
    task_layers=_QA_OUTPUTS,
)
_HF_ERNIE = replace(
    _HF_BERT, kind="ernie", prefix="ernie", classes=_classes("Ernie", "ForPreTraining", "ForCausalLM")
)
_HF_PRE_NORM = replace(
    _HF_BERT,
    kind=PRE_NORM,
    prefix="roberta_prelayernorm",
    body={**_HF_BERT.body, "final_ln": "LayerNorm"},
    block={**_HF_BERT.block, "ln1": "attention.LayerNorm", "ln2": "intermediate.LayerNorm"},
    heads={"mlm": "lm_head.dense", "mlm_ln": "lm_head.layer_norm"},
    word_biases=("lm_head.bias", "lm_head.decoder.bias"),
    decoders=("lm_head.decoder.weight",),
    classes=_classes("RobertaPreLayerNorm", None, "ForCausalLM"),
    defaults={"pre_norm": True, "pad_token_id": 1},
    task_layers={**_QA_OUTPUTS, "rows": {"pooler": "classifier.dense", "classifier": "classifier.out_proj"}},
)
_HF_ALBERT = Family(
    peer="hf",
    kind="albert",
    prefix="albert",
    body={**_TABLES, "emb_proj": "encoder.embedding_hidden_mapping_in", "pooler": "pooler"},
    block_path="encoder.albert_layer_groups.{}.albert_layers.0",
    block={
        "attn.q": "attention.query",
        "attn.k": "attention.key",
        "attn.v": "attention.value",
        "attn.o": "attention.dense",
        "ln1": "attention.LayerNorm",
        "ffn.i": "ffn",
        "ffn.o": "ffn_output",
        "ln2": "full_layer_layer_norm",
    },
    heads={
        "mlm": "predictions.dense",
        "mlm_ln": "predictions.LayerNorm",
        PAIR_HEAD.path: "sop_classifier.classifier",
    },
    word_biases=("predictions.bias", "predictions.decoder.bias"),
    decoders=("predictions.decoder.weight",),
    classes=_classes("Albert", "ForPreTraining"),
    task_layers=_QA_OUTPUTS,
    defaults={"hidden_act": "gelu_new", "hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0},
)
_PADDLE_BERT = Family(
    peer="paddlenlp",
    kind="bert",
    prefix="bert",
    body=_paddle_norms(_HF_BERT.body),
    block_path="encoder.layers.{}",
    block={
        "attn.q": "self_attn.q_proj",
        "attn.k": "self_attn.k_proj",
        "attn.v": "self_attn.v_proj",
        "attn.o": "self_attn.out_proj",
        "ln1": "norm1",
        "ffn.i": "linear1",
        "ffn.o": "linear2",
        "ln2": "norm2",
    },
    heads={
        "mlm": "cls.predictions.transform",
        "mlm_ln": "cls.predictions.layer_norm",
        PAIR_HEAD.path: "cls.seq_relationship",
    },
    word_biases=("cls.predictions.decoder_bias", "cls.predictions.decoder.bias"),
    decoders=("cls.predictions.decoder.weight", "cls.predictions.decoder_weight"),
    classes=_classes("Bert", "ForPretraining"),
    defaults={"type_vocab_size": 16},
)
_PADDLE_ERNIE = replace(
    _PADDLE_BERT, kind="ernie", prefix="ernie", classes=_classes("Ernie", "ForPretraining")
)
_PADDLE_ALBERT = replace(
    _HF_ALBERT,
    peer="paddlenlp",
    prefix="transformer",
    body=_paddle_norms(_HF_ALBERT.body),
    block=_paddle_norms(_HF_ALBERT.block),
    heads=_paddle_norms(_HF_ALBERT.heads),
    classes=_classes("Albert", "ForPretraining"),
    defaults={**_HF_ALBERT.defaults, "hidden_act": "gelu", "head_norm_eps": 1e-5},
)
FAMILIES: dict[Peer, dict[str, Family]] = {
    "hf": {family.kind: family for family in (_HF_BERT, _HF_ERNIE, _HF_ALBERT, _HF_PRE_NORM)},
    "paddlenlp": {family.kind: family for family in (_PADDLE_BERT, _PADDLE_ERNIE, _PADDLE_ALBERT)},
}
