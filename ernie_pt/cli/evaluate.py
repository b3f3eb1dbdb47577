"""Score a masked or causal language model on shards or on raw text, or a task on a labelled file."""

import json

from ernie_pt.jobs.common.options import EvaluateOptions as Options
from ernie_pt.tasks.output import class_table, confusion_table


def run(options: Options) -> None:
    from ernie_pt.jobs.use.evaluate import evaluate

    scores = evaluate(options)
    if options.json:
        print(json.dumps(scores))
        return
    classes, confusion = scores.pop("classes", None), scores.pop("confusion", None)
    width = max(map(len, scores))
    for name, value in scores.items():
        print(f"{name:<{width}}  {value:,}" if isinstance(value, int) else f"{name:<{width}}  {value:.4f}")
    if classes:
        print(f"\n{class_table(classes)}")
    if confusion:
        print(f"\n{confusion_table(**confusion)}")
