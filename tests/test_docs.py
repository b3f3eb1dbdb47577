"""The manual is true to the code: its examples run, its links lead somewhere, and its flags exist."""

import re
import shutil
from collections import Counter
from dataclasses import fields
from functools import cache
from importlib import import_module
from importlib.util import find_spec

import pytest

import ernie_pt
from ernie_pt.cli import reference
from ernie_pt.cli.main import COMMANDS
from tests.support import ROOT, STORED, run_python
from tests.test_interface import flags_of

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FLAG = re.compile(r"(?<![\w-])--[a-z]\w*")
ALL_COMMANDS = [*COMMANDS, "make_pretrain_data"]
LAUNCHER_FLAGS = {"--devices", "--nproc_per_node", "--rank"}


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def read(page):
    return page.read_text("utf-8")


def prose(page):
    return FENCE.sub("", read(page))


def code_spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def command_lines(page):
    """Return the page's inline code, and each line of its shell blocks with continuations joined."""
    blocks = [code for language, code in FENCE.findall(read(page)) if language in ("sh", "console")]
    return code_spans(page) + "".join(blocks).replace("\\\n", " ").splitlines()


def python_program(page):
    """Join the page's Python blocks. Each keeps its line numbers, so a traceback points into the page."""
    text, program = read(page), ""
    for block in FENCE.finditer(text):
        if block[1] == "python":
            program += "\n" * (text.count("\n", 0, block.start(2)) - program.count("\n")) + block[2]
    return program


def anchors(page):
    """Return the anchors that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    counts = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{name}-{n}" if n else name for name, count in counts.items() for n in range(count)}


def links(page):
    """Return the file and the anchor of each relative link and image."""
    targets = [each.partition("#") for each in re.findall(r"\]\(([^)\s]+)\)", prose(page))]
    return [
        ((page.parent / path).resolve() if path else page, anchor)
        for path, _, anchor in targets
        if "://" not in path
    ]


def options_of(command):
    return import_module(f"ernie_pt.cli.{command.replace('-', '_')}").Options


@cache
def flags_in_help(command):
    return {"--config", *(entry.split()[1] for entry in flags_of(command))}


@each_of([page for page in PAGES if python_program(page)])
def test_the_python_examples_run(page, tmp_path):
    # The guides use the model of the README's first run. A stored encoder, without its heads, stands in.
    shutil.copytree(STORED / "tuned-v1", tmp_path / "runs" / "mini", ignore=shutil.ignore_patterns("task*"))
    (tmp_path / "page.py").write_text(python_program(page), "utf-8")
    run_python("page.py", cwd=tmp_path, env={"HF_HUB_OFFLINE": "1"}, timeout=600)


def test_the_python_reference_calls_every_offered_name():
    program = python_program(DOCS / "reference" / "python.md")
    unused = [name for name in ernie_pt.__all__ if not re.search(rf"(?<![\w.]){name}(\(|\.| as )", program)]
    assert unused == []


def test_the_config_reference_has_every_field():
    listed = code_spans(DOCS / "reference" / "model-config.md")
    assert [field.name for field in fields(ernie_pt.ErnieConfig) if field.name not in listed] == []


@each_of(PAGES)
def test_links_images_and_anchors_lead_somewhere(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) - {path for path, _ in links(PAGES[0])} == set()


@each_of(PAGES)
def test_each_command_line_uses_only_the_flags_of_its_command(page):
    for line in command_lines(page):
        if call := re.search(r"(?:ernie-pt |tools/)([a-z][\w-]*)(?:\.py)?(?: |$)(.*)", line):
            command, arguments = call.groups()
            assert command in ALL_COMMANDS, line
            assert set(FLAG.findall(arguments)) - flags_in_help(command) == set(), line


@each_of([page for page in PAGES if page.parent.name in ("guides", "reference")])
def test_a_flag_that_stands_alone_belongs_to_some_command(page):
    named = {flag for span in code_spans(page) if span.startswith("--") for flag in FLAG.findall(span)}
    assert named - LAUNCHER_FLAGS.union(*map(flags_in_help, ALL_COMMANDS)) == set()


@each_of(PAGES)
def test_the_paths_and_modules_that_a_page_names_exist(page):
    code = "\n".join(command_lines(page))
    folders = "benchmarks|docs|ernie_pt|examples|propeller_data|tests|tools"
    paths = re.findall(rf"(?<![\w./-])(?:{folders})/[\w./-]*", code)
    assert [path for path in paths if not (ROOT / path).exists()] == []
    assert [name for name in re.findall(r"python -m ([\w.]+)", code) if not find_spec(name)] == []


def test_the_flag_reference_is_current():
    remedy = "run python -m ernie_pt.cli.reference > docs/reference/flags.md"
    assert read(DOCS / "reference" / "flags.md") == reference.page(), remedy


@pytest.mark.parametrize("command", ALL_COMMANDS)
def test_the_flag_reference_lists_what_the_help_of_a_command_does(command):
    section = reference.page().split(f"\n## {command}\n")[1].split("\n## ")[0]
    listed = re.findall(r"^\| `(--\w+)", section, re.MULTILINE)
    # The help shows a switch in both forms, and the page only in the one that changes the default.
    in_help = {flag.replace("--no_", "--") for flag in flags_in_help(command)} - {"--help", "--config"}
    assert sorted(flag.replace("--no_", "--") for flag in listed) == sorted(in_help)


def test_each_group_of_the_flag_reference_is_a_class_of_options():
    classes = {kind.__name__ for command in ALL_COMMANDS for kind in options_of(command).__mro__}
    assert reference.GROUPS.keys() - classes == set()
