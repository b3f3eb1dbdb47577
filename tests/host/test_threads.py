"""--threads, as the libraries themselves report it while a model is built and run."""

import os
from itertools import islice

import pytest
from threadpoolctl import threadpool_info

import ernie_pt
from ernie_pt.cli import demo
from ernie_pt.cli.main import COMMANDS
from ernie_pt.host import cpu
from ernie_pt.host.threads import threads_of
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.kernels.device import set_threads
from ernie_pt.model.nn.ernie import ErnieModel
from tests.support import STORED, run_python, small_runs
from tests.support.tiny_models import run_here, save_model
from tests.test_interface import flags_of

ASKED = 2  # tests otherwise run on one


def pools():
    """Give the threads of Paddle's OpenMP pool, and of numpy's BLAS."""
    found = threadpool_info()
    (paddle,) = (each["num_threads"] for each in found if each["prefix"] == "libiomp")
    return paddle, *{each["num_threads"] for each in found if "numpy" in each["filepath"]}


@pytest.fixture
def seen(monkeypatch):
    """Note the pools when a model is first opened, built and run."""
    found = {}

    def spy(owner, name):
        def noting(*arguments, real=getattr(owner, name), **named):  # noqa: B008
            found[name] = found.get(name) or pools()
            return real(*arguments, **named)

        monkeypatch.setattr(owner, name, noting)

    set_threads()
    for place in ((TrainedModel, "open"), (ErnieModel, "_fill"), (ErnieModel, "embed_checked")):
        spy(*place)
    return found


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    save_model(folder / "masked")
    save_model(folder / "causal", causal=True)
    small_runs.train("finetune", folder, folder / "tuned", steps=1)
    return folder


LINES = [
    "predict tuned colour-dev.jsonl --task colour",
    "evaluate tuned colour-dev.jsonl --task colour",
    "encode masked --texts red --out OUT.npy --no_fused_ops",
    "fill-mask masked [MASK]",
    "generate causal --max_new_tokens 1",
    "export masked --format hf --out OUT",
    "extend masked --max_positions 99 --out OUT",
    "inspect tuned --step 1",
    "compare start --tasks tasks.yaml --out OUT --seeds 0 --epochs 0.1 --no_fused_ops",
]


@pytest.mark.parametrize("line", LINES, ids=lambda line: line.split()[0])
def test_a_command_computes_on_the_threads_that_it_is_given(folder, tmp_path, monkeypatch, seen, line):
    monkeypatch.chdir(folder)
    run_here(*line.replace("OUT", str(tmp_path / "out")).split(), f"--threads={ASKED}")
    assert set(seen.values()) == {(ASKED, ASKED)} and pools() == (1, 1)


def test_the_demo_does(tmp_path, monkeypatch, seen):
    def stop(*arguments):
        seen["training"] = pools()
        raise KeyboardInterrupt

    prose = demo.standard_library_prose
    monkeypatch.setattr(demo, "standard_library_prose", lambda: islice(prose(), 20))
    monkeypatch.setattr("ernie_pt.train.device.choose_backend", stop)
    with pytest.raises(SystemExit):
        run_here("demo", f"--out={tmp_path}", f"--threads={ASKED}")
    assert seen["training"] == (ASKED, ASKED)


CALLS = {
    "predict": {"model": "tuned", "file": "colour-dev.jsonl", "task": "colour"},
    "evaluate": {"model": "tuned", "file": "colour-dev.jsonl", "task": "colour"},
    "encode": {"model": "masked", "texts": ["red"], "fused_ops": False},
    "fill_mask": {"model": "masked", "texts": ["[MASK]"]},
    "generate": {"model": "causal", "max_new_tokens": 1},
    "finetune": {
        "tasks": "tasks.yaml",
        "from_pretrained": "start",
        "save_dir": "again",
        "max_steps": 1,
        "fused_ops": False,
    },
    "export": {"model": "masked", "format": "hf", "out": "exported"},
    "extend": {"model": "masked", "max_positions": 99, "out": "extended"},
    "inspect": {"data": "tuned", "step": 1},
}


@pytest.mark.parametrize("name", CALLS)
def test_a_python_call_does_and_then_puts_the_threads_back(folder, monkeypatch, seen, name):
    monkeypatch.chdir(folder)
    options = getattr(ernie_pt, name.title().replace("_", "") + "Options")(**CALLS[name], threads=ASKED)
    getattr(ernie_pt, name)(options)
    assert set(seen.values()) == {(ASKED, ASKED)} and pools() == (1, 1)


FRESH = """
import sys, psutil
from ernie_pt.cli import encode, main

def run(options, real=encode.run):
    assert "paddle" not in sys.modules
    real(options)
    from ernie_pt.kernels.cpu.native import thread_count
    print(thread_count(), psutil.Process().num_threads())

encode.run = run
main.main(sys.argv[1:])
"""


@pytest.mark.soak
def test_it_holds_for_libraries_that_load_later_and_wins_over_the_environment(tmp_path):
    def count(threads, environment):
        flags = [
            "--texts",
            *["a b"] * 50,
            "--out",
            tmp_path / "out.npy",
            "--no_fused_ops",
            "--threads",
            threads,
        ]
        env = {"OMP_NUM_THREADS": environment, "OPENBLAS_NUM_THREADS": "1", "RAYON_NUM_THREADS": "9"}
        printed = run_python("-c", FRESH, "encode", STORED / "tuned-v2", *flags, env=env).stdout
        return tuple(map(int, printed.split()[-2:]))

    (one, few), (three, more) = count(1, "2"), count(3, "1")
    assert (one, three) == (1, 3)
    assert few + 3 <= more < few + 9  # the tokenizer's pool has three, and not the environment's nine


@pytest.mark.soak
def test_the_doctors_checks_run_on_them():
    findings = ernie_pt.doctor(ernie_pt.DoctorOptions(launcher=False, threads=ASKED))
    assert any(f"threads: {ASKED};" in each.text for each in findings)


def test_the_builders_of_shards_get_no_more_cores_and_a_failure_puts_all_back(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cpu, "_read", lambda path: "")
    before = dict(os.environ)
    with pytest.raises(ZeroDivisionError), threads_of(demo.Options(threads=3)):
        assert cpu.usable_cores() == 3
        raise ZeroDivisionError
    assert cpu.usable_cores() == 64 and os.environ == before and pools() == (1, 1)


@pytest.mark.parametrize("threads", [0, -1, 100_000])
def test_an_impossible_number_is_refused(threads):
    with pytest.raises(SystemExit, match=f"--threads is {threads}, but must be between 1 and"):
        run_here("fill-mask", "absent", "[MASK]", f"--threads={threads}")


def test_every_command_that_runs_a_model_has_it():
    without = [name for name in COMMANDS if f"{name} --threads" not in flags_of(name)]
    assert without == ["vocab", "build", "report"]
