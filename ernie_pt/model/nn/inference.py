"""Builds the network of a stored model, ready to run."""

from collections.abc import Mapping

from ernie_pt.model.formats import StoredModel
from ernie_pt.model.formats.task_heads import TaskHead
from ernie_pt.model.nn.ernie import ErnieModel
from ernie_pt.model.nn.multitask import MultiTaskModel
from ernie_pt.model.nn.pretraining import ErnieModelForPretraining


def language_network(stored: StoredModel) -> ErnieModelForPretraining:
    """Build the encoder with its pretraining heads, in eval mode. A head that was not stored is random."""
    network = ErnieModelForPretraining(stored.config, weights=stored.weights, seed=0)
    network.eval()
    return network


def task_network(stored: StoredModel, heads: Mapping[str, TaskHead]) -> MultiTaskModel:
    """Build the encoder with these task heads, in eval mode."""
    network = MultiTaskModel(ErnieModel(stored.config, weights=stored.weights, seed=0), heads)
    network.eval()
    return network
