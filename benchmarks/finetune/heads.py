"""The SAN head beside a linear one on SICK, and a multi-label task made from CLUENER's entity types.

    python -m benchmarks.finetune.heads san DATA --out FOLDER [--model MODEL] [--seeds 0 1 2]
    python -m benchmarks.finetune.heads multilabel DATA --out FOLDER --model CHINESE_MODEL

DATA has the folders SICK and CLUENER, each with train.jsonl.gz and dev.jsonl.gz.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import tyro
from sklearn.metrics import f1_score

from benchmarks.finetune.runs import MODEL, compare_models, read_rows
from benchmarks.recipes.suites import LENGTH, SETTINGS
from ernie_pt import EvaluateOptions, FinetuneOptions, PredictOptions, evaluate, finetune, predict


@dataclass
class Options:
    study: tyro.conf.Positional[Literal["san", "multilabel"]]
    data: tyro.conf.Positional[Path]
    out: Path
    model: str = MODEL
    seeds: tuple[int, ...] = (0, 1, 2)
    """For the SAN head."""
    threads: int | None = None


def san(options: Options) -> None:
    files = {split: str(options.data.resolve() / "SICK" / f"{split}.jsonl.gz") for split in ("train", "dev")}
    linear = {"task_type": "classification", "text": ["text_a", "text_b"], **files}
    entries = {"linear": linear, "san": linear | {"enable_san": True}}
    given = {"seeds": options.seeds, "threads": options.threads}
    compare_models([options.model], entries, options.out, max_seqlen=LENGTH, **SETTINGS, **given)


def entity_types(path: Path) -> list[dict[str, Any]]:
    """Label each tagged sentence with the types of its entities."""
    return [
        {"text": "".join(row["tokens"]), "label": sorted({tag[2:] for tag in row["tags"]} - {""})}
        for row in read_rows(path)
    ]


def multilabel(options: Options) -> None:
    """Tune the thresholds on a split of the training file, and score the dev file."""
    train, test = (entity_types(options.data / "CLUENER" / f"{each}.jsonl.gz") for each in ("train", "dev"))
    tasks = {"types": {"task_type": "multilabel", "train": train, "dev_ratio": 0.1}}
    run = options.out / "multilabel"
    given: dict[str, Any] = {
        "from_pretrained": options.model,
        "threads": options.threads,
        "precision": "auto",
    }
    finetune(FinetuneOptions(tasks=tasks, save_dir=run, lr=3e-4, max_seqlen=LENGTH, **given))
    ours = evaluate(EvaluateOptions(model=str(run), file=test))
    found = predict(PredictOptions(model=str(run), file=test))
    names = list(found[0]["scores"])
    truth = [[name in row["label"] for name in names] for row in test]
    tuned = [[name in each["labels"] for name in names] for each in found]
    untuned = [[each["scores"][name] > 0.5 for name in names] for each in found]
    for average in ("micro", "macro"):
        theirs, at_half = (100 * f1_score(truth, each, average=average) for each in (tuned, untuned))
        own = ours[f"eval_types_f1{average[:3]}"]
        print(f"{average} F1: {own:.6f}; scikit-learn: {theirs:.6f}; at a threshold of 0.5: {at_half:.2f}")


if __name__ == "__main__":
    chosen = tyro.cli(Options, description=__doc__, use_underscores=True)
    {"san": san, "multilabel": multilabel}[chosen.study](chosen)
