"""The held-out loss of the default recipe at each learning rate, from which the default rates come.

    python -m benchmarks.recipes.rates SHARDS --out FOLDER --model tiny --bsz 32 --rates 1e-3 2e-3 4e-3

Finished runs in FOLDER are reused, so keep one folder for each corpus. They can go through the suites.
"""

from dataclasses import dataclass
from pathlib import Path

import tyro

from ernie_pt import PretrainOptions, pretrain


@dataclass
class Options:
    shards: tyro.conf.Positional[Path]
    out: Path
    rates: list[float]
    model: str = "tiny"
    bsz: int = 32
    """Rows of 64 tokens in a step."""
    steps: int = 500
    threads: int = 1


def main(options: Options) -> None:
    for rate in options.rates:
        name = f"{options.model}-{options.bsz}-{options.steps}-{rate:g}"
        settings = PretrainOptions(
            data_dir=[str(options.shards)],
            save_dir=options.out / name,
            model=options.model,
            max_steps=options.steps,
            bsz=options.bsz,
            max_seqlen=64,
            lr=rate,
            precision="auto",
            threads=options.threads,
            num_workers=0,
            eval_steps=0,
            save_steps=0,
            keep_checkpoints=1,
        )
        print(f"{name}: {pretrain(settings).metrics['eval_mask_loss']:.3f}", flush=True)


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__, use_underscores=True))
