"""The table of families, and the rules that pick one for a folder and for an export."""

import logging

from ernie_pt.errors import InputError
from ernie_pt.model.families import (
    albert,
    bert,
    deberta_v2,
    distilbert,
    electra,
    ernie,
    mobilebert,
    modernbert,
    mpnet,
    roberta,
    roberta_prelayernorm,
)
from ernie_pt.model.families.base import Family
from ernie_pt.model.families.dialect import PEER_NAMES, Peer
from ernie_pt.model.settings import Settings, make_config
from ernie_pt.model.stored import StoredModel

logger = logging.getLogger(__name__)

FAMILIES: dict[str, Family] = {
    "bert": bert.FAMILY,
    "ernie": ernie.FAMILY,
    "albert": albert.FAMILY,
    "roberta-prelayernorm": roberta_prelayernorm.FAMILY,
    "roberta": roberta.FAMILY,
    "xlm-roberta": roberta.XLM_FAMILY,
    "distilbert": distilbert.FAMILY,
    "electra": electra.FAMILY,
    "mpnet": mpnet.FAMILY,
    "modernbert": modernbert.FAMILY,
    "mobilebert": mobilebert.FAMILY,
    "deberta-v2": deberta_v2.FAMILY,
}
"""By name. Add a family at the end: of two that suit a model equally, an export takes the earlier."""

_USUAL: dict[Peer, str] = {"hf": "bert", "paddlenlp": "ernie"}


def stated_family(settings: Settings) -> str | None:
    """Return the known family that a config file of any layout gives as its `model_type`, if any."""
    name = settings.get("model_type")
    return name if isinstance(name, str) and name in FAMILIES else None


def require_known_family(name: str | None) -> None:
    """Refuse a value of `ErnieConfig.family` that is not in the table."""
    if name is not None and name not in FAMILIES:
        raise InputError(
            f"family is {name!r:.80}, but ernie-pt knows only {', '.join(FAMILIES)}. "
            "Correct it, or upgrade ernie-pt."
        )


def family_to_read(settings: Settings, peer: Peer) -> Family:
    """Find the family that reads this `config.json` of `peer`."""
    # Old PaddleNLP files name only a class, and Google's own BERT files name nothing.
    old_class = str(settings.get("init_class", "")).removesuffix("Model").lower()
    name, families = settings.get("model_type") or old_class or "bert", _families_of(peer)
    if not isinstance(name, str) or name not in families:
        raise InputError(f"model_type is {name!r:.80}, but ernie-pt reads only {', '.join(families)}.")
    return families[name]


def family_to_write(model: StoredModel, peer: Peer, task_use: str | None = None) -> Family:
    """Choose the family that the model leaves for `peer` as, or refuse with the reason.

    Of the families that have no obstacle, take one that keeps the task table, then one that keeps the
    epsilon, then the model's own, then the peer's usual one. So a model stays in its family unless it has
    outgrown it, and a model that names none gets the plainest family that holds it.
    `task_use` is the kind of task head that goes with the model.
    """
    config, families = model.config, _families_of(peer)
    require_known_family(config.family)
    obstacles = {name: family.obstacles(model, peer) for name, family in families.items()}
    for name, family in families.items():
        if task_use and task_use not in family.dialects[peer].classes:
            obstacles[name].append(f"a {task_use} head")
    if all(obstacles.values()):
        raise InputError(no_such_model(PEER_NAMES[peer], _summarise(list(obstacles.values()))))

    def drawbacks(family: Family) -> tuple[bool, ...]:
        as_read = make_config(family.read_config(family.write_config(config, peer, "body"), peer))
        return (
            as_read.task_type_vocab_size != config.task_type_vocab_size,
            as_read.layer_norm_eps != config.layer_norm_eps,
            family.name != config.family,
            family.name != _USUAL[peer],
        )

    chosen = min((family for name, family in families.items() if not obstacles[name]), key=drawbacks)
    if config.family not in (None, chosen.name):
        logger.info(
            "%s cannot hold this model as %s, so it goes as %s.", PEER_NAMES[peer], config.family, chosen.name
        )
    return chosen


def no_such_model(tool: str, obstacle: str) -> str:
    """Word the refusal of an export."""
    return f"{tool} has no model with {obstacle}. --format inference takes any model."


def _families_of(peer: Peer) -> dict[str, Family]:
    return {name: family for name, family in FAMILIES.items() if peer in family.dialects}


def _summarise(obstacles: list[list[str]]) -> str:
    """Name what no family has, or else one obstacle and what stops the first family that is without it."""
    for obstacle in obstacles[0]:
        if all(obstacle in others for others in obstacles):
            return obstacle
    first = obstacles[0][0]
    return f"both {first} and {next(others[-1] for others in obstacles if first not in others)}"
