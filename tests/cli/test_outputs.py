"""What commands do to the user's files and terminal: pipes, links, signals, full disks and odd names."""

import json
import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.new_folder import new_folder
from ernie_pt.jobs.common.out_file import out_file, refuse_inputs
from ernie_pt.jobs.report import ReportOptions, report
from ernie_pt.text.printing import ESCAPE_AS_JSON
from tests.support import GOLDEN, Launch, refusal, run_cli
from tests.support.reporting import line, write_run

soak = pytest.mark.soak


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_link_and_a_pipe_are_written_through(tmp_path):
    run = write_run(tmp_path / "run", [line(1)])
    (link := tmp_path / "link.html").symlink_to(target := tmp_path / "pages" / "page.html")
    report(ReportOptions(runs=run, out=link))
    target.chmod(0o600)
    report(ReportOptions(runs=run, out=link))
    assert link.is_symlink() and "</html>" in target.read_text() and target.stat().st_mode & 0o777 == 0o600
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_bytes)
        report(ReportOptions(runs=run, out=pipe))
    assert pipe.is_fifo() and len(received.result()) == target.stat().st_size


def test_an_output_is_never_one_of_the_inputs(tmp_path):
    run = write_run(tmp_path / "run", [line(1)])
    (tmp_path / "page.html").symlink_to(run / "metrics.jsonl")
    with pytest.raises(InputError, match=r"is the input file .*metrics\.jsonl"):
        report(ReportOptions(runs=run, out=tmp_path / "page.html"))
    (run / "vocab.txt").touch()
    os.link(run / "vocab.txt", tmp_path / "hard")
    with pytest.raises(InputError, match=r"is the input file .*vocab\.txt"):
        refuse_inputs(tmp_path / "hard", [None, "owner/published-model", run])


def test_the_next_run_removes_the_scratch_files_of_dead_processes(tmp_path):
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as ended:
        pass
    kept = [f".a.{os.getppid()}.partial", ".a.notes.partial", f".other.{ended.pid}.partial"]
    for name in (*kept, f".a.{ended.pid}.partial"):
        (tmp_path / name).touch()
    for pid in (ended.pid, os.getpid()):
        (tmp_path / f".b.{pid}.partial" / "half").mkdir(parents=True)
    with out_file(tmp_path / "a"), new_folder(tmp_path / "b"):
        pass
    assert names(tmp_path) == sorted([*kept, "a", "b"]) and names(tmp_path / "b") == []


@soak
@pytest.mark.parametrize("moment", ["importing", "working"])
@pytest.mark.parametrize("command", ["encode", "export"])
def test_sigterm_is_a_clean_exit(tmp_path, command, moment):
    inputs = [GOLDEN / "input.txt", "-"]
    flags = {"encode": [*inputs, "--no_fused_ops"], "export": ["--format", "inference"]}[command]
    # The export stays at work, so that the signal cannot come too late.
    script = (
        "import time; from ernie_pt.tokenizer.tokenizer import ErnieTokenizer as T; from pathlib import Path;"
        "T.save_pretrained = lambda self, folder: ((folder / 'waiting').touch(), time.sleep(600));"
        "from ernie_pt.cli.main import main; main()"
    )
    arguments = ["-c", script, command, GOLDEN / "model", *flags, "--out", "out.npy"]
    with Launch(arguments, tmp_path, stdin=subprocess.PIPE) as launch, launch.process.stdin:
        if moment == "importing":  # until just after Paddle has claimed the crash signals
            status = Path(f"/proc/{launch.process.pid}/status")
            caught = lambda: int(status.read_text().partition("SigCgt:")[2].split()[0], 16)  # noqa: E731
            launch.wait_until(lambda: caught() & 1 << (signal.SIGSEGV - 1))
            before = launch.process.cpu_times().user
            launch.wait_until(lambda: launch.process.cpu_times().user > before + 0.02 or names(tmp_path))
        else:
            launch.wait_until(lambda: any(tmp_path.glob(".*" if command == "encode" else ".*/waiting")))
        launch.process.terminate()
        assert launch.finish() == 128 + signal.SIGTERM, launch.output()
        assert "Traceback" not in launch.output() and "FatalError" not in launch.output()
    assert names(tmp_path) == []


@pytest.mark.parametrize(
    "command",
    [
        ["report", "run"],
        ["export", GOLDEN / "model", "--format", "hf"],
        pytest.param(["export", GOLDEN / "model", "--format", "ernie"], marks=soak),
        pytest.param(["export", GOLDEN / "model", "--format", "inference"], marks=soak),
        pytest.param(["vocab", GOLDEN / "input.txt", "--size", 300], marks=soak),
        pytest.param(["build", GOLDEN / "input.txt", "--vocab", GOLDEN / "vocab.txt"], marks=soak),
        pytest.param(["encode", GOLDEN / "model", GOLDEN / "input.txt", "--no_fused_ops"], marks=soak),
    ],
    ids=lambda command: f"{command[0]}-{str(command[-1])[-9:]}",
)
def test_a_file_that_cannot_grow_is_named(tmp_path, command):
    write_run(tmp_path / "run", [line(1)])
    out = "result.html" if command[0] == "report" else "result.npy"
    message = refusal(
        *command,
        "--out",
        out,
        cwd=tmp_path,
        env={"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300)),
    ).partition("error: ")[2]
    assert out in message and "File too large" in message and not any(tmp_path.rglob("*.partial"))


def test_a_terminal_gets_no_escapes_and_only_characters_that_it_has(tmp_path):
    write_run(tmp_path / "run\x1b[2J", [line(1)], tail="bad\n")
    result = run_cli(
        "report", ".", "--out", "图\x1b[31m.html", cwd=tmp_path, env={"PYTHONIOENCODING": "ascii"}
    )
    assert result.stdout == "\\u56fe\\x1b[31m.html\n" and "run\\x1b[2J" in result.stderr
    assert "error: gone\\x1b]0;title\\x07 does not exist" in refusal("report", "gone\x1b]0;title\a")


def test_printed_json_keeps_its_value_in_any_encoding():
    text = "é 图 😀"
    assert json.loads(json.dumps(text, ensure_ascii=False).encode("ascii", ESCAPE_AS_JSON)) == text
