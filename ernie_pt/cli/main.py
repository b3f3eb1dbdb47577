"""`ernie-pt COMMAND ...`: finds the command, and turns a user's mistake into a short message."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module, metadata

from ernie_pt.cli.flags import parse_flags
from ernie_pt.cli.signals import exiting_on_sigterm
from ernie_pt.errors import InputError, did_you_mean
from ernie_pt.host import paddle_build
from ernie_pt.host.exhaustion import explaining_exhaustion
from ernie_pt.host.threads import threads_of
from ernie_pt.text.printing import ESCAPE_AS_JSON, inert
from propeller_data.atomic import naming

COMMANDS = {
    "demo": "run the whole job on text that every Python has",
    "vocab": "train a vocabulary",
    "build": "turn text into shards",
    "inspect": "check shards or a task file, and show statistics and examples",
    "pretrain": "train a model from scratch, or continue a published one",
    "distill": "train a small student from a teacher",
    "finetune": "tune a model on labelled files: one task or several",
    "compare": "fine-tune several models on the same tasks, and tabulate their scores",
    "compress": "turn a fine-tuned model into a fast one for the same task",
    "predict": "label a file with a fine-tuned model",
    "fill-mask": "suggest words for each [MASK] in a text",
    "evaluate": "score a model on shards, raw text or a labelled file",
    "encode": "turn texts into vectors",
    "generate": "continue texts with a causal model",
    "extend": "add words to a model's vocabulary, or lengthen its position table",
    "export": "write a model for another tool, or as ONNX for serving",
    "report": "draw the curves of runs on one HTML page",
    "doctor": "check the install, the devices, the launcher and the disk",
}
_EXIT_ON_SIGTERM = ("predict", "fill_mask", "evaluate", "encode", "generate", "extend", "export", "report")
"""The others save first, or wait in native code, where a handler in Python would never run."""


def main(arguments: Sequence[str] | None = None) -> None:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help"):
        lines = [f"  {name:<10} {summary}" for name, summary in COMMANDS.items()]
        print("usage: ernie-pt COMMAND [--help] ...\n", *lines, sep="\n")
    elif command == "--version":
        print(metadata.version("ernie-pt"))
    elif command.replace("_", "-") in COMMANDS:
        run_command(command.replace("-", "_"), rest, f"ernie-pt {command}")
    else:
        hint = did_you_mean(command, COMMANDS, "ernie-pt --help lists them.")
        sys.exit(f"error: there is no command {command!r}. {hint}")


def run_command(name: str, arguments: Sequence[str] | None = None, program: str | None = None) -> None:
    """Run the module `ernie_pt.cli.<name>`; the scripts in `tools/` enter here."""
    _log_to_stderr()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors=ESCAPE_AS_JSON)
    warnings.filterwarnings(
        "ignore", "No ccache found"
    )  # Paddle's import says so; we compile nothing with it
    try:
        module = import_module(f"ernie_pt.cli.{name}")
        flags = sys.argv[1:] if arguments is None else arguments
        options = parse_flags(module.Options, flags, program, module.__doc__)
        stopping = exiting_on_sigterm() if name in _EXIT_ON_SIGTERM else nullcontext()
        with explaining_exhaustion(options), _naming_output(options), stopping, threads_of(options):
            module.run(options)
        with naming("standard output"):
            sys.stdout.flush()
    except BrokenPipeError:  # as in `... | head`; the flush at exit would complain again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except InputError as error:
        sys.exit(inert(f"error: {error}"))
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(inert(f"error: {place}{error.strerror or error}"))
    except ModuleNotFoundError as error:
        if error.name != "paddle":
            raise
        sys.exit(f"error: this command needs PaddlePaddle. Run: {paddle_build.install_command()}")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)


def _naming_output(options: object) -> AbstractContextManager[None]:
    """Blame the command's output for a full disk, where the error names no file."""
    flag = next((name for name in ("out", "save_dir") if hasattr(options, name)), None)
    return naming(getattr(options, flag) or "standard output") if flag else nullcontext()


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("warning: " if record.levelno >= logging.WARNING else "") + inert(record.getMessage())


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    for package in ("ernie_pt", "propeller_data"):
        logger = logging.getLogger(package)
        logger.handlers = [handler]
        logger.setLevel(logging.INFO)
        logger.propagate = False
    for client in ("httpx", "httpx2"):  # Paddle's import turns on every library's log, each request included
        logging.getLogger(client).setLevel(logging.WARNING)
