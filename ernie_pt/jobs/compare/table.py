"""A comparison as text for a terminal."""

from ernie_pt.jobs.compare.noise import CONFIDENCE
from ernie_pt.jobs.compare.result import Comparison, Difference, ModelScores, Scores
from ernie_pt.tasks.output import terminal_width
from ernie_pt.text.printing import on_one_line


def format_comparison(comparison: Comparison) -> str:
    """Format the scores, the differences from the first model, the chosen rates and the collapsed runs."""
    parts = (_scores(comparison), _differences(comparison), _rates(comparison), _collapses(comparison))
    return "\n\n".join(filter(None, parts))


def _scores(comparison: Comparison) -> str:
    seeds = " ".join(map(str, comparison.seeds))
    many = len(comparison.seeds) > 1
    title = (
        f"Dev scores: mean ± standard deviation over seeds {seeds}."
        if many
        else f"Dev scores of seed {seeds}."
    )
    majorities = [*(task.majority for task in comparison.tasks.values()), comparison.majority]
    rows = [
        ["", *comparison.tasks, "mean"],
        ["", *(task.metric for task in comparison.tasks.values()), ""],
        *([model.name, *map(_mean, _columns(model))] for model in comparison.models),
        ["majority", *("" if score is None else f"{score:.1f}" for score in majorities)],
    ]
    return f"{title}\n{_aligned(rows)}"


def _differences(comparison: Comparison) -> str:
    first, *others = comparison.models
    if not others:
        return ""
    rows = [["", *comparison.tasks, "mean"]]
    for model in others:
        found = [each.difference for each in _columns(model) if each.difference]
        rows.append([model.name, *map(_points, found)])
        if len(comparison.seeds) > 1:
            rows.append(["", *(each.verdict for each in found)])
    title = f"Differences from {on_one_line(first.name)}"
    if len(comparison.seeds) > 1:
        return f"{title}, ± the noise of the seeds (Welch's {CONFIDENCE:.0%} interval).\n{_aligned(rows)}"
    return f"{title}. One seed cannot tell them from noise: give several --seeds.\n{_aligned(rows)}"


def _rates(comparison: Comparison) -> str:
    tasks = [name for name, task in comparison.tasks.items() if len(task.rates) > 1]
    if not tasks:
        return ""
    rows = [[model.name, *(f"{model.tasks[task].lr:g}" for task in tasks)] for model in comparison.models]
    title = "The best rates. They are picked on the dev files, so those scores are a little optimistic."
    return f"{title}\n{_aligned([['', *tasks], *rows])}"


def _collapses(comparison: Comparison) -> str:
    lines = []
    for model in comparison.models:
        for task, scores in model.tasks.items():
            seeds: dict[tuple[float, str], list[str]] = {}
            for run in scores.runs:
                if run.collapse:
                    seeds.setdefault((run.lr, run.collapse), []).append(str(run.seed))
            for (rate, cause), own in seeds.items():
                which = f"lr {rate:g}, seed{'s' * (len(own) > 1)} {' '.join(own)}"
                fate = "" if rate == scores.lr else " (another rate was picked)"
                lines.append(f"  {on_one_line(model.name)} on {task}, {which}: {cause}{fate}")
    title = "Collapsed runs. They count in the means, with the majority's score if they were not finite."
    return "\n".join([title, *lines]) if lines else ""


def _columns(model: ModelScores) -> list[Scores]:
    return [*model.tasks.values(), model.overall]


def _mean(scores: Scores) -> str:
    return f"{scores.mean:.1f}" + ("" if scores.spread is None else f" ± {scores.spread:.1f}")


def _points(difference: Difference) -> str:
    return f"{difference.points:+.1f}" + ("" if difference.noise is None else f" ± {difference.noise:.1f}")


def _aligned(rows: list[list[str]]) -> str:
    rows = [[on_one_line(cell) for cell in row] for row in rows]
    widths = [max(map(terminal_width, column)) for column in zip(*rows, strict=True)]
    padded = (
        [cell + " " * (width - terminal_width(cell)) for cell, width in zip(row, widths, strict=True)]
        for row in rows
    )
    return "\n".join("   ".join(row).rstrip() for row in padded)
