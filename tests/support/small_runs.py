"""The same small run of each training job, for the promises that hold for all three."""

import ernie_pt
from propeller_data.shards.records import read_documents
from tests.support import GOLDEN, ROOT, distilling, finetuning, launcher_arguments, pretraining
from tests.support.corpora import write_built

JOBS = ("pretrain", "distill", "finetune")


def settings(job, folder, save_dir, steps=6, **changes):
    """`folder` gets the inputs. Dropout is on, there is a best model, and distillation has three stages."""
    if job == "finetune":
        tasks = finetuning.write_tasks(
            folder,
            colour=finetuning.made_up(folder, "colour", "classification"),
            names=finetuning.made_up(folder, "names", "tagging"),
        )
        return finetuning.settings(tasks, save_dir, **{"max_steps": steps, "bsz": 3} | changes)
    if not (folder / "train.gz").exists():
        distilling.write_inputs(folder)
    own = {
        "eval_data": str(folder / "valid.gz"),
        "best_metric": "eval_mlm_loss",
        "bsz": 3,
        "max_steps": steps,
    }
    if job == "distill":
        own |= {"teacher": str(folder / "teacher"), "model": str(folder / "student.json")}
        own |= {"from_pretrained": None, "layer_steps": steps // 4, "max_steps": steps - steps // 4 * 2}
    return pretraining.settings(folder / "train.gz", save_dir, **own | changes)


def built_folder(folder, documents=12):
    """Three shards with a manifest, in the golden model's vocabulary."""
    made = list(read_documents(pretraining.write_shard(folder.with_suffix(".gz"), documents)))
    vocabulary = ernie_pt.ErnieTokenizer.from_pretrained(GOLDEN / "model").fingerprint
    return write_built(folder, made, shards=3, vocab_fingerprint=vocabulary)


def options(job, *arguments, **changes):
    kind = getattr(ernie_pt, f"{job.title()}Options")
    return kind(**settings(job, *arguments, **{"fused_ops": False} | changes))


def train(job, *arguments, **changes):
    return getattr(ernie_pt, job)(options(job, *arguments, **changes))


def flags(job, *arguments, **changes):
    words = []
    for name, value in settings(job, *arguments, **changes).items():
        if isinstance(value, bool):
            words.append(f"--{name}" if value else f"--no_{name}")
        elif value is not None:
            words += [f"--{name}", str(value)]
    return words


def launched(job, *arguments, ranks=2, launcher_flags=(), **changes):
    """Python's arguments for ranks under the launcher, each with a loader process if the job has any."""
    changes = ({} if job == "finetune" else {"num_workers": 1}) | changes
    script = ROOT / "tools" / f"{job}.py"
    return launcher_arguments(
        ranks, script, *flags(job, *arguments, **changes), launcher_flags=launcher_flags
    )
