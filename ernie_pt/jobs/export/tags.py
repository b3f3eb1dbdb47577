"""Renames a tagger's tags for transformers, whose pipeline joins words only by B- and I-."""

from dataclasses import replace
from pathlib import Path

from ernie_pt.jobs.export import peers
from ernie_pt.jobs.export.target import Request
from ernie_pt.tasks.published import OWN_TAGS
from ernie_pt.tasks.types.entities import as_bio


def write_transformers(folder: Path, request: Request) -> list[str]:
    """Write a model for transformers. A tagger keeps its outputs, under the names of BIO."""
    task = request.task
    if not task or task.use != "tagging" or (names := as_bio(task.labels)) == task.labels:
        return peers.write_transformers(folder, request)
    renamed = replace(task, output_names=names, kept_settings={OWN_TAGS: task.labels})
    return [
        *peers.write_transformers(folder, replace(request, task=renamed)),
        "The tags are renamed to B- and I-, so that transformers' pipeline finds whole entities. "
        f"config.json has the model's own under {OWN_TAGS}.",
    ]
