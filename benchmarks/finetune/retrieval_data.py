"""The pairs that the retrieval benchmark trains on, and the XQuAD search that it scores."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.finetune.runs import read_rows
from ernie_pt import EncodeOptions, encode

Pair = tuple[str, str]


def true_pairs(data: Path, language: str) -> list[Pair]:
    """List questions with a sentence that answers each, less every question that is in XQuAD."""
    scored = {_letters(row["text"]) for row in _xquad(data, language, "queries")}
    pairs = list({"en": _english, "zh": _chinese}[language](data))
    kept = [pair for pair in pairs if _letters(pair[0]) not in scored]
    passages = "\n".join(_letters(row["text"]) for row in _xquad(data, language, "passages"))
    shared = sum(_letters(sentence) in passages for _, sentence in kept)
    print(f"{len(kept):,} pairs, without {len(pairs) - len(kept):,} whose question is in XQuAD.")
    print(f"The sentences of {shared:,} are in XQuAD's passages, for other questions.\n")
    return kept


def search_scores(data: Path, language: str, model: Path, length: int) -> dict[str, float]:
    """Search XQuAD by mean-pooled vectors. The scoring shares no code with that of fine-tuning."""
    queries, passages = (_xquad(data, language, part) for part in ("queries", "passages"))
    texts = [row["text"] for row in queries + passages]
    options = EncodeOptions(model=str(model), texts=texts, pooling="mean", normalize=True, max_seqlen=length)
    first, second = np.split(encode(options).vectors, [len(queries)])
    cosines, ids = first @ second.T, [row["id"] for row in passages]
    right = cosines[np.arange(len(queries)), [ids.index(row["positive"]) for row in queries]]
    ranks = (cosines >= right[:, None]).sum(axis=1)
    scores = {"recall@1": ranks == 1, "recall@10": ranks <= 10, "ndcg@10": (ranks <= 10) / np.log2(ranks + 1)}
    return {name: 100 * float(values.mean()) for name, values in scores.items()}


def _english(data: Path) -> Iterator[Pair]:
    for row in read_rows(data / "WikiQA" / "train.jsonl.gz"):
        if row["label"] == 1:
            yield row["query"], row["candidate"]
    for row in read_rows(data / "QNLI" / "train.jsonl.gz"):
        if row["label"] == "entailment":
            yield row["text_a"], row["text_b"]


def _chinese(data: Path) -> Iterator[Pair]:
    for row in read_rows(data / "CMRC2018" / "train.jsonl.gz"):
        start = row["answers"]["answer_start"][0]
        for sentence in re.finditer("[^。]+。?", row["context"]):
            if sentence.start() <= start < sentence.end():
                yield row["question"], sentence.group()


def _xquad(data: Path, language: str, part: str) -> list[dict[str, Any]]:
    return read_rows(data / "retrieval" / f"xquad-{language}-{part}.jsonl.gz")


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text.lower())
