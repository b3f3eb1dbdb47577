"""Suggest words for each [MASK] in a text."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from ernie_pt.jobs.common.options import FillMaskOptions as Options
from ernie_pt.text.printing import as_json, visible

if TYPE_CHECKING:
    from ernie_pt.jobs.use.fill_mask import FilledText


def run(options: Options) -> None:
    from ernie_pt.jobs.use.fill_mask import fill_mask

    results = fill_mask(options)
    if options.json:
        print(as_json([asdict(result) for result in results]))
    else:
        show(results)


def show(results: "list[FilledText]") -> None:
    for result in results:
        print(visible(result.text))
        for suggestions in result.masks:
            print("  " + ", ".join(f"{visible(each.token)} {each.probability:.1%}" for each in suggestions))
