"""The score and the speed of a compressed model in int8, beside its teacher in the teacher's own library.

    python -m benchmarks.serve.compressed sst2|ner|tnews|stsb DATA --text FILE... --out FOLDER --speedup N

DATA has the task folders of benchmarks/recipes/suites.py. Finished runs in FOLDER are reused. A speed is
of texts in and results out, and the contenders take turns on the same threads.
"""

import logging
import shutil
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import tyro

from benchmarks.finetune.runs import read_rows
from benchmarks.serve.loaded import peer_turn, take_turns, timed
from ernie_pt import (
    CompressOptions,
    EvaluateOptions,
    ExportOptions,
    FinetuneOptions,
    compress,
    evaluate,
    export,
    finetune,
    load,
)
from ernie_pt.host.cpu import default_threads
from ernie_pt.model.formats.onnx_folder import GRAPH_FILE
from ernie_pt.runs.record import read_run

Rows = list[dict[str, Any]]
_TIMED_TEXTS = 512


@dataclass
class Options:
    case: tyro.conf.Positional[Literal["sst2", "ner", "tnews", "stsb"]]
    data: tyro.conf.Positional[Path]
    text: list[str]
    """Unlabelled text in the task's language."""
    out: Path
    speedup: float
    minutes: float = 30
    baselines: bool = False
    """Also train the same cut on the labels alone, and quantise the teacher with ONNX Runtime's own tool."""
    turns: int = 3
    """Of the timing; 0 to train only."""
    peer_python: Path = Path(".peers/torch/bin/python")


@dataclass(frozen=True)
class Case:
    teacher: str
    use: Literal["predict", "tag", "encode"]
    task: dict[str, Any]
    """A task file's entry. `compress` is not given its dev rows."""
    dev: Rows
    metric: str
    timed: list[str]


def sst2(options: Options) -> Case:
    names = ["NEGATIVE", "POSITIVE"]
    train, dev = (
        [{"text": row["sentence"], "label": names[int(row["label"])]} for row in read_rows(path)]
        for path in (options.data / "SST-2/train.tsv", options.data / "SST-2/dev.tsv")
    )
    teacher, task = "distilbert/distilbert-base-uncased-finetuned-sst-2-english", {"train": train}
    return Case(
        teacher, "predict", task | {"task_type": "classification"}, dev, "acc", [row["text"] for row in dev]
    )


def ner(options: Options) -> Case:
    """Score against the teacher's own entities. The student sees no labels."""
    teacher, folder = "dslim/bert-base-NER", options.data / "UNER-en"
    dev = read_rows(folder / "dev.jsonl.gz")
    task = {
        "task_type": "tagging",
        "train": [" ".join(row["tokens"]) for row in read_rows(folder / "train.jsonl.gz")],
    }
    return Case(teacher, "tag", task, dev, "f1", [" ".join(row["tokens"]) for row in dev])


def tnews(options: Options) -> Case:
    """Tune BERT-base for one epoch first."""
    train, dev = (read_rows(options.data / f"TNEWS/{split}.jsonl.gz") for split in ("train", "dev"))
    task, tuned, teacher = (
        {"task_type": "classification", "train": train},
        options.out / "tuned",
        options.out / "teacher",
    )
    if not teacher.exists():
        recipe: dict[str, Any] = {"epochs": 1, "lr": 5e-5, "bsz": 32, "max_seqlen": 64, "precision": "auto"}
        start = "google-bert/bert-base-chinese"
        finetune(FinetuneOptions(tasks={"tnews": task}, from_pretrained=start, save_dir=tuned, **recipe))
        export(ExportOptions(model=str(tuned), format="hf", out=teacher))
    return Case(str(teacher), "predict", task, dev, "acc", [row["text"] for row in dev])


def stsb(options: Options) -> Case:
    """Give the student the training file's sentences, without their scores."""
    train, dev = (read_rows(options.data / f"STS-B/{split}.tsv") for split in ("train", "dev"))
    columns = ["sentence1", "sentence2"]
    pairs = [{name: row[name] for name in columns} for row in train]
    task = {"task_type": "embedding", "train": pairs, "text": columns}
    return Case(
        "sentence-transformers/all-MiniLM-L12-v2",
        "encode",
        task,
        dev,
        "spearman",
        [row["sentence1"] for row in dev[::2]],
    )


def score(model: str, case: Case) -> float:
    if case.use != "encode":
        scores = evaluate(EvaluateOptions(model=model, file=case.dev))
        return next(value for name, value in scores.items() if name.endswith(f"_{case.metric}"))
    from scipy.stats import spearmanr

    encode = partial(load(model).encode, normalize=True)
    first, second = (encode([row[name] for row in case.dev]) for name in case.task["text"])
    return 100 * spearmanr((first * second).sum(axis=1), [float(row["score"]) for row in case.dev]).statistic


def without_teacher(case: Case, options: Options) -> Path:
    """Fine-tune the same cut on the labels, for the steps and at the rate of the compression."""
    cut, tuned, served = (options.out / name for name in ("cut", "alone", "alone-int8"))
    if not served.exists():
        tasks, used = {str(options.case): case.task}, read_run(options.out / "student")["options"]
        same: dict[str, Any] = {"tasks": tasks, "max_steps": 1, "lr": 0.0, "int8": False}
        compress(CompressOptions(model=case.teacher, speedup=options.speedup, save_dir=cut, **same))
        same = {name: used[name] for name in ("lr", "bsz", "precision")}
        steps = read_run(options.out / "student")["steps"]
        finetune(
            FinetuneOptions(tasks=tasks, from_pretrained=str(cut), save_dir=tuned, max_steps=steps, **same)
        )
        export(ExportOptions(model=str(tuned), format="onnx", int8=True, out=served))
    return served


def int8_alone(case: Case, options: Options) -> Path:
    """Apply ONNX Runtime's dynamic quantisation to the teacher's float export."""
    from onnxruntime.quantization import quantize_dynamic

    exact, served = options.out / "teacher-float", options.out / "teacher-int8"
    if not served.exists():
        export(ExportOptions(model=case.teacher, format="onnx", out=exact))
        shutil.copytree(exact, served, ignore=shutil.ignore_patterns(GRAPH_FILE))
        quantize_dynamic(exact / GRAPH_FILE, served / GRAPH_FILE, per_channel=True)
    return served


def train(case: Case, options: Options) -> None:
    settings = CompressOptions(
        model=case.teacher,
        tasks={options.case: case.task},
        text=options.text,
        speedup=options.speedup,
        budget_minutes=options.minutes,
        save_dir=options.out / "student",
    )
    print(compress(settings).table())


def measure(case: Case, options: Options) -> None:
    logging.disable(logging.INFO)
    if case.use == "tag":
        tagged = load(case.teacher).predict([row["tokens"] for row in case.dev])
        case = replace(case, dev=[{"tokens": each["words"], "tags": each["tags"]} for each in tagged])
    folders = {"the student in int8": options.out / "student/int8"}
    if options.baselines:
        folders["the same cut without a teacher"] = without_teacher(case, options)
        folders["the teacher in ONNX Runtime's int8"] = int8_alone(case, options)
    scores = {"the peer": score(case.teacher, case)} | {
        name: score(str(each), case) for name, each in folders.items()
    }
    threads, texts = default_threads(), case.timed[:_TIMED_TEXTS]
    method = "encode" if case.use == "encode" else "predict"
    with peer_turn(options.peer_python, case.teacher, case.use, threads) as peer:
        turns = {
            name: partial(timed, getattr(load(each, threads=threads), method))
            for name, each in folders.items()
        }
        seconds = take_turns({"the peer": peer, **turns}, [texts], options.turns)
    print(f"| {threads} threads | {case.metric} | kept | texts a second | over the peer |\n{'|---' * 5}|")
    for name, own in seconds.items():
        kept, ratio = scores[name] / scores["the peer"], np.median(seconds["the peer"] / own)
        print(
            f"| {name} | {scores[name]:.1f} | {kept:.1%} | {len(texts) / np.median(own):,.0f} | {ratio:.1f} |"
        )


if __name__ == "__main__":
    given = tyro.cli(Options, description=__doc__, use_underscores=True)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("ernie_pt").setLevel(logging.INFO)
    chosen = {"sst2": sst2, "ner": ner, "tnews": tnews, "stsb": stsb}[given.case](given)
    if not (given.out / "student/int8").exists():
        train(chosen, given)
    if given.turns:
        measure(chosen, given)
