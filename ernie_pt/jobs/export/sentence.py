"""Writes a model for sentence-transformers: an encoder for transformers, with its modules beside it."""

from dataclasses import replace
from pathlib import Path

from ernie_pt.jobs.export import peers
from ernie_pt.jobs.export.card import sentence_card
from ernie_pt.jobs.export.target import Request
from ernie_pt.model.formats.sentence_modules import write_modules
from ernie_pt.model.surgery import without_head


def write(folder: Path, request: Request) -> list[str]:
    """Write a folder that gives the vectors that `encode` does."""
    body = without_head(without_head(request.model, "MLM head"), "pair head")
    notes = peers.write_transformers(folder, replace(request, model=body))
    write_modules(folder, request.modules, body.config.hidden_size)
    (folder / "README.md").write_text(sentence_card(body, notes, request.run_folder), encoding="utf-8")
    return notes
