"""The process that compiles the kernels computes what later ones, which load them, do."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT

DIGESTS = """
import hashlib
import paddle
from ernie_pt.kernels.cpu.layers import candidates
from ernie_pt.kernels.probes import FP32, _observe
from ernie_pt.kernels.probes.base import Shapes
from ernie_pt.kernels.probes.table import probes_for
from ernie_pt.kernels.sequences import AttentionSpec

probes = probes_for(Shapes({(40, 72)}, {(213, 40)}, {40, 256}, {AttentionSpec(2, 16, 16)}, long_row=77))
for name, operator in candidates().items():
    paddle.seed(1)
    results = [each.tobytes() for probe in probes[name] for each in _observe(probe, operator, FP32)]
    print(name, hashlib.sha256(b"".join(results)).hexdigest())
"""


@pytest.mark.soak
def test_compiled_and_cached_kernels_agree_bit_for_bit(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", DIGESTS]
    first = subprocess.check_output(command, cwd=ROOT, env=environment, text=True)
    assert list(tmp_path.rglob("attention.forward*.nbc")) and "attention" in first
    assert subprocess.check_output(command, cwd=ROOT, env=environment, text=True) == first
