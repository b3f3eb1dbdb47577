"""The report of `inspect`, for a person to read."""

import itertools
from typing import Any

from ernie_pt.objectives.pretraining import OBJECTIVES
from ernie_pt.tasks.showing import counted, example_line, how_read
from ernie_pt.text.printing import visible

_BAR_WIDTH = 30
_LABELS_LISTED = 20
_LABEL_MEANINGS = {
    "sop": ("swapped", "in order"),
    "nsp": ("from two documents", "in order"),
    "given": ("given", "given"),
}
_YELLOW, _GREEN, _PLAIN = "\x1b[1;33m", "\x1b[32m", "\x1b[0m"


def format_report(report: dict[str, Any], colour: bool) -> str:
    if "step" in report:
        return _step(report, colour)
    if "tasks" in report:
        return "\n\n".join(part for name, task in report["tasks"].items() for part in _task(name, task))
    parts = [_split(name, split) for name, split in report["splits"].items()]
    if rows := report["rows"]:
        parts.append(
            f"About {rows['per_pass']:,} rows a pass, with {rows['mean_length']:.0f} of {rows['max_seqlen']} "
            f"positions filled. {rows['target_share']:.1%} of tokens are targets, and "
            f"{rows['labelled_share']:.1%} of rows have a pair label."
        )
    for number, example in enumerate(report["examples"], 1):
        label = example["pair_label"]
        note = "" if label is None else f", pair label {label} ({_LABEL_MEANINGS[rows['pair_task']][label]})"
        text = _row(example, rows["objective"], colour)
        parts.append(f"Example {number}{note}\n{text}")
    return "\n\n".join(parts)


def _step(report: dict[str, Any], colour: bool) -> str:
    parts = [f"Step {report['step']} ({report['stage']}): {len(report['examples']):,} examples"]
    for number, example in enumerate(report["examples"], 1):
        if "task" in example:
            note = f"task {example['task']}, targets {' '.join(f'{each:g}' for each in example['targets'])}"
            text = "\n".join(map(_join, example["rows"]))
        else:
            note = "no pair" if example["pair_label"] is None else f"pair label {example['pair_label']}"
            text = _row(example, report["objective"], colour)
        parts.append(_join([f"Example {number}, from {example['origin']}: {note}"]) + f"\n{text}")
    return "\n\n".join(parts)


def _task(name: str, task: dict[str, Any]) -> list[str]:
    cut = f", with plain text cut into {task['cut']}" if task["cut"] else ""
    parts = [f"{name}: {task['task_type']}{cut}"]
    for file in task["files"]:
        lengths = file["lengths"]
        lines = [
            f"{file['split']}: {file['name']}, {counted(file['count'])}",
            f"  read as {how_read(file['layout'], file['columns'])}",
            f"  {lengths['unit']}: median {lengths['median']:,}, 95% up to {lengths['p95']:,}, "
            f"longest {lengths['longest']:,}",
        ]
        if lengths["over_max_seqlen"]:
            lines[-1] += f"; {counted(lengths['over_max_seqlen'])} over --max_seqlen"
        total, commonest = sum(file["labels"].values()), list(file["labels"].items())[:_LABELS_LISTED]
        lines += [f"  {count:>12,}{count / total:>8.1%}  {label}" for label, count in commonest]
        if len(file["labels"]) > _LABELS_LISTED:
            lines.append(f"  and {len(file['labels']) - _LABELS_LISTED:,} rarer labels")
        lines += [f"  {example_line(**example)}" for example in file["examples"]]
        parts.append("\n".join(map(visible, lines)))
    return parts


def _split(name: str, split: dict[str, Any]) -> str:
    lines = [f"{name}: {split['shards']:,} shard(s), {split['bytes'] / 1e6:,.1f} MB, all verified"]
    lines += [f"  {key:<16}{split[key]:>14,}" for key in ("documents", "sentences", "units", "tokens")]
    lines.append(f"  {'can make pairs':<16}{split['pairable_share']:>14.1%} of documents")
    if split["labelled_documents"]:
        lines.append(f"  {'given labels':<16}{split['labelled_documents']:>14,} documents")
    if split["unknown_rate"] is not None:
        lines.append(f"  {'unknown':<16}{split['unknown_rate']:>14.3%} of tokens")
    if name == "train":
        for key, bins in split["histograms"].items():
            lines += ["", f"  tokens in a {key.removesuffix('_tokens')}", *_histogram(bins)]
    return "\n".join(lines)


def _histogram(bins: list[dict[str, int]]) -> list[str]:
    counts = [each["count"] for each in bins]
    lines = []
    for each, count in zip(bins, counts, strict=True):
        span = f"{each['to']:,}" if each["from"] == each["to"] else f"{each['from']:,}-{each['to']:,}"
        bar = "#" * round(_BAR_WIDTH * count / max(counts))
        lines.append(f"  {span:>16}{count:>14,}{count / sum(counts):>8.1%} {bar}".rstrip())
    return lines


def _row(example: dict[str, Any], objective: str, colour: bool) -> str:
    return _join(example["tokens"]) if OBJECTIVES[objective].causal else _masked(example, colour)


def _masked(example: dict[str, Any], colour: bool) -> str:
    """Show what the model sees, and after each run of targets the tokens to predict, in braces."""
    answers = dict(zip(example["target_positions"], example["targets"], strict=True))
    seen, wanted, plain = (_YELLOW, _GREEN, _PLAIN) if colour else ("", "", "")
    words = []
    for is_target, group in itertools.groupby(range(len(example["tokens"])), answers.__contains__):
        positions = list(group)
        shown = _join([example["tokens"][position] for position in positions])
        if is_target:
            answer = _join([answers[position] for position in positions])
            shown = f"{seen}{shown}{plain}{wanted}{{{answer}}}{plain}"
        words.append(shown)
    return " ".join(words)


def _join(tokens: list[str]) -> str:
    """Join tokens for printing. A vocabulary may hold control characters, so those are escaped."""
    return visible(" ".join(tokens))
