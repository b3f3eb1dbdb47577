"""The model card of a Hugging Face export. It may be published, so it names no local folder."""

import re
from pathlib import Path
from typing import Any

from ernie_pt.model.formats.convert import PeerConversion
from ernie_pt.model.stored import StoredModel
from ernie_pt.runs.folder import BEST_FOLDER
from ernie_pt.runs.metrics import Metrics, read_metrics
from ernie_pt.runs.record import read_run, run_folder_of
from ernie_pt.text.printing import as_json

_USES = {
    "body": ("feature-extraction", "AutoModel"),
    "causal": ("text-generation", "AutoModelForCausalLM"),
    "words": ("fill-mask", "AutoModelForMaskedLM"),
    "pretraining": ("fill-mask", "AutoModelForMaskedLM"),
    "rows": ("text-classification", "AutoModelForSequenceClassification"),
    "tagging": ("token-classification", "AutoModelForTokenClassification"),
    "span": ("question-answering", "AutoModelForQuestionAnswering"),
}
_OUTSIDE = re.compile(r"^[/\\~]|^\w:[/\\]|\.\.[/\\]|://")


def model_card(conversion: PeerConversion, notes: list[str], run_folder: Path | None) -> str:
    """Compose the README: how to load the model, its run's scores and options, and the export's notes."""
    task, loader = _USES[conversion.use]
    example = (
        f"from transformers import {loader}, AutoTokenizer\n\n"
        'tokenizer = AutoTokenizer.from_pretrained("FOLDER")\n'
        f'model = {loader}.from_pretrained("FOLDER")'
    )
    return _card(conversion.model, "transformers", task, example, notes, run_folder)


def sentence_card(model: StoredModel, notes: list[str], run_folder: Path | None) -> str:
    """Compose the README of an export for sentence-transformers."""
    example = (
        "from sentence_transformers import SentenceTransformer\n\n"
        'vectors = SentenceTransformer("FOLDER").encode(["A text."])'
    )
    return _card(model, "sentence-transformers", "sentence-similarity", example, notes, run_folder)


def _card(
    model: StoredModel, library: str, task: str, example: str, notes: list[str], run_folder: Path | None
) -> str:
    config, count = model.config, sum(array.size for array in model.weights.values())
    sections = [
        f"---\nlibrary_name: {library}\npipeline_tag: {task}\ntags:\n- ernie-pt\n---",
        f"# A {config.num_hidden_layers}-layer model of width {config.hidden_size}",
        f"Exported by ernie-pt. It has {count:,} parameters and {config.vocab_size:,} word vectors, "
        f"and reads up to {config.max_position_embeddings:,} tokens.",
        f"```python\n{example}\n```",
    ]
    if run_folder:
        sections += _run_sections(run_folder.resolve())
    if notes:
        sections += ["## Differences from the original", _as_data(notes)]
    return "\n\n".join(sections) + "\n"


def _run_sections(folder: Path) -> list[str]:
    run, scores = read_run(folder), _evaluations(run_folder_of(folder))
    which = "last evaluation"
    if folder.resolve().name == BEST_FOLDER:
        metric = "eval_" + str(run.get("options", {}).get("best_metric")).removeprefix("eval_")
        scored = [line for line in scores if isinstance(line.get(metric), int | float)]
        scores = sorted(scored, key=lambda line: line[metric], reverse="loss" not in metric)[:1]
        which = "best evaluation, whose weights these are"
    sections = ["## Held-out scores", f"From the run's {which}.", _as_data(scores[-1])] if scores else []
    if run:
        sections += ["## Training", "Paths are cut to their last part.", _as_data(_without_folders(run))]
    return sections


def _evaluations(run_folder: Path) -> list[Metrics]:
    """List the step and the held-out scores of each evaluation."""
    return [
        {key: value for key, value in record.items() if key == "step" or key.startswith("eval_")}
        for record in read_metrics(run_folder)
        if any(key.startswith("eval_") for key in record)
    ]


def _without_folders(value: Any) -> Any:
    """Cut every path or address in `value` that leads out of the working folder to its last part."""
    if isinstance(value, dict):
        return {key: _without_folders(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_folders(item) for item in value]
    if isinstance(value, str) and _OUTSIDE.search(value):
        return re.split(r"[/\\]", value.rstrip("/\\"))[-1]
    return value


def _as_data(value: Any) -> str:
    """Show `value` in a JSON block, where no text can start a line and so end the block or become markup."""
    return f"```json\n{as_json(value, indent=2)}\n```"
