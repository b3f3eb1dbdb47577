import json
from dataclasses import replace

import psutil
import pytest

from ernie_pt import DoctorOptions, InputError, doctor
from ernie_pt.host import paddle_build
from ernie_pt.jobs.doctor import benchmark, device, host
from ernie_pt.jobs.doctor.trial import judge
from ernie_pt.kernels.cpu import layers
from ernie_pt.kernels.operators import Operators
from ernie_pt.kernels.reference import layers as reference
from tests.support import run_cli, run_python
from tests.support.paddle_builds import install


def by_subject(findings):
    return {finding.subject: finding for finding in findings}


def test_without_paddle_it_says_what_to_install(tmp_path):
    script = "import sys; sys.modules['paddle'] = None; from ernie_pt.cli.main import main; main()"
    result = run_python("-c", script, "doctor", check=False, cwd=tmp_path)
    assert result.returncode == 1 and result.stderr == "" and list(tmp_path.iterdir()) == []
    assert "ok      disk" in result.stdout and "failed  Paddle    not installed" in result.stdout
    assert paddle_build.install_command() in result.stdout


@pytest.mark.parametrize(
    "module, fault, remedy",
    [
        ("raise ImportError('libgomp.so.1: cannot open')", "ImportError: libgomp.so.1", "libgomp1"),
        (
            "import os, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); os.kill(os.getpid(), 4)",
            "SIGILL",
            "AVX",
        ),
        ("import time; time.sleep(60)", "no end within", "--timeout"),
    ],
)
def test_a_paddle_that_cannot_start_is_explained(tmp_path, monkeypatch, module, fault, remedy):
    (tmp_path / "paddle.py").write_text(module)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    before = set(psutil.Process().children())
    found = by_subject(doctor(DoctorOptions(save_dir=tmp_path, timeout=0.2 if "sleep" in module else 60)))
    assert found["device"].status == "failed" and "launcher" not in found
    assert fault in found["device"].text and remedy in found["device"].remedy
    assert set(psutil.Process().children()) <= before


def test_two_builds_of_paddle_are_a_failure(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(install(tmp_path, paddlepaddle="3.3.1", paddlepaddle_gpu="3.3.1"))
    found = host.paddle_install()
    assert found.status == "failed" and "pip uninstall -y paddlepaddle paddlepaddle-gpu" in found.remedy


def test_a_wrong_operator_is_named_and_a_right_one_passes(monkeypatch):
    def wrong(*arguments, **named):
        return reference.linear(*arguments, **named) * 1.1

    monkeypatch.setattr(device, "on_cuda", lambda: False)
    monkeypatch.setattr(layers, "candidates", lambda: {"linear": wrong, "layer_norm": reference.layer_norm})
    found = by_subject(device.operators())
    assert found["linear"].status == "warning" and "output is off by" in found["linear"].text
    assert found["operators"].text.startswith("1 of 2") and found["operators"].text.endswith(": layer_norm")


def test_a_folder_that_cannot_be_made_is_a_failure(tmp_path):
    (tmp_path / "file").touch()
    found = host.disk(tmp_path / "file" / "run")
    assert found.status == "failed" and "Not a directory" in found.text and "--save_dir" in found.remedy


def test_the_benchmark_passes_the_fused_operators_and_fails_a_wrong_one(monkeypatch):
    plain, *others = benchmark.trials(4, "tiny")
    assert plain.fused == [] and others[0].fused and plain.losses[-1] < plain.losses[0]
    assert {judge(each, plain).status for each in (plain, *others)} == {"ok"}

    frozen = Operators(adamw_group=lambda slots, step: None)
    monkeypatch.setattr(benchmark, "choose_operators", lambda *arguments: frozen)
    wrong = judge(next(benchmark.trials(4, "tiny")), plain)
    assert wrong.status == "failed" and "from plain fp32's" in wrong.text
    assert "step 2 was not finite" in judge(replace(plain, losses=[9, None, 8, 7]), plain).text


def test_the_benchmarks_file_is_written_after_a_crash_and_names_no_folder(tmp_path, monkeypatch):
    (tmp_path / "paddle.py").write_text("raise ImportError('libcudnn.so.9: cannot open')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    doctor(DoctorOptions(save_dir=tmp_path, benchmark=True, benchmark_file=tmp_path / "out.json"))
    text = (tmp_path / "out.json").read_text()
    assert "libcudnn.so.9" in text and "numpy" in json.loads(text)["versions"] and str(tmp_path) not in text


@pytest.mark.parametrize(
    "bad", [{"benchmark_file": "no/such/folder"}, {"benchmark_model": "bsae"}, {"benchmark_steps": 1}]
)
def test_the_benchmarks_options_are_checked_before_it_runs(bad):
    with pytest.raises(InputError, match=f"--{next(iter(bad))}"):
        DoctorOptions(benchmark=True, **bad)


@pytest.mark.soak
def test_the_benchmark_writes_its_speeds_and_losses(tmp_path):
    flags = ["--benchmark", "--benchmark_model", "tiny", "--benchmark_steps", 4, "--no_launcher"]
    assert "tiny, fused fp32" in run_cli("doctor", *flags, cwd=tmp_path, timeout=600).stdout
    plain, fused, *_ = json.loads((tmp_path / "ernie-pt-benchmark.json").read_text())["trials"]
    assert fused["losses"] == pytest.approx(plain["losses"], abs=0.02) and len(fused["losses"]) == 4
    assert fused["tokens_per_s"] > 0 and fused["share_of_peak"] > 0


@pytest.mark.interop
def test_a_sound_install_passes_and_nothing_is_left_behind(tmp_path):
    # A cluster's settings must not lead the launcher's check to another host, or, as here, to none.
    env = {"TMPDIR": str(tmp_path), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "none"}
    printed = run_cli("doctor", "--json", "--save_dir", "new/run", cwd=tmp_path, env=env, timeout=400).stdout
    found = {finding["subject"]: finding for finding in json.loads(printed)["findings"]}
    assert [found[name]["status"] for name in ("Paddle", "operators", "launcher")] == ["ok"] * 3
    assert all(finding["remedy"] for finding in found.values() if finding["status"] != "ok")
    assert list(tmp_path.iterdir()) == []
