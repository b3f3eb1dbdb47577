"""Pretrain on the prose in Python's library, fill masks, fine-tune, and then compress and serve the model."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path

from ernie_pt.cli.demo_task import write_order_task
from ernie_pt.cli.fill_mask import show
from ernie_pt.errors import InputError, require_range
from ernie_pt.jobs.common.options import FillMaskOptions
from ernie_pt.jobs.compare.options import CompareOptions
from ernie_pt.jobs.compress.options import CompressOptions
from ernie_pt.jobs.language.options import PretrainOptions
from ernie_pt.prepare.build import BuildOptions, build_shards
from ernie_pt.prepare.vocab import VocabOptions, train_vocab
from ernie_pt.text.docstrings import standard_library_prose
from propeller_data.atomic import write_text
from propeller_data.shards.manifest import MANIFEST_NAME

logger = logging.getLogger(__name__)

_SENTENCES = [
    "Return true [MASK] the file exists.",
    "This method should [MASK] called only once.",
    "Return the number [MASK] items in the list.",
    "If the name is not found, an exception is [MASK].",
]
_SERVED = ["Return the number of items in the list.", "Return in of the items number the list."]


@dataclass(kw_only=True)
class Options:
    out: Path = Path("demo")
    """The folder for the text, the shards and the models."""
    max_steps: int = 600
    """Updates of pretraining. Fewer also shorten what follows."""
    threads: int | None = None
    """CPU threads. Default: all the cores."""

    def __post_init__(self) -> None:
        require_range(self, "max_steps", low=1)


def run(options: Options) -> None:
    from ernie_pt.jobs.pretrain.job import pretrain
    from ernie_pt.jobs.use.fill_mask import fill_mask

    text, shards, model = (options.out / name for name in ("docstrings.jsonl", "shards", "model"))
    if not (text.exists() and (shards / MANIFEST_NAME).exists()):
        _write_corpus(text)
        train_vocab(VocabOptions(inputs=[str(text)], out=options.out / "vocab", size=2000))
        build_shards(
            BuildOptions(inputs=[str(text)], vocab=str(options.out / "vocab"), out=shards, valid_ratio=0.05)
        )
    settings = PretrainOptions(
        data_dir=[str(shards)],
        save_dir=model,
        model="tiny",
        max_seqlen=64,
        bsz=32,
        lr=3e-3,
        dropout=0.0,
        max_steps=options.max_steps,
        log_steps=100,
    )
    scores = pretrain(settings).metrics
    print(
        f"\nHeld-out loss at [MASK]: {scores['eval_mask_loss']:.2f}; "
        f"from word frequencies alone: {scores['eval_frequency_loss']:.2f}\n"
    )
    show(fill_mask(FillMaskOptions(model=str(model), texts=_SENTENCES, top_k=3)))
    tasks = write_order_task(text, options.out / "task")
    _compress(_fine_tune(model, tasks, options), tasks, options)


def _fine_tune(model: Path, tasks: Path, options: Options) -> Path:
    from ernie_pt.jobs.compare.job import compare

    print("\nFine-tuning it, and random weights, to tell sentences in order from shuffled ones.", flush=True)
    settings = CompareOptions(
        models=[str(model)],
        tasks=tasks,
        out=options.out / "compared",
        random_weights=True,
        keep_models=True,
        seeds=[0],
        epochs=_epochs(options),
        lr=[1e-3],
        max_seqlen=64,
    )
    comparison = compare(settings)
    pretrained, random = (row.tasks["order"] for row in comparison.models)
    print(
        f"\nAccuracy on the task's dev file, from one seed: {pretrained.mean:.1f}% after pretraining; "
        f"{random.mean:.1f}% from random weights; {comparison.tasks['order'].majority:.1f}% by guessing"
    )
    return Path(pretrained.runs[0].folder or "")


def _compress(teacher: Path, tasks: Path, options: Options) -> None:
    from ernie_pt.jobs.compress.job import compress
    from ernie_pt.jobs.use.loaded import load

    print("\nCompressing the fine-tuned model, and serving the result.", flush=True)
    result = compress(
        CompressOptions(
            model=str(teacher),
            tasks=tasks,
            speedup=2,
            epochs=_epochs(options),
            save_dir=options.out / "compressed",
            overwrite=True,  # another --max_steps gives another teacher, with which no run could resume
        )
    )
    print(f"\n{result.table()}\n")
    served = result.models.get("int8", result.models["student"]).name
    for text, prediction in zip(_SERVED, load(served).predict(_SERVED), strict=True):
        print(f"{prediction['label']:>8}: {text}")
    print(f"\nTo try it on your own lines: ernie-pt predict {served} lines.txt")


def _epochs(options: Options) -> float:
    return 2 * min(options.max_steps / Options.max_steps, 1)


def _write_corpus(path: Path) -> None:
    logger.info("Collecting the documentation strings of Python's standard library in %s.", path)
    lines = [json.dumps({"id": name, "text": prose}) + "\n" for name, prose in standard_library_prose()]
    if not lines:
        raise InputError("This Python has no source files in its standard library, so the demo has no text.")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, "".join(lines))
