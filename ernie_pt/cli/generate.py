"""Continue texts with a causal model."""

from dataclasses import asdict

from ernie_pt.jobs.common.options import GenerateOptions as Options
from ernie_pt.text.printing import as_json, visible


def run(options: Options) -> None:
    from ernie_pt.jobs.use.generate import generate

    results = generate(options)
    if options.json:
        print(as_json([asdict(result) for result in results]))
    else:
        print(*(visible(result.text) for result in results), sep="\n")
