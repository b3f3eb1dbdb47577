"""Plants near copies in a corpus, and measures what `--drop_near_duplicates` drops and costs.

python -m benchmarks.data.near_duplicates FILE... [--no_builds]
"""

import json
import random
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import tyro
from tyro.conf import Positional

from benchmarks.data.measure import measure_build
from ernie_pt.prepare.clean.near_duplicates import NearDuplicateFilter
from ernie_pt.prepare.corpus import Corpus, CorpusOptions
from ernie_pt.prepare.documents import RawDocument
from ernie_pt.prepare.vocab import VocabOptions, train_vocab


@dataclass(kw_only=True)
class Options:
    inputs: Positional[list[str]]
    """Real text in one language."""
    copies: int = 100
    """How many copies to plant with each kind of edit."""
    cut: int | None = None
    """Keep only this many characters of each document, since short ones are the harder case."""
    builds: bool = True
    """Also time a build with the flag and one without."""


def _inserted(text: str, extra: str, draw: random.Random) -> str:
    at = draw.randrange(1, len(text))
    return text[:at] + extra + text[at:]


def _with_typos(text: str, draw: random.Random) -> str:
    characters = list(text)
    for at in draw.sample(range(len(text)), max(1, len(text) // 300)):
        characters[at] = draw.choice(text)
    return "".join(characters)


EDITS: dict[str, Callable[[str, random.Random], str]] = {
    "an extra space": lambda text, draw: _inserted(text, " ", draw),
    "another case and width": lambda text, draw: text.swapcase().replace("，", ",").replace("。", "."),
    "a ticket number": lambda text, draw: f"Ticket #{draw.randrange(10**6)}: {text}",
    "a footer": lambda text, draw: f"{text}\nSent from my phone",
    "the last tenth cut": lambda text, draw: text[: len(text) * 9 // 10],
    "a typo in 300 characters": _with_typos,
}


def plant(texts: list[str], copies: int) -> list[tuple[str, str | None, int]]:
    """Shuffle the texts with edited copies. Give each with its edit and the number of its original."""
    draw = random.Random(0)
    originals = iter(draw.sample(range(len(texts)), copies * len(EDITS)))
    rows: list[tuple[str, str | None, int]] = [(text, None, number) for number, text in enumerate(texts)]
    for name, edit in EDITS.items():
        for _ in range(copies):
            number = next(originals)
            rows.append((edit(texts[number], draw), name, number))
    draw.shuffle(rows)
    return rows


def main(options: Options) -> None:
    corpus = Corpus(CorpusOptions(inputs=options.inputs))
    texts = list(dict.fromkeys(document.text[: options.cut] for document in corpus))
    rows = plant(texts, options.copies)
    documents = [RawDocument(text) for text, _, _ in rows]
    near = NearDuplicateFilter()
    kept = set(map(id, near(documents)))
    left = Counter(number for each, (_, _, number) in zip(documents, rows, strict=True) if id(each) in kept)
    missed = Counter(edit for _, edit, number in rows if edit and left[number] == 2)
    for name in EDITS:
        print(f"{name}: {options.copies - missed[name]} of {options.copies} pairs lost a member")
    print(f"planted copies dropped: {1 - missed.total() / (options.copies * len(EDITS)):.2%}")
    lost = len(texts) - len(left)
    print(f"other documents dropped: {lost} of {len(texts):,} ({lost / len(texts):.2%})")
    print(f"bytes kept for each document: {near.stored_bytes / len(kept):.0f}", flush=True)
    if not options.builds:
        return
    with tempfile.TemporaryDirectory() as scratch:
        planted, vocab, out = (Path(scratch, name) for name in ("planted.jsonl", "vocab", "shards"))
        with planted.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text, _, _ in rows)
        train_vocab(VocabOptions(inputs=[str(planted)], out=vocab, size=16_000, sample_characters=2_000_000))
        plain = measure_build(planted, vocab, out)
        cleaned = measure_build(planted, vocab, out, "--drop_near_duplicates")
        print(f"{planted.stat().st_size / 1e6:.0f} MB: plain {plain}; with the flag {cleaned}")
    print(f"time x {cleaned.seconds / plain.seconds:.2f}")


if __name__ == "__main__":
    main(tyro.cli(Options))
