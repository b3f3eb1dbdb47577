import os

import pytest

from ernie_pt.host import cpu
from tests.support import run_python


@pytest.mark.parametrize(
    "description, chosen",
    [
        ("AuthenticAMD\nflags: avx avx2 avx512f avx512dq avx512cd avx512bw avx512vl", "7"),
        ("AuthenticAMD\nflags: avx avx2 avx512f avx512cd", "5"),
        ("AuthenticAMD\nflags: avx avx2", "5"),
        ("AuthenticAMD\nflags: avx", None),
        ("GenuineIntel\nflags: avx2", None),
    ],
)
def test_the_mkl_setting_is_the_widest_that_an_amd_processor_has(monkeypatch, description, chosen):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(cpu, "_read", lambda path: description)
    cpu.choose_mkl_path()
    assert os.environ.get("MKL_DEBUG_CPU_TYPE") == chosen


def test_a_container_quota_limits_the_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cpu, "_read", lambda path: "350000 100000\n")
    assert cpu.usable_cores() == 4


@pytest.mark.parametrize(
    "environment, threads",
    [
        ({"OMP_NUM_THREADS": ""}, 12),
        ({"OMP_NUM_THREADS": "1"}, 1),
        ({"OMP_NUM_THREADS": "1", "PADDLE_LOCAL_SIZE": "3"}, 4),  # the launcher's own 1
        ({"OMP_NUM_THREADS": "5", "PADDLE_LOCAL_SIZE": "3"}, 5),
    ],
)
def test_cores_are_shared_among_local_ranks(environment, threads):
    code = "from ernie_pt.host import cpu as m; m.usable_cores = lambda: 12; m._read = lambda _: ''"
    assert int(run_python("-c", f"{code}; print(m.default_threads())", env=environment).stdout) == threads


def test_the_1_that_paddle_writes_is_told_from_the_users():
    code = "import os, sys; sys.modules['paddle'] = os; os.environ['OMP_NUM_THREADS'] = '1'\n"
    code += "from ernie_pt.host import cpu; print(cpu._ASKED_FOR)"
    assert run_python("-c", code, env={"OMP_NUM_THREADS": "1"}).stdout == "1\n"
    assert run_python("-c", code, env={"OMP_NUM_THREADS": ""}).stdout == "None\n"
