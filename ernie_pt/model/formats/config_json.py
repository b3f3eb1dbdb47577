"""Reads the `config.json` of transformers and PaddleNLP, through the family that it names."""

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.families.base import Family
from ernie_pt.model.families.dialect import Peer
from ernie_pt.model.families.table import family_to_read, stated_family
from ernie_pt.model.settings import Settings, make_config


def parse_config(settings: Settings, peer: Peer) -> tuple[ErnieConfig, Family]:
    """Describe the model that `peer` would build from these settings, and find the family that reads it."""
    stated, inner = stated_family(settings), settings.get("init_args")
    if isinstance(inner, list) and inner and isinstance(inner[0], dict):  # PaddleNLP's model_config.json
        settings = inner[0]
    family = family_to_read(settings, peer)
    return make_config(family.read_config(settings, peer) | {"family": stated}), family
