"""The model card of a Hugging Face export. It may be published, so it names no local folder."""

import json
import re
from pathlib import Path
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.model.formats.conversion import Conversion
from ernie_pt.model.formats.settings import Settings, read_settings
from ernie_pt.text.lines import read_lines

_RUN_VERSION = 1
_USES = {
    "body": ("feature-extraction", "AutoModel"),
    "causal": ("text-generation", "AutoModelForCausalLM"),
    "words": ("fill-mask", "AutoModelForMaskedLM"),
    "pretraining": ("fill-mask", "AutoModelForMaskedLM"),
}
_OUTSIDE = re.compile(r"^[/\\~]|^\w:[/\\]|\.\.[/\\]|://")


def model_card(conversion: Conversion, notes: list[str], run_folder: Path | None) -> str:
    config, (task, loader) = conversion.model.config, _USES[conversion.use]
    count = sum(array.size for array in conversion.model.weights.values())
    sections = [
        f"---\nlibrary_name: transformers\npipeline_tag: {task}\ntags:\n- ernie-pt\n---",
        f"# A {config.num_hidden_layers}-layer model of width {config.hidden_size}",
        f"Exported by ernie-pt. It has {count:,} parameters and {config.vocab_size:,} word vectors, "
        f"and reads up to {config.max_position_embeddings:,} tokens.",
        f"```python\nfrom transformers import {loader}, AutoTokenizer\n\n"
        'tokenizer = AutoTokenizer.from_pretrained("FOLDER")\n'
        f'model = {loader}.from_pretrained("FOLDER")\n```',
    ]
    if run_folder and (scores := _last_scores(run_folder / "metrics.jsonl")):
        sections += ["## Held-out scores", "From the run's last evaluation.", _as_data(scores)]
    if run_folder and (run := _run(run_folder / "run.json")):
        sections += ["## Training", "Paths are cut to their last part.", _as_data(_without_folders(run))]
    if notes:
        sections += ["## Differences from the original", _as_data(notes)]
    return "\n\n".join(sections) + "\n"


def _run(path: Path) -> Settings:
    if not path.is_file():
        return {}
    run = read_settings(path)
    version = run.get("format_version")
    if type(version) is int and version > _RUN_VERSION:
        raise InputError(
            f"{path} has format_version {version}, and this release reads up to {_RUN_VERSION}. "
            "Upgrade ernie-pt."
        )
    return {key: run[key] for key in ("job", "options") if key in run}


def _last_scores(path: Path) -> Settings:
    scores: Settings = {}
    for _, line in read_lines(path) if path.is_file() else ():
        if '"eval_' not in line:
            continue
        try:
            values = {**json.loads(line)}
        except (ValueError, TypeError):  # a killed run may leave half a line
            continue
        scores = {key: value for key, value in values.items() if key == "step" or key.startswith("eval_")}
    return scores


def _without_folders(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_folders(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_folders(item) for item in value]
    if isinstance(value, str) and _OUTSIDE.search(value):
        return re.split(r"[/\\]", value.rstrip("/\\"))[-1]
    return value


def _as_data(value: Any) -> str:
    """In a JSON block no value can start a line, so none can end the block or become markup."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    text = "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)
    return f"```json\n{text}\n```"
