import runpy
import sys

import pytest

from tests.support import ROOT


@pytest.fixture
def run_example(monkeypatch, capsys, tmp_path):
    def run(name, *flags):
        monkeypatch.syspath_prepend(ROOT / "examples")
        flags = ("--save_dir", tmp_path / "run", "--threads", 1, *flags)
        monkeypatch.setattr(sys, "argv", [name, *map(str, flags)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr()

    return run


def test_addition_starts_to_learn(run_example):
    printed = run_example("addition.py", "--epochs", 1)
    assert int(printed.out.split()[2]) > 20  # the likeliest sum is right 10 times in 1,000
    assert "epoch 1/1 test: loss 1." in printed.err  # a guess has a loss of 2.30


def test_characters_continues_a_text_past_its_block_size(run_example, tmp_path):
    line = "the quick brown fox 跳过 a lazy dog.\n"
    (tmp_path / "text.txt").write_text(line * 80, "utf-16")
    flags = ["--text", tmp_path / "text.txt", "--epochs", 12, "--prompt", "the q", "--temperature", 0]
    assert run_example("characters.py", *flags, "--length", 2 * len(line) - 5).out == 2 * line
    with pytest.raises(SystemExit, match="characters that the text lacks"):
        run_example("characters.py", *flags, "--prompt", "Q")
