"""Continue texts with a causal model."""

import json
from dataclasses import asdict

from ernie_pt.cli.fill_mask import visible
from ernie_pt.jobs.common.options import GenerateOptions as Options


def run(options: Options) -> None:
    from ernie_pt.jobs.use.generate import generate

    results = generate(options)
    if options.json:
        print(json.dumps([asdict(result) for result in results], ensure_ascii=False))
    else:
        print(*(visible(result.text) for result in results), sep="\n")
