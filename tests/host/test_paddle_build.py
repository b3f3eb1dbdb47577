"""A wrong Paddle is named, with the command that mends it, before it is imported."""

import logging
import re

import pytest

from ernie_pt import InputError, finetune
from ernie_pt.host import paddle_build
from tests.support import ROOT, finetuning, run_python
from tests.support.paddle_builds import install


@pytest.fixture
def check(tmp_path, monkeypatch):
    def run(visible="", **builds):
        monkeypatch.syspath_prepend(install(tmp_path, **builds))
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        paddle_build.require_usable.__wrapped__()

    return run


@pytest.fixture
def warnings(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("ernie_pt"), "propagate", True)
    return caplog


@pytest.mark.parametrize(
    "builds, visible, command",
    [
        ({"paddlepaddle": "2.6.2"}, "", f"paddlepaddle && {paddle_build.CPU_INSTALL}"),
        ({"paddlepaddle": "2.6.2"}, "0,1", f"paddlepaddle && {paddle_build.GPU_INSTALL}"),
        ({"paddlepaddle_gpu": "2.6.2"}, "", f"paddlepaddle-gpu && {paddle_build.GPU_INSTALL}"),
        (
            {"paddlepaddle": "3.3.1", "paddlepaddle_gpu": "2.6.2"},
            "",
            f"paddlepaddle paddlepaddle-gpu && {paddle_build.GPU_INSTALL}",
        ),
    ],
)
def test_paddle_2_is_refused_with_the_build_that_suits(check, builds, visible, command):
    with pytest.raises(InputError, match=r"2\.6\.2 is installed") as refusal:
        check(visible, **builds)
    assert str(refusal.value).endswith(f"Run: pip uninstall -y {command}")


@pytest.mark.parametrize(
    "builds, said",
    [
        ({"paddlepaddle": "3.3.7"}, ""),
        ({"paddlepaddle": "3.2.0"}, "only 3.3 is tested"),
        ({"paddlepaddle_gpu": "0.0.0"}, "only 3.3 is tested"),
        ({"paddlepaddle": "3.3.1", "paddlepaddle_gpu": "3.3.1"}, "overwritten each other"),
    ],
)
def test_an_install_that_may_work_gets_at_most_a_warning(check, warnings, builds, said):
    check(**builds)
    assert said in warnings.text and bool(said) == ("pip install" in warnings.text)


def test_a_paddle_that_another_one_hides_is_no_fault(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(install(tmp_path / "system", paddlepaddle_gpu="2.6.2"))
    monkeypatch.syspath_prepend(install(tmp_path / "own", paddlepaddle="3.3.1"))
    assert paddle_build.installed() == {"paddlepaddle": "3.3.1"}


@pytest.mark.parametrize("visible, idle", [("0,1", True), ("GPU-8f6e", True), ("", False), ("-1", False)])
def test_gpus_are_idle_only_if_the_job_may_use_them(check, visible, idle):
    check(visible, paddlepaddle="3.3.1")
    assert (paddle_build.GPU_INSTALL in str(paddle_build.idle_gpus())) == idle


def test_the_advice_is_that_of_the_extras_and_the_requirements():
    project, index = (ROOT / "pyproject.toml").read_text(), (ROOT / "requirements-gpu.txt").read_text()
    for extra, command in (("cpu", paddle_build.CPU_INSTALL), ("gpu", paddle_build.GPU_INSTALL)):
        wanted = re.findall(r'"(.*?)"', re.search(rf"^{extra} = \[(.*?)\]$", project, re.M | re.S)[1])
        assert re.findall(r'"(.*?)"', command) == [each for each in wanted if "setuptools" not in each]
    assert re.search(r"^--extra-index-url .*", index, re.M)[0] in paddle_build.GPU_INSTALL


# As beside the real Paddle 2, the process dies if it loads the shards' gzip library after Paddle.
EVERY_WAY_IN = """
import os, sys
sys.addaudithook(lambda event, what: event == "import" and what[0] == "indexed_gzip"
                 and "paddle" in sys.modules and os._exit(139))
import ernie_pt
from ernie_pt.cli.main import run_command

def command():
    run_command(name, ["--data_dir", "x", "--save_dir", "x"])

def after_paddle():
    import paddle
    getattr(ernie_pt, name)

# These import Paddle only for a model that is not an ONNX export.
USES = {
    "predict": lambda: ernie_pt.PredictOptions(model=sys.argv[1], file=["red"]),
    "evaluate": lambda: ernie_pt.EvaluateOptions(model=sys.argv[1], file=[{"text": "red", "label": "red"}]),
    "fill_mask": lambda: ernie_pt.FillMaskOptions(model=sys.argv[1], texts=["[MASK]"]),
    "encode": lambda: ernie_pt.EncodeOptions(model=sys.argv[1], texts=["red"]),
}

def python():
    function = getattr(ernie_pt, name)
    function(USES[name]())

names = "pretrain distill finetune compare fit predict fill_mask evaluate encode generate ErnieModel".split()
for way, name in [(command, "pretrain"), *((way, name) for way in (python, after_paddle) for name in names)]:
    if not os.fork():
        try:
            way()
        except (ernie_pt.InputError, SystemExit) as error:
            os._exit("2.6.2 is installed" not in str(error) or "\\n" in str(error))
        os._exit(2)
    if status := os.wait()[1]:
        print(way.__name__, name, status)
"""


@pytest.mark.soak
def test_every_way_in_meets_the_refusal_before_the_crash(tmp_path):
    folder = install(tmp_path, paddlepaddle="2.6.2")
    tasks = finetuning.write_tasks(tmp_path, colour=finetuning.made_up(tmp_path, "colour", "classification"))
    finetune(finetuning.options(tasks, model := tmp_path / "tuned"))
    result = run_python("-c", EVERY_WAY_IN, model, env={"PYTHONPATH": f"{folder}:{ROOT}"}, cwd=tmp_path)
    assert result.stdout == "", result.stderr
