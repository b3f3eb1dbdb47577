"""The choice of a number format, on imagined cards and on this processor."""

import paddle
import pytest

from ernie_pt.kernels import device
from ernie_pt.kernels.cpu import onednn
from ernie_pt.kernels.precision import choose_precision


@pytest.mark.parametrize(
    "capability, wanted, expected, warning",
    [
        ((9, 0), None, "bf16", ""),
        ((8, 0), "auto", "bf16", ""),
        ((7, 5), None, "fp16", ""),
        ((6, 1), "auto", "fp32", ""),
        ((8, 6), "fp32", "fp32", ""),
        ((8, 6), "fp16", "fp16", ""),
        ((8, 6), "tf32", "tf32", ""),
        ((7, 0), "tf32", "fp32", ""),
        ((7, 5), "bf16", "fp16", "fp16 with loss scaling runs instead"),
        ((6, 1), "fp16", "fp32", "needs compute capability 7.0"),
    ],
)
def test_on_a_gpu(monkeypatch, caplog, capability, wanted, expected, warning):
    flags = {}
    monkeypatch.setattr(device, "on_cuda", lambda: True)
    monkeypatch.setattr(device, "cuda_capability", lambda: capability)
    monkeypatch.setattr(paddle, "set_flags", flags.update)
    assert choose_precision(wanted).name == expected
    assert flags == {"FLAGS_cublas_allow_tf32": expected == "tf32"}
    warnings = "".join(each.getMessage() for each in caplog.records if each.levelname == "WARNING")
    assert warning in warnings and bool(warning) == bool(warnings)


def test_a_paddle_without_the_tf32_flag_runs_fp32(monkeypatch):
    """The CPU build has no such flag either."""
    monkeypatch.setattr(device, "on_cuda", lambda: True)
    monkeypatch.setattr(device, "cuda_capability", lambda: (8, 0))
    assert choose_precision("tf32").name == "fp32"


@pytest.mark.parametrize("has_bf16", [False, True])
def test_on_the_cpu_only_auto_asks_for_bf16(monkeypatch, caplog, has_bf16):
    monkeypatch.setattr(onednn, "has_bf16_instructions", lambda: has_bf16)
    monkeypatch.setattr(onednn, "check", lambda: None)
    assert choose_precision("auto").name == ("bf16" if has_bf16 else "fp32")
    assert choose_precision("auto", fused_ops=False).name == choose_precision(None).name == "fp32"
    assert not caplog.text
