import json

import psutil
import pytest

from ernie_pt import DoctorOptions, doctor
from ernie_pt.jobs.doctor import device, host
from ernie_pt.kernels.cpu import layers
from ernie_pt.kernels.reference import layers as reference
from tests.support import run_cli, run_python


def by_subject(findings):
    return {finding.subject: finding for finding in findings}


def test_without_paddle_it_says_what_to_install(tmp_path):
    script = "import sys; sys.modules['paddle'] = None; from ernie_pt.cli.main import main; main()"
    result = run_python("-c", script, "doctor", check=False, cwd=tmp_path)
    assert result.returncode == 1 and result.stderr == "" and list(tmp_path.iterdir()) == []
    assert "ok      disk" in result.stdout and "failed  Paddle    not installed" in result.stdout
    assert (host.GPU_INSTALL if host.has_nvidia_driver() else host.CPU_INSTALL) in result.stdout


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
    for name in ("paddlepaddle", "paddlepaddle_gpu"):
        (tmp_path / f"{name}-3.3.1.dist-info").mkdir()
        (tmp_path / f"{name}-3.3.1.dist-info" / "METADATA").write_text(f"Name: {name}\nVersion: 3.3.1\n")
    monkeypatch.syspath_prepend(tmp_path)
    found = host.paddle_install()
    assert found.status == "failed" and "pip uninstall paddlepaddle paddlepaddle-gpu" in found.remedy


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


@pytest.mark.interop
def test_a_sound_install_passes_and_nothing_is_left_behind(tmp_path):
    # A cluster's settings must not lead the launcher's check to another host, or, as here, to none.
    env = {"TMPDIR": str(tmp_path), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "none"}
    printed = run_cli("doctor", "--json", "--save_dir", "new/run", cwd=tmp_path, env=env, timeout=400).stdout
    found = {finding["subject"]: finding for finding in json.loads(printed)["findings"]}
    assert [found[name]["status"] for name in ("Paddle", "operators", "launcher")] == ["ok"] * 3
    assert all(finding["remedy"] for finding in found.values() if finding["status"] != "ok")
    assert list(tmp_path.iterdir()) == []
