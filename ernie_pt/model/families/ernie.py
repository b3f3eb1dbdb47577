"""ERNIE: BERT's maths, and since ERNIE 3.0 a table of task vectors, one of which every token gets."""

from dataclasses import asdict, replace

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.families import bert
from ernie_pt.model.families.base import Family
from ernie_pt.model.families.dialect import Names, Peer, class_names
from ernie_pt.model.settings import Settings, pick
from ernie_pt.model.stored import StoredModel
from ernie_pt.model.surgery import with_task_first
from ernie_pt.model.tensors import TASK_TABLE

_TASKS: Names = {TASK_TABLE: "embeddings.task_type_embeddings.weight"}
HF = replace(
    bert.HF,
    prefix="ernie",
    body=bert.HF.body | _TASKS,
    classes=class_names("Ernie", pretraining="ForPreTraining", causal="ForCausalLM"),
)
PADDLENLP = replace(
    bert.PADDLENLP,
    prefix="ernie",
    body=bert.PADDLENLP.body | _TASKS,
    classes=class_names("Ernie", pretraining="ForPretraining"),
)


class Ernie(Family):
    def read_config(self, settings: Settings, peer: Peer) -> Settings:
        values = super().read_config(settings, peer)
        if peer == "paddlenlp":
            values["layer_norm_eps"] = 1e-12  # whatever the config says
        if settings.get("use_task_id"):
            values["task_type_vocab_size"] = settings.get("task_type_vocab_size", 3)
            if peer == "paddlenlp":  # transformers always takes row 0
                values |= pick(settings, "task_id")
        return values

    def write_config(self, config: ErnieConfig, peer: Peer, use: str) -> Settings:
        settings = super().write_config(config, peer, use)
        if config.task_type_vocab_size:
            settings |= {"use_task_id": True, **pick(asdict(config), "task_type_vocab_size", "task_id")}
        return settings

    def adapt(self, model: StoredModel, peer: Peer) -> tuple[StoredModel, list[str]]:
        task = model.config.task_id
        if peer != "hf" or task == 0:
            return model, []
        note = f"Tasks 0 and {task} change places, because transformers defaults to task 0."
        return with_task_first(model), [note]


FAMILY = Ernie("ernie", {"hf": HF, "paddlenlp": PADDLENLP}, holds=("task_type_vocab_size",))
