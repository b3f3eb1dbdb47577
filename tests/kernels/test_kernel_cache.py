"""A damaged cache of compiled kernels costs one compilation."""

import importlib
import os
import sys

import pytest

pytest.importorskip("numba")
SOURCE = "from ernie_pt.kernels.cpu.jit.scalar import kernel\n@kernel\ndef double(x):\n    return 2 * x\n"


@pytest.mark.parametrize("suffix, share", [("nbi", 0.5), ("nbc", 0.5), ("nbi", 0)])
def test_a_truncated_cache_is_compiled_again_once(tmp_path, monkeypatch, suffix, share):
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    (tmp_path / "doubling.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "doubling", raising=False)
    module = importlib.import_module("doubling")

    def is_loaded_from_the_cache():
        double = importlib.reload(module).double
        assert double(4) == 8
        return bool(double.stats.cache_hits)

    assert [is_loaded_from_the_cache(), is_loaded_from_the_cache()] == [False, True]
    (file,) = tmp_path.glob(f"__pycache__/*.{suffix}")
    os.truncate(file, int(file.stat().st_size * share))
    assert [is_loaded_from_the_cache(), is_loaded_from_the_cache()] == [False, True]
