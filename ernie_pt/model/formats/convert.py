"""Restates a model in the terms of another tool, or refuses with the reason."""

from dataclasses import dataclass, replace

from ernie_pt.errors import InputError
from ernie_pt.model import surgery
from ernie_pt.model.config import POOLER_STRUCTURE, ErnieConfig
from ernie_pt.model.families.dialect import PEER_NAMES, Peer
from ernie_pt.model.families.table import family_to_write, no_such_model
from ernie_pt.model.formats import upstream
from ernie_pt.model.formats.task_heads import TaskHead
from ernie_pt.model.settings import Settings, make_config
from ernie_pt.model.stored import StoredModel
from ernie_pt.model.tensors import CLASSIFIER, HEADS, POOLER, Weights, encoder_shapes


@dataclass(frozen=True)
class Conversion:
    """A model that is ready for another tool."""

    tool: str
    """The tool's name, for messages."""
    model: StoredModel
    """The same function as the original, in a shape that the tool has."""
    as_read: ErnieConfig
    """What the tool makes of the config that it is given."""
    notes: list[str]

    @property
    def as_run(self) -> ErnieConfig:
        """The model's config, with the maths that the tool will apply to its weights."""
        maths = ("layer_norm_eps", "head_norm_eps", "hidden_act")
        return replace(self.model.config, **{name: getattr(self.as_read, name) for name in maths})

    def inexact(self) -> list[str]:
        """Name each way in which the tool's maths differs."""
        ours, theirs = self.model.config, self.as_run
        found = []
        if theirs.layer_norm_eps != ours.layer_norm_eps:
            found.append(f"LayerNorm epsilon {theirs.layer_norm_eps:g} in place of {ours.layer_norm_eps:g}")
        head_is_apart = ours.head_norm_eps or theirs.head_norm_eps
        if self.model.has("MLM head") and head_is_apart and theirs.head_epsilon != ours.head_epsilon:
            found.append(f"epsilon {theirs.head_epsilon:g} in the word head")
        if theirs.hidden_act != ours.hidden_act:
            found.append("the exact GELU in place of its tanh form")
        return found


@dataclass(frozen=True)
class PeerConversion(Conversion):
    """A model that is ready for transformers or PaddleNLP."""

    use: str
    """Which of the family's classes holds the model's heads."""
    settings: Settings
    """The content of `config.json`."""
    tensors: Weights
    """Under the peer's names."""


def for_upstream(model: StoredModel) -> Conversion:
    """Convert a model for upstream ERNIE's code."""
    config, tool = model.config, "upstream ERNIE"
    if obstacle := upstream.obstacle(config):
        raise InputError(no_such_model(tool, obstacle))
    model, notes = _simplify(surgery.with_in_order_label(model, 1), holds=(), needs_segments=True)
    unlike = [key for key in POOLER_STRUCTURE if getattr(config, key) != getattr(ErnieConfig, key)]
    if model.has("pooler") and unlike:
        model = surgery.without_head(surgery.without_head(model, "pooler"), "pair head")
        notes.append(f"The pooler is left out, because upstream has none with {config.describe(unlike[0])}.")
    if config.causal:
        notes.append("Call upstream's model with use_causal_mask=True.")
    if config.pad_token_id:
        notes.append(
            f"Upstream takes id 0 for padding, not {config.pad_token_id}: give its model input_mask."
        )
    return Conversion(tool, model, upstream.as_upstream_reads(model.config), notes)


def for_peer(model: StoredModel, peer: Peer, task: TaskHead | None = None) -> PeerConversion:
    """Convert a model for transformers or PaddleNLP. The head `task` replaces the pretraining heads."""
    given, model = model, surgery.with_all_heads(model)
    family, tool = family_to_write(model, peer, task.use if task else None), PEER_NAMES[peer]
    dialect = family.dialects[peer]
    if task:
        model = _with_task_head(model, task, peer, POOLER.weight in dialect.task_names(task.use))
    model, notes = _simplify(surgery.with_in_order_label(model, 0), family.holds, family.needs_segments(peer))
    model, changes = family.adapt(model, peer)
    notes += changes
    if added := model.config.num_attention_heads - given.config.num_attention_heads:
        notes.append(f"Each layer gets {added} attention heads of zeros, which cost time but change nothing.")
    use = task.use if task else _pretrained_use(model, dialect.classes)
    if model.has("MLM head") and use == "body":
        model = surgery.without_head(model, "MLM head")
        notes.append(f"The MLM head is left out, because {tool} has no class for it on this model.")
    if model.has("pair head") and use != "pretraining":
        model = surgery.without_head(model, "pair head")
        notes.append(f"The pair head is left out, because {tool} has no class for it on this model.")
    if POOLER.weight in model.weights and POOLER.weight not in dialect.names_for(model.config, use):
        model = surgery.without_head(model, "pooler")
        if not task:
            notes.append(f"The pooler is left out, because {tool} has one only in this model's classifier.")
    if model.config.intermediate_dropout_prob is not None:
        notes.append(f"Training in {tool} will not apply intermediate_dropout_prob.")
    if use in dialect.caveats:
        notes.append(dialect.caveats[use])
    settings = family.write_config(model.config, peer, use) | (task.peer_settings() if task else {})
    as_read = make_config(family.read_config(settings, peer))
    return PeerConversion(tool, model, as_read, notes, use, settings, family.write_tensors(model, peer, use))


def _simplify(
    model: StoredModel, holds: tuple[str, ...], needs_segments: bool
) -> tuple[StoredModel, list[str]]:
    """Compute the same without shared layers and a task table, unless the tool `holds` them."""
    config, notes = model.config, []
    if needs_segments and not config.type_vocab_size:
        model = surgery.with_segment_table(model)
        notes.append("The model gets a segment table of zeros.")
    if config.share_layers and "share_layers" not in holds:
        model = surgery.with_unshared_layers(model)
        notes.append("The shared block is stored once for each layer, so further training unties them.")
    if config.task_type_vocab_size and "task_type_vocab_size" not in holds:
        model = surgery.without_task_table(model)
        notes.append(f"The vector of task {config.task_id} is added into the segment table.")
    return model, notes


def _pretrained_use(model: StoredModel, classes: dict[str, str]) -> str:
    if not model.has("MLM head") or "words" not in classes:
        return "body"
    if model.config.causal:
        return "causal"
    return "pretraining" if model.has("pair head") and "pretraining" in classes else "words"


def _with_task_head(model: StoredModel, task: TaskHead, peer: Peer, begins_with_pooler: bool) -> StoredModel:
    kept, needs_pooler = set(encoder_shapes(model.config)), begins_with_pooler or not task.reads_tokens
    if needs_pooler and not model.has("pooler"):
        raise InputError(
            f"{PEER_NAMES[peer]} has no such head without a pooler. --format inference takes any."
        )
    if needs_pooler or peer == "paddlenlp":  # only transformers' token heads go without a pooler
        kept.update(HEADS["pooler"])
    weights = {name: array for name, array in model.weights.items() if name in kept}
    return replace(model, weights=weights | {CLASSIFIER.weight: task.weight, CLASSIFIER.bias: task.bias})
