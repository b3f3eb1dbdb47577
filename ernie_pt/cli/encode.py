"""Write a vector for each text, or for each token, to a .npy file, in the order of the input."""

import json

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.options import EncodeOptions as Options
from ernie_pt.text.printing import visible


def run(options: Options) -> None:
    if options.out is None:
        raise InputError("Name the file for the vectors, as in --out vectors.npy.")
    from ernie_pt.jobs.use.encode import encode

    result = encode(options)
    texts, tokens, shape = len(result.lengths), int(result.lengths.sum()), list(result.vectors.shape)
    if options.json:
        summary = {"shape": shape, "texts": texts, "tokens": tokens, "truncated": result.truncated}
        print(json.dumps({"out": str(options.out), **summary}))
    else:
        print(visible(f"{options.out}: {shape[0]:,} vectors of width {shape[1]}, from {texts:,} texts."))
