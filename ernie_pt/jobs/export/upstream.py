"""Writes a model for upstream ERNIE's code."""

from pathlib import Path

from ernie_pt.jobs.export.difference import difference_notes
from ernie_pt.jobs.export.target import Request
from ernie_pt.model.formats import write_ernie
from ernie_pt.model.formats.convert import for_upstream
from ernie_pt.tokenizer.formats.export import save_for_upstream


def write(folder: Path, request: Request) -> list[str]:
    """Write our own layout, with a model that upstream's code can run."""
    conversion, tokenizer = for_upstream(request.model), request.tokenizer
    write_ernie(folder, conversion.model.config, conversion.model.weights)
    return conversion.notes + save_for_upstream(tokenizer, folder) + difference_notes(conversion, tokenizer)
