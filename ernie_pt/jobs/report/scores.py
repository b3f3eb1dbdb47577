"""The held-out scores that runs are judged by, and the values that those scores are read against."""

import json
import re
from typing import Any

from ernie_pt.jobs.report.curves import last_curves

TITLES = {
    "eval_score": "Held-out score",
    "eval_mask_loss": "Held-out loss at [MASK]",
    "eval_mlm_loss": "Held-out loss",
    "eval_loss": "Held-out loss",
}
"""A run's headline is the first of these that it has."""
_NAMES_OF_DATA = ("eval_data", "data_dir", "text")


def references_of(run: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Find the metrics that training cannot change, each under the metric that it is a yardstick for."""
    kinds = {"frequency": (r"(eval_(?:.*_)?)frequency_loss", r"\1mask_loss")}
    if run["job"] == "distill":  # elsewhere, "teacher" would be the name of a corpus
        kinds["teacher"] = (r"(eval_(?:.*_)?)teacher_(mlm_loss|mlm_accuracy)", r"\1\2")
    curves, found = last_curves(run), {}
    for name, curve in curves.items():
        for kind, (pattern, target) in kinds.items():
            match = re.fullmatch(pattern, name)
            if match and match.expand(target) in curves and curve["last"] is not None:
                found[match.expand(target)] = {"kind": kind, "metric": name, "value": curve["last"]}
    return found


def scores_of(run: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Give the best and last value of each held-out metric, and say which ones the run is judged by."""
    curves = {name: curve for name, curve in last_curves(run).items() if name.startswith("eval_")}
    headline = next((name for name in TITLES if name in curves), None)
    test = _test_of(run, sorted(curves))
    starts = [piece for piece in run["pieces"] if piece["x"]["step"][0] == 0]
    start = {curve["name"]: curve["y"][0] for piece in starts for curve in piece["curves"]}
    return {
        name: {
            "best": curve.get("best"),
            "start": start.get(name),
            "last": curve["last"],
            "judges": name in (headline, run["options"].get("best_metric")),
            "test": test,
        }
        for name, curve in curves.items()
    }


def _test_of(run: dict[str, Any], metrics: list[str]) -> str:
    """Describe the held-out data as far as the run tells. Only runs that agree on it are ranked together."""
    if "eval_score" in metrics:  # these are named after the dev files
        return json.dumps(metrics)
    if to_beat := run["references"].get("eval_mask_loss"):  # it changes with the targets and the vocabulary
        return str(to_beat["value"])
    options = run["options"]
    return json.dumps([next(filter(None, map(options.get, _NAMES_OF_DATA)), None), options.get("vocab")])


def judged_metrics(runs: list[dict[str, Any]]) -> list[str]:
    """List the metrics that any of the runs is judged by."""
    judged = [name for run in runs for name, score in run["scores"].items() if score["judges"]]
    return list(dict.fromkeys([name for name in TITLES if name in judged] + judged))


def standings(runs: list[dict[str, Any]], metric: str) -> list[tuple[int, int] | None]:
    """Give each run the number of its held-out data, and how many runs did better on that data."""
    scores = [run["scores"].get(metric) for run in runs]
    known = [score for score in scores if score and score["best"]]
    tests = list(dict.fromkeys(score["test"] for score in known))

    def standing(own: dict[str, Any]) -> tuple[int, int]:
        rivals = [each["best"]["value"] for each in known if each["test"] == own["test"]]
        better = sum(own["best"]["sign"] * (value - own["best"]["value"]) > 0 for value in rivals)
        return tests.index(own["test"]), better

    return [standing(score) if score and score["best"] else None for score in scores]
