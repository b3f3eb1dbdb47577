"""The demo's task, made from its own text: are a sentence's words in order, or shuffled?"""

import json
import random
from pathlib import Path

from ernie_pt.text.lines import read_lines
from propeller_data.atomic import write_text

_TASK_FILE = """\
order:
  task_type: classification
  train: train.tsv
  dev: dev.tsv
  text: sentence
  label: label
  metrics: [acc]
"""
_MOST_ROWS, _WORDS = 4000, range(6, 21)


def write_order_task(corpus: Path, folder: Path) -> Path:
    """Write the task's files, and return its task file.

    A shuffle spares the telltale first and last words.
    """
    paragraphs = {line for _, record in read_lines(corpus) for line in json.loads(record)["text"].split("\n")}
    sentences = [words for words in map(str.split, sorted(paragraphs)) if len(words) in _WORDS]
    draw, rows = random.Random(0), []
    for number, (first, *middle, last) in enumerate(draw.sample(sentences, min(len(sentences), _MOST_ROWS))):
        if number % 2:
            draw.shuffle(middle)
        rows.append(f"{' '.join([first, *middle, last])}\t{'shuffled' if number % 2 else 'in order'}\n")
    folder.mkdir(exist_ok=True)
    for name, part in (("dev.tsv", rows[: len(rows) // 10]), ("train.tsv", rows[len(rows) // 10 :])):
        write_text(folder / name, "sentence\tlabel\n" + "".join(part))
    write_text(folder / "tasks.yaml", _TASK_FILE)
    return folder / "tasks.yaml"
