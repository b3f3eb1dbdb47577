"""Made-up runs for the tests of the report."""

import json

MARKUP = "<img src=x onerror=console.error(1)> & $data"
CLOSING = "</script><script>console.error(2)</script><!--"


def line(step, **changes):
    """100 tokens a step, at 2 s a step."""
    usual = {"step": step, "stage": "pretrain", "loss": 100 / step, "grad_norm": 1.0, "lr": 1e-3}
    return usual | {"tokens": 100 * step, "tokens_per_s": 50.0, "skipped_steps": 0} | changes


def held_out(step, loss, stage="pretrain"):
    return {"step": step, "stage": stage, "eval_mlm_loss": loss}


def write_run(folder, lines, tail="", job="pretrain", **options):
    folder.mkdir(parents=True)
    (folder / "metrics.jsonl").write_text("".join(json.dumps(each) + "\n" for each in lines) + tail)
    options = {"save_dir": str(folder), "seed": 0, **options}
    (folder / "run.json").write_text(json.dumps({"format_version": 1, "job": job, "options": options}))
    return folder
