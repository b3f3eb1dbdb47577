"""Makes a corpus of any size by dealing the sentences of a real one into new documents.

python -m benchmarks.data.make_corpus OUT.jsonl MEGABYTES INPUT...
"""

import itertools
import json
import random
import sys
from pathlib import Path

from ernie_pt.prepare.corpus import Corpus, CorpusOptions
from ernie_pt.prepare.segment.sentences import sentence_starts


def make_corpus(inputs: list[str], out: Path, megabytes: float) -> None:
    """Write documents of 2 to 12 paragraphs, each of 1 to 8 sentences."""
    sentences = []
    for document in Corpus(CorpusOptions(inputs=inputs)):
        cuts = itertools.pairwise([*sentence_starts(document.text), None])
        sentences += [document.text[start:end].replace("\n", " ") for start, end in cuts]
    draw = random.Random(0)
    with out.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            paragraphs = (
                "".join(draw.choices(sentences, k=draw.randint(1, 8))) for _ in range(draw.randint(2, 12))
            )
            text = "\n".join(paragraph.strip() for paragraph in paragraphs)
            file.write(json.dumps({"text": text}, ensure_ascii=False).encode() + b"\n")


if __name__ == "__main__":
    make_corpus(sys.argv[3:], Path(sys.argv[1]), float(sys.argv[2]))
