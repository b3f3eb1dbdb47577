import contextlib
import fcntl
import os
import pty
import re
import struct
import subprocess
import sys
import termios

import pytest

from ernie_pt import InputError, PretrainOptions
from ernie_pt.cli.flags import parse_flags
from ernie_pt.cli.main import COMMANDS
from ernie_pt.jobs.common.options import FillMaskOptions
from tests.support import GOLDEN, refusal, run_python
from tests.support.pretraining import flags

WITHOUT_PADDLE = "import sys; sys.modules['paddle'] = None; from ernie_pt.cli.main import main\n"


def test_help_and_the_data_commands_need_no_paddle(tmp_path):
    commands = [["--help"], *([name, "--help"] for name in COMMANDS)]
    commands += [["vocab", str(GOLDEN / "input.txt"), "--out", "vocab", "--size", "300"]]
    commands += [
        ["build", str(GOLDEN / "input.txt"), "--vocab", "vocab", "--out", "built"],
        ["inspect", "built"],
    ]
    each = f"for command in {commands}:\n try: main(command)\n"
    each += " except SystemExit as end: assert not end.code, end"
    printed = run_python("-c", WITHOUT_PADDLE + each, cwd=tmp_path).stdout
    assert "--max_seqlen" in printed and (tmp_path / "built" / "manifest.json").exists()


def test_without_paddle_one_line_says_what_to_install(tmp_path):
    result = run_python("-c", WITHOUT_PADDLE + "main()", "pretrain", *flags("x", tmp_path), check=False)
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and "pip install" in result.stderr


def test_a_mistyped_command_or_flag_gets_a_suggestion(tmp_path):
    assert "Did you mean pretrain?" in refusal("pretrian")
    assert "--max_steps" in refusal("pretrain", "--save_dir", tmp_path, "--max_stps", 3)
    assert (
        refusal("pretrain", *flags("x", tmp_path, bsz=-1)) == "error: --bsz is -1, but must be at least 1.\n"
    )


def from_config(tmp_path, content, *given, kind=PretrainOptions):
    (tmp_path / "run.yaml").write_bytes(content)
    return parse_flags(kind, [*given, "--config", str(tmp_path / "run.yaml")], None, None)


@pytest.mark.parametrize("encoding, newline", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_options_come_from_a_file_and_flags_win(tmp_path, encoding, newline):
    lines = ["data_dir: [语料, b]", "save-dir: out", "lr: 1e-4", "pair_task: none", "use_amp: yes", "bsz: 3"]
    found = from_config(tmp_path, newline.join(lines).encode(encoding), "--max-steps", "9", "--bsz=4")
    given = {"lr": 1e-4, "pair_task": "none", "use_amp": True, "bsz": 4, "max_steps": 9}
    assert found == PretrainOptions(data_dir=["语料", "b"], save_dir="out", **given)


def test_positional_options_come_from_a_file_too(tmp_path):
    found = from_config(tmp_path, b"texts: a [MASK]\nmodel: m\n", kind=FillMaskOptions)
    assert (found.model, found.texts) == ("m", ["a [MASK]"])


@pytest.mark.parametrize(
    "content, words",
    [
        (b"max_step: 3", "Did you mean max_steps"),
        (b"lr: 1\n  bsz: [", "line 2"),
        (b"- lr", "option: value"),
        (b"use_amp: maybe", "true or false"),
        (b"lr: 1\nlr: 2", "lr.*twice"),
        (b"lr: \xff", "not valid YAML"),
        (b"lr: {a: b}", "lr must be a value"),
        pytest.param(b"lr: " + b"[" * 2000, "nested", id="deep"),
        pytest.param(b"#" * (2**20 + 1), "at most 1 MB", id="huge"),
    ],
)
def test_a_bad_config_file_is_explained(tmp_path, content, words):
    with pytest.raises(InputError, match=rf"run\.yaml.*{words}"):
        from_config(tmp_path, content)


def test_a_terminal_gets_a_bar_with_the_speed_and_the_time_left(tmp_path):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 120, 0, 0))
    command = [sys.executable, "-m", "ernie_pt", "pretrain", *flags(GOLDEN / "shard.gz", tmp_path)]
    shown = b""
    with subprocess.Popen(command, stderr=theirs), contextlib.suppress(OSError):
        os.close(theirs)
        while chunk := os.read(ours, 4096):
            shown += chunk
    assert re.search(r"100%\|.*\| 6/6, loss [\d.]+, .* tokens/s, 00:00 left", shown.decode())
    assert "step 6/6" not in shown.decode()
