"""The Slurm script, with stand-ins for Slurm's commands, and the configs for GPUs."""

import os
import signal
import sys
from pathlib import Path

import pytest

from ernie_pt.cli.flags import parse_flags
from ernie_pt.cli.pretrain import Options
from ernie_pt.runs.folder import plan_share
from tests import soak
from tests.support import ROOT, Launch, small_runs

SCRIPT = ROOT / "examples" / "slurm.sbatch"
COMMANDS = {
    "scontrol": """
        if [ "$1 $2 $3" = "show hostnames node[1-2]" ]; then printf '127.0.0.1\\nsecond\\n'
        else echo "$@" >> asked; fi""",
    "scancel": '[ "$*" = "--signal=TERM $SLURM_JOB_ID" ] && kill -TERM $(cat tasks)',
    "srun": """
        while [[ $1 == --* ]]; do shift; done
        for task in $(seq 0 $((SLURM_NTASKS - 1))); do
            SLURM_PROCID=$task SLURM_LOCALID=$((task / 2)) SLURMD_NODENAME=127.0.0.1 "$@" &
            started+=($!)
        done
        echo "${started[@]}" > tasks
        for task in "${started[@]}"; do wait $task || status=$?; done
        exit ${status:-0}""",
}


@pytest.fixture
def submit(tmp_path, monkeypatch):
    def start(*arguments, tasks=2, python=f'exec "{sys.executable}" "$@"'):
        (tmp_path / "bin").mkdir(exist_ok=True)
        for name, body in (COMMANDS | {"python": python}).items():
            (tmp_path / "bin" / name).write_text(f"#!/bin/bash\n{body}\n")
            (tmp_path / "bin" / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
        job = {"JOB_ID": os.getpid(), "JOB_NODELIST": "node[1-2]", "NTASKS": tasks, "CPUS_PER_TASK": 1}
        for name, value in job.items():
            monkeypatch.setenv(f"SLURM_{name}", str(value))
        return Launch(
            ["-c", "import os, sys; os.execv(sys.argv[1], sys.argv[1:])", SCRIPT, *arguments], tmp_path
        )

    return start


def test_each_rank_gets_its_place_its_gpu_and_the_arguments_as_they_are(submit, tmp_path):
    show = (
        'printf "%s|" $PADDLE_TRAINERS_NUM ${PADDLE_MASTER%:*} $FLAGS_selected_gpus "$@" > $PADDLE_TRAINER_ID'
    )
    with submit("pretrain", "--data_dir", "my shards/$x*", tasks=4, python=show) as job:
        assert job.finish() == 0, job.output()
    assert (tmp_path / "3").read_text() == "4|127.0.0.1|1|-u|-m|ernie_pt|pretrain|--data_dir|my shards/$x*|"


def test_a_failed_run_is_not_requeued(submit, tmp_path):
    with submit("pretrain", python="exit 3") as job:
        assert job.finish() == 3
    assert not (tmp_path / "asked").exists()


@pytest.mark.parametrize("status, requeued", [(143, True), (0, False)])
def test_the_warning_requeues_the_job_after_its_save_unless_it_has_finished(
    submit, tmp_path, status, requeued
):
    saving = (
        f'trap "sleep 0.3; echo saved >> asked; exit {status}" TERM; touch up; while :; do sleep 0.05; done'
    )
    with submit("pretrain", tasks=1, python=saving) as job:
        job.wait_until(lambda: (tmp_path / "up").exists() and (tmp_path / "tasks").exists())
        job.process.send_signal(signal.SIGUSR1)
        assert job.finish() == 0
    assert (tmp_path / "asked").read_text() == "saved\n" + f"requeue {os.getpid()}\n" * requeued


@pytest.mark.soak
def test_real_ranks_save_ahead_of_the_limit_and_resume(submit, tmp_path):
    run = tmp_path / "run"
    with submit("pretrain", *small_runs.flags("pretrain", tmp_path, run, 100_000, fused_ops=False)) as job:
        job.wait_until(lambda: soak.last_step(run) >= 3)
        job.process.send_signal(signal.SIGUSR1)
        assert job.finish() == 0 and "processes: 2" in job.output()
    step = soak.saved_step(run)
    assert step == soak.last_step(run) and (tmp_path / "asked").read_text().startswith("requeue")
    with submit("pretrain", *small_runs.flags("pretrain", tmp_path, run, step + 2, fused_ops=False)) as job:
        assert job.finish() == 0 and f"Resuming from step {step}," in job.output()
    assert (tmp_path / "asked").read_text().count("requeue") == 1


@pytest.mark.parametrize("name, passes", [("base", 4), ("large", 1)])
def test_a_config_is_valid_options_that_divide_evenly_over_8_gpus(name, passes):
    flags = ["--config", str(Path(SCRIPT.parent, "configs", f"{name}.yaml"))]
    options = parse_flags(Options, [*flags, "--data_dir", "shards", "--save_dir", "run"], None, None)
    share = plan_share(options, None, 0, 8)
    assert (options.model, share.global_batch) == (name, 8 * passes * share.micro_batch)
