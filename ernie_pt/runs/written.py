"""The files that a run writes in its folder, as opposed to those that its user keeps there.

They are known by name, so that the folders of every release are understood.
"""

import re
from contextlib import suppress
from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.runs.metrics import METRICS_FILE
from propeller_data.json_file import read_json_object

_TOKENIZER = ("tokenizer_rules.json", "vocab.txt", "spiece.model")
_BUILT_TOKENIZER = "ernie-pt.sha256"  # `vocab` and `build` leave it beside theirs
_MODEL = ("ernie_config.json", "saved_weights.pdparams")
_TASKS = "tasks.json"
_MODULES = (
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "1_Pooling/config.json",
)
INT8_FOLDER = "int8"
_MODELS = {
    "pretrain": (*_MODEL, "ckpt.bin"),
    "distill": (*_MODEL, "ckpt.bin"),
    "finetune": (_TASKS, "task_heads.safetensors", *_MODEL),
    "compress": (_TASKS, "task_heads.safetensors", *_MODEL, *_MODULES),
    "fit": ("model.pdparams",),
}
"""By job."""
_WITH_BUDGET = ("pretrain", "distill", "compress")


def model_files(folder: Path, job: str) -> list[Path]:
    """List the config and the weights that a job has published in a folder."""
    exports = (
        [folder / INT8_FOLDER]
        if job == "compress" and (folder / INT8_FOLDER / "model.onnx").is_file()
        else []
    )
    return [*exports, *(folder / name for name in _MODELS.get(job, _MODEL) if (folder / name).is_file())]


def tokenizer_files(folder: Path) -> list[Path]:
    """List the tokenizer of a published model, unless it was built in that folder."""
    if not any((folder / name).exists() for name in _MODEL) or (folder / _BUILT_TOKENIZER).exists():
        return []
    return [folder / name for name in _TOKENIZER if (folder / name).is_file()]


def predictions(folder: Path) -> list[Path]:
    """List the predictions and the scores of the tasks of a published model."""
    with suppress(InputError, OSError):
        if isinstance(tasks := read_json_object(folder / _TASKS).get("tasks"), dict):
            names = "|".join(map(re.escape, tasks))
            return _matching(
                folder / "predictions", rf"(scores|classes)\.json|({names})(_.+)?_(dev|test)\.jsonl"
            )
    return []


def logs(folder: Path, job: str) -> list[Path]:
    """List the run's logs and plan. The wandb client's own folders may hold what it has yet to send."""
    own = [METRICS_FILE, "wandb/bookmark.json", *(["budget.json"] if job in _WITH_BUDGET else [])]
    events = _matching(folder / "tensorboard", r"bookmark\.json|events\.out\.tfevents\.\d+\.\d{5}")
    return [*events, *(folder / name for name in own if (folder / name).is_file())]


def built_data(folder: Path) -> list[Path]:
    """List the shards that runs have built from text, and the texts that they were given from Python."""
    found = _matching(folder, r"shards-[0-9a-f]{8}|text-[0-9a-f]{16}\.jsonl")
    return [path for path in found if not path.is_symlink()]


def _matching(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.glob("*") if re.fullmatch(pattern, path.name))
