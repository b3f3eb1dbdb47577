"""A small teacher, student and run for the tests of distillation."""

import json

from ernie_pt import DistillOptions
from tests.support import GOLDEN, STORED, pretraining
from tests.support.model_folders import save_random

TEACHER = {"num_hidden_layers": 4, "hidden_size": 64, "num_attention_heads": 4}
STUDENT = {"num_hidden_layers": 2, "hidden_size": 32, "num_attention_heads": 2}


def write_student(path, **changes):
    path.write_text(json.dumps(STUDENT | changes))
    return str(path)


def write_inputs(folder):
    """Gives the settings of a run of 3 + 3 + 4 steps, but for `save_dir`."""
    shard = pretraining.write_shard(folder / "train.gz")
    return {
        "data": shard,
        "eval_data": str(pretraining.write_shard(folder / "valid.gz", documents=5, seed=1)),
        "teacher": str(save_random(folder / "teacher", **TEACHER)),
        "from_pretrained": None,
        "model": write_student(folder / "student.json"),
        "layer_steps": 3,
        "max_steps": 4,
    }


def stored_run_options(save_dir):
    """Of tests/stored/distill-v1, which was stopped after 3 of its 6 steps."""
    recipe = {"teacher": GOLDEN / "model", "from_pretrained": None, "layer_steps": 2, "max_steps": 2}
    shape = str(STORED / "distill-v1" / "student.json")
    return DistillOptions(**pretraining.settings(GOLDEN / "shard.gz", save_dir, model=shape, **recipe))
