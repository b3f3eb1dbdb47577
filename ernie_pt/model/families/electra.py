"""ELECTRA: BERT's blocks, with tables that may be narrower. Its generator's head is our word head."""

from dataclasses import replace

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.families import bert, roberta
from ernie_pt.model.families.base import Family
from ernie_pt.model.families.dialect import Peer, class_names, paddle_norms
from ernie_pt.model.settings import Settings
from ernie_pt.model.stored import StoredModel
from ernie_pt.model.tensors import EMBEDDING_PROJECTION, WORD_DENSE, WORD_NORM

HF = replace(
    bert.HF,
    prefix="electra",
    body={**bert.EMBEDDINGS, EMBEDDING_PROJECTION: "embeddings_project"},
    heads={WORD_DENSE: "generator_predictions.dense", WORD_NORM: "generator_predictions.LayerNorm"},
    word_biases=("generator_lm_head.bias",),
    decoders=("generator_lm_head.weight",),
    classes=class_names("Electra"),
    defaults={"has_pair_head": False, "embedding_size": 128},
    fixed={"pooler_act": "gelu", "hidden_act": "gelu"},  # the word head has no other
    task_layers={**bert.HF.task_layers, "rows": roberta.ROW_HEAD},
)
PADDLENLP = replace(
    HF,
    body=paddle_norms(HF.body),
    block_path=bert.PADDLENLP.block_path,
    block=bert.PADDLENLP.block,
    heads=paddle_norms(HF.heads),
    word_biases=("generator_lm_head_bias",),
    decoders=(),
    defaults={**HF.defaults, "embedding_size": 768, "head_norm_eps": 1e-12},
    task_layers={"rows": roberta.ROW_HEAD},
)


class Electra(Family):
    """The tables are projected only if their width is not the model's."""

    def read_config(self, settings: Settings, peer: Peer) -> Settings:
        values = super().read_config(settings, peer)
        width = settings.get("embedding_size", values["embedding_size"])
        return values | {"embedding_size": None if width == values.get("hidden_size") else width}

    def write_config(self, config: ErnieConfig, peer: Peer, use: str) -> Settings:
        return super().write_config(config, peer, use) | {"embedding_size": config.table_width}

    def obstacles(self, model: StoredModel, peer: Peer) -> list[str]:
        config, found = model.config, super().obstacles(model, peer)
        return [*found, "embedding_size"] if config.embedding_size == config.hidden_size else found


FAMILY = Electra("electra", {"hf": HF, "paddlenlp": PADDLENLP}, holds=("embedding_size",))
