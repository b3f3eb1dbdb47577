"""A small model and made-up tasks for the tests of fine-tuning."""

import json

import numpy as np
import yaml

from ernie_pt import ErnieConfig, ErnieTokenizer, FinetuneOptions
from ernie_pt.model.formats import write_ernie
from ernie_pt.model.init.weights import normal_weights
from ernie_pt.model.tensors import all_shapes
from ernie_pt.tasks.dataset import read_dataset
from ernie_pt.tasks.task import Task
from ernie_pt.tokenizer.spec import TokenizerSpec
from tests.support import ROOT

SCRIPT = ROOT / "tools" / "finetune.py"
FILLERS = [f"w{number}" for number in range(20)]
COLOURS = ["red", "green", "blue", "grey", "pink"]
NAMES = ["ann", "bob", "eve"]
PIECES = (
    "[PAD]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    "[UNK]",
    *FILLERS,
    *COLOURS,
    *NAMES,
    "##s",
    "who",
    ".",
    "北",
    "京",
)
TOKENIZER = ErnieTokenizer.from_spec(TokenizerSpec(pieces=PIECES, rules="bert"))


def save_model(folder, **changes):
    shape = {
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "max_position_embeddings": 64,
    }
    config = ErnieConfig(vocab_size=len(TOKENIZER), **shape | changes)
    write_ernie(folder, config, normal_weights(all_shapes(config), 0.1, seed=0))
    TOKENIZER.save_pretrained(folder)
    return folder


def sentence(random, *words, longest=6):
    """Make a sentence of fillers, with `words` together at a random place."""
    fillers = random.choice(FILLERS, random.integers(2, longest + 1)).tolist()
    place = random.integers(len(fillers) + 1)
    return " ".join([*fillers[:place], *words, *fillers[place:]])


def colour_row(random, classes=3, longest=6):
    colour = COLOURS[random.integers(classes)]
    return {"text": sentence(random, colour, longest=longest), "label": colour}


def colours_row(random):
    """Make a text with any number of three colours, of which blue is the rarest."""
    colours = [
        colour for colour, chance in zip(COLOURS, (0.5, 0.4, 0.25), strict=False) if random.random() < chance
    ]
    return {"text": sentence(random, *colours), "label": colours}


def amount_row(random):
    amount = int(random.integers(4))
    return {"text": sentence(random, COLOURS[amount]), "label": amount / 2}


def ranking_row(random):
    """Make a query whose best candidate is the one with a name."""
    count = int(random.integers(2, 5))
    best = int(random.integers(count))
    texts = [sentence(random, random.choice(NAMES if n == best else COLOURS)) for n in range(count)]
    return {"query": "who", "candidate": texts, "label": best}


def tagging_row(random):
    words = sentence(random, "anns", random.choice(NAMES[1:]), random.choice(COLOURS)).split()
    kinds = dict.fromkeys(NAMES, "I-PER") | dict.fromkeys(COLOURS, "B-COL") | {"anns": "B-PER"}
    return {"tokens": words, "tags": [kinds.get(word, "O") for word in words]}


def span_row(random):
    """Make a passage of several windows whose answer runs from a name to a colour. A fifth have none."""
    answer = f"{random.choice(NAMES).title()}s {random.choice(COLOURS)}" if random.integers(5) else ""
    passage = sentence(random, *answer.split(), longest=24)
    answers = [{"text": answer, "answer_start": passage.find(answer)}] if answer else []
    return {"question": "who", "context": passage, "answers": answers}


MAKERS = {
    "classification": colour_row,
    "regression": amount_row,
    "ranking": ranking_row,
    "tagging": tagging_row,
    "span": span_row,
    "multilabel": colours_row,
}


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def made_up(folder, name, task_type, train=24, dev=8, **shape):
    """Write a task's files into `folder`, and return its entry for a task file."""
    random, entry = np.random.default_rng(list(name.encode())), {"task_type": task_type}
    for split, count in (("train", train), ("dev", dev)):
        rows = [MAKERS[task_type](random, **shape) for _ in range(count)]
        entry[split] = write_rows(folder / f"{name}-{split}.jsonl", rows).name
    return entry


def write_tasks(folder, **entries):
    (folder / "tasks.yaml").write_text(yaml.safe_dump(entries, sort_keys=False))
    return folder / "tasks.yaml"


def settings(tasks, save_dir, **changes):
    model = tasks.parent / "start"
    usual = {
        "from_pretrained": model if model.exists() else save_model(model),
        "epochs": 1,
        "bsz": 8,
        "lr": 3e-3,
    }
    return {"tasks": tasks, "save_dir": save_dir, **usual, "log_steps": 1, "max_seqlen": 16, **changes}


def options(tasks, save_dir, **changes):
    """Make a run's options, without the fused operators: checking them takes longer than most runs."""
    return FinetuneOptions(**settings(tasks, save_dir, **{"fused_ops": False, **changes}))


def flags(tasks, save_dir, **changes):
    pairs = settings(tasks, save_dir, **changes).items()
    return [
        word for key, value in pairs for word in ([f"--{key}"] if value is True else [f"--{key}", str(value)])
    ]


def read(path, content, task_type="classification", labelled=True, **task):
    """Write a file with this content, and read it as a data set."""
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    task = Task(**{"name": "t", "task_type": task_type, "text": ("text",), "label": "label", **task})
    return read_dataset(path, task, TOKENIZER, labelled=labelled)


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
