"""Score a masked or causal language model on shards or on raw text."""

import json

from ernie_pt.jobs.use_options import EvaluateOptions as Options


def run(options: Options) -> None:
    from ernie_pt.jobs.evaluate import evaluate

    scores = evaluate(options)
    if options.json:
        print(json.dumps(scores))
        return
    width = max(map(len, scores))
    for name, value in scores.items():
        print(f"{name:<{width}}  {value:,}" if isinstance(value, int) else f"{name:<{width}}  {value:.4f}")
