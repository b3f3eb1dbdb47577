"""Restates a model in the terms of another tool, or refuses with the reason."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors.numpy

from ernie_pt.errors import InputError
from ernie_pt.model import surgery
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.families.base import FAMILIES, PRE_NORM, Family, Peer
from ernie_pt.model.formats import config_json as peer_config
from ernie_pt.model.formats import upstream
from ernie_pt.model.formats.pickles import write_pdparams
from ernie_pt.model.formats.read import find_config
from ernie_pt.model.formats.task_heads import TaskHead
from ernie_pt.model.stored import StoredModel
from ernie_pt.model.tensors import PAIR_HEAD, encoder_shapes
from propeller_data.json_file import read_json_object, write_json

Target = Literal["ernie", "paddlenlp", "hf"]
TOOLS = {"ernie": "upstream ERNIE", "paddlenlp": "PaddleNLP", "hf": "transformers"}


@dataclass(frozen=True)
class Conversion:
    model: StoredModel
    """The same function as the original, in a shape that the target has."""
    family: Family | None
    """None for upstream's layout."""
    notes: list[str]
    task: TaskHead | None = None
    """If set, its tensors are the model's `classifier`, in place of the pretraining heads."""

    @property
    def use(self) -> str:
        """Which of the family's classes holds every head that is there."""
        config, weights = self.model.config, self.model.weights
        if self.task:
            return self.task.use
        if "mlm_bias" not in weights:
            return "body"
        return "causal" if config.causal else "pretraining" if PAIR_HEAD.bias in weights else "words"

    @property
    def as_run(self) -> ErnieConfig:
        """The maths that the target will apply to these weights."""
        config = self.model.config
        if self.family is None:
            read = upstream.as_upstream_reads(config)
        else:
            settings = peer_config.peer_settings(config, self.family, self.use)
            read = peer_config.parse_config(settings, self.family.peer)[0]
        maths = ("layer_norm_eps", "head_norm_eps", "hidden_act")
        return replace(config, **{name: getattr(read, name) for name in maths})

    def inexact(self) -> list[str]:
        """Each way in which the target's maths differs."""
        ours, theirs = self.model.config, self.as_run
        found = []
        if theirs.layer_norm_eps != ours.layer_norm_eps:
            found.append(f"LayerNorm epsilon {theirs.layer_norm_eps:g} in place of {ours.layer_norm_eps:g}")
        head_is_apart = ours.head_norm_eps or theirs.head_norm_eps
        if "mlm_bias" in self.model.weights and head_is_apart and theirs.head_epsilon != ours.head_epsilon:
            found.append(f"epsilon {theirs.head_epsilon:g} in the word head")
        if theirs.hidden_act != ours.hidden_act:
            found.append("the exact GELU in place of its tanh form")
        return found

    def write(self, folder: Path) -> None:
        config, weights, family = self.model.config, self.model.weights, self.family
        if family is None:
            upstream.write_ernie(folder, config, weights)
            return
        settings = peer_config.peer_settings(config, family, self.use)
        names = family.names(config, prefixed=self.use != "body")
        if self.task:
            settings, names = settings | self.task.peer_settings(), names | family.task_names(self.use)
        write_json(folder / "config.json", settings)
        tensors = {
            names[name]: np.ascontiguousarray(array.T if family.transposes(name, array.ndim) else array)
            for name, array in weights.items()
        }
        if family.kind == PRE_NORM:  # its positions start after the padding id
            table = names["pos_emb.weight"]
            tensors[table] = np.pad(tensors[table], ((config.pad_token_id + 1, 0), (0, 0)))
        if family.peer == "hf":
            (folder / "model.safetensors").write_bytes(safetensors.numpy.save(tensors, {"format": "pt"}))
            return
        if "mlm_bias" in weights:  # PaddleNLP wants every tied tensor under each of its names
            tensors |= dict.fromkeys(family.word_biases, weights["mlm_bias"])
            tensors[family.decoders[0]] = weights["word_emb.weight"]
        write_pdparams(folder / "model_state.pdparams", tensors)


def convert(model: StoredModel, target: Target, task: TaskHead | None = None) -> Conversion:
    if obstacle := _obstacle(model.config, target):
        raise InputError(f"{TOOLS[target]} has no model with {obstacle}. --format inference takes any model.")
    model = _with_task_head(model, task, target) if task else model
    family = None if target == "ernie" else _choose_family(model, target)
    config, notes = model.config, []
    model = surgery.with_in_order_label(model, 1 if family is None else 0)
    if config.share_layers and not config.embedding_size:
        model = surgery.with_unshared_layers(model)
        notes.append("The shared block is stored once for each layer, so further training unties them.")
    if config.task_type_vocab_size and (family is None or family.kind != "ernie"):
        model = surgery.without_task_table(model)
        notes.append(f"The vector of task {config.task_id} is added into the segment table.")
    elif config.task_id and target == "hf":
        model = surgery.with_task_first(model)
        notes.append(f"Tasks 0 and {config.task_id} change places, because transformers defaults to task 0.")
    has_pair_head = PAIR_HEAD.bias in model.weights
    if family and has_pair_head and (config.causal or config.pre_norm or "mlm_bias" not in model.weights):
        kept = {name: array for name, array in model.weights.items() if not name.startswith(PAIR_HEAD.path)}
        model = replace(model, weights=kept)
        notes.append(f"The pair head is left out, because {TOOLS[target]} has no class for it on this model.")
    if family and config.intermediate_dropout_prob is not None:
        notes.append(f"Training in {TOOLS[target]} will not apply intermediate_dropout_prob.")
    if task and family and (task.use, family.peer, family.kind) == ("span", "paddlenlp", "albert"):
        notes.append(
            "PaddleNLP 2.8's ALBERT gives start logits for end logits. Call its qa_outputs yourself."
        )
    if family is None and config.causal:
        notes.append("Call upstream's model with use_causal_mask=True.")
    if family is None and config.pad_token_id:
        notes.append(
            f"Upstream takes id 0 for padding, not {config.pad_token_id}: give its model input_mask."
        )
    return Conversion(model, family, notes, task)


def _obstacle(config: ErnieConfig, target: Target) -> str | None:
    head_width = config.hidden_size // config.num_attention_heads
    if target != "ernie" and (config.key_width, config.value_width) != (head_width, head_width):
        return "query_hidden_size_per_head or value_hidden_size_per_head"
    if target != "hf" and config.pre_norm:
        return "pre_norm"
    if target == "ernie" and config.embedding_size:
        return "factorised embeddings (embedding_size)"
    if target == "paddlenlp" and config.causal:
        return "this encoder's blocks and causal attention"
    if config.embedding_size and (config.causal or config.pre_norm):
        return f"both embedding_size and {'causal' if config.causal else 'pre_norm'}"
    if config.pre_norm and config.hidden_act != "gelu":
        return f"both pre_norm and hidden_act {config.hidden_act}"
    return None


def _choose_family(model: StoredModel, peer: Peer) -> Family:
    """BERT and ERNIE are the same maths, so there a model stays what it was."""
    config = model.config
    if config.embedding_size or config.pre_norm:
        return FAMILIES[peer][PRE_NORM if config.pre_norm else "albert"]
    was = read_json_object(find_config(model.folder)).get("model_type") if model.folder else None
    if config.task_type_vocab_size:
        return FAMILIES[peer]["ernie"]
    if peer == "paddlenlp" and config.layer_norm_eps != 1e-12:  # only its BERT takes another epsilon
        return FAMILIES[peer]["bert"]
    return FAMILIES[peer][was if was in ("bert", "ernie") else "bert" if peer == "hf" else "ernie"]


def _with_task_head(model: StoredModel, task: TaskHead, target: Target) -> StoredModel:
    kept = set(encoder_shapes(model.config))
    has_pooler, reads_pooler = "pooler.bias" in model.weights, not task.reads_tokens
    if reads_pooler and not has_pooler:
        raise InputError(f"{TOOLS[target]} has no such head without a pooler. --format inference takes any.")
    if reads_pooler or target == "paddlenlp":  # only transformers' token heads go without
        kept |= {"pooler.weight", "pooler.bias"}
    weights = {name: array for name, array in model.weights.items() if name in kept}
    return replace(model, weights=weights | {"classifier.weight": task.weight, "classifier.bias": task.bias})
