"""What a step of a 12-layer model asks of a GPU's host, measured on the CPU with the stand-in kernels.

    python -m benchmarks.step.gpu_host

The calls are those of the encoder's two passes in Paddle's static AMP program, and of the update. The time is
that of a pretraining step in fp32 of a model so narrow that its arithmetic takes next to none.
"""

import json
import logging
import statistics
import tempfile
import time
import warnings
from contextlib import closing
from pathlib import Path

from ernie_pt import ErnieConfig
from ernie_pt.jobs.pretrain.job import plan_run
from ernie_pt.kernels.operators import using
from ernie_pt.kernels.precision import FP32
from ernie_pt.kernels.selection import choose_operators
from ernie_pt.runs.state import RunState
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.update import Updater
from tests.cuda.stand_ins import as_gpu
from tests.cuda.static_program import trace
from tests.support import GOLDEN, pretraining
from tests.support.counting import counting_operators

SHAPE = {"num_hidden_layers": 12, "num_attention_heads": 2, "hidden_size": 16}
STEPS = 200


def main() -> None:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    base = ErnieConfig(
        vocab_size=8, hidden_size=768, num_hidden_layers=12, num_attention_heads=12, max_position_embeddings=8
    )
    with as_gpu(), tempfile.TemporaryDirectory() as folder:
        for dtype in ("bfloat16", "float16"):
            passes = trace(base, dtype)
            casts = sum(call.reads_an_activation for call in passes.named("cast"))
            print(f"{dtype}: {len(passes.calls)} calls in the two passes; {casts} cast whole activations")
        measure_steps(Path(folder))


def measure_steps(folder: Path) -> None:
    (folder / "shape.json").write_text(json.dumps(SHAPE))
    model = {"from_pretrained": None, "model": str(folder / "shape.json"), "vocab": str(GOLDEN / "vocab.txt")}
    size = {"bsz": 2, "max_seqlen": 8, "max_steps": STEPS, "recipe": "plain", "dropout": 0.1}
    run = plan_run(pretraining.options(GOLDEN / "shard.gz", folder / "run", **model, **size))
    updater = Updater(run.stages[0], Ranks(), FP32, 0, True)
    state = RunState(identity={}, batch_options={}, global_batch=2)
    with using(choose_operators()), closing(run.stages[0].stream.open(run.share)) as steps:
        batches = next(steps).batches
        counts = run.stages[0].objective.counts(batches[0])
        before, after = [], []
        for step in range(STEPS):
            began = time.process_time()
            pending = updater.begin(batches, counts, step, state)
            waited = time.process_time()
            updater.finish(pending, state, {})
            before.append(waited - began)
            after.append(time.process_time() - waited)
        updater.begin(batches, counts, 0, state)
        with counting_operators() as calls:
            updater.optimizer.squared_gradient_norm()
            updater.optimizer.update(1e-3, 2.0, 1.0)
    print(f"the gradient norm and the update: {calls.total()} calls")
    first, second = (1000 * statistics.median(each) for each in (before, after))
    print(f"host time: {first + second:.1f} ms a step, of which {second:.1f} ms follow the wait")


if __name__ == "__main__":
    main()
