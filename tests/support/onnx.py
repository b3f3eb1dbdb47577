"""ONNX Runtime as any other program would call it."""

import numpy as np
import pytest

from ernie_pt import ExportOptions, export
from ernie_pt.jobs.use.engines.onnx_engine import import_runtime

onnx = pytest.importorskip("onnx", reason="the onnx extra needs Python 3.11")


def exported(model, out, **options):
    export(ExportOptions(model=model, format="onnx", out=out, **options))
    return out


def run_padded(folder, rows, types):
    """Give every output by name. The padding is an ordinary word, which only the mask hides."""
    session = import_runtime("a test").InferenceSession(folder / "model.onnx")
    longest = max(map(len, rows))

    def padded(arrays, value):
        return np.stack([np.pad(each, (0, longest - len(each)), constant_values=value) for each in arrays])

    mask = padded([np.ones_like(row) for row in rows], 0)
    inputs = {"input_ids": padded(rows, 7), "attention_mask": mask, "token_type_ids": padded(types, 0)}
    return dict(zip([each.name for each in session.get_outputs()], session.run(None, inputs), strict=True))


def assert_alike(found, expected, tolerance=1e-4):
    """Compare JSON values, with numbers up to `tolerance`."""
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        found, expected = list(found.values()), list(expected.values())
    if isinstance(expected, list):
        for one, other in zip(found, expected, strict=True):
            assert_alike(one, other, tolerance)
    else:
        assert found == (pytest.approx(expected, abs=tolerance) if isinstance(expected, float) else expected)
