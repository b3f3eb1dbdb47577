"""Every import path that a release offered still gives its names, and type checkers see the top-level ones.

`stored/import_paths.txt` was made from the first release. A line is `module:name`, `module:Class.member`, or
one argument of such a call, in the form of `stored/interface.txt`.
"""

import functools
import inspect
import re
from importlib import import_module

import ernie_pt
from tests.support import ROOT, STORED, run_python
from tests.test_interface import call_of

OFFERED = (STORED / "import_paths.txt").read_text().splitlines()


def entries_of(path):
    module, name = path.split(":")
    try:
        value = functools.reduce(getattr, name.split("."), import_module(module))
    except (ImportError, AttributeError):
        return set()
    return call_of(path, value) if inspect.isfunction(value) or is_our_class(value) else {path}


def is_our_class(value):
    ours = inspect.isclass(value) and str(value.__module__).startswith(("ernie_pt", "propeller_data"))
    return ours and not issubclass(value, BaseException)


def test_every_offered_path_imports_and_takes_its_arguments():
    paths = {line.partition("(")[0] for line in OFFERED}
    assert sorted(set(OFFERED).difference(*map(entries_of, paths))) == []


def test_an_old_path_gives_the_object_of_the_top_level():
    found = [re.fullmatch(r"(ernie_pt[\w.]+):(\w+)", line) for line in OFFERED]
    homes = {each[2]: each[1] for each in found if each and each[2] in ernie_pt.__all__}
    assert len(homes) == 37
    for name, module in homes.items():
        assert getattr(import_module(module), name) is getattr(ernie_pt, name)


def test_old_paths_work_in_every_form_of_import_and_without_paddle():
    script = """
import sys
sys.modules["paddle"] = None
import propeller_data.records
from propeller_data import manifest
from propeller_data.corpus import *
from ernie_pt.jobs.export import ExportOptions
from ernie_pt.jobs.pretrain_options import PretrainOptions
import ernie_pt.jobs.pretrain
print(Corpus.__name__, open_corpus.__name__, manifest.Manifest.__name__)
print(propeller_data.records.Document.__name__)
"""
    assert run_python("-c", script).stdout.split() == ["ShardSet", "open_corpus", "Manifest", "Document"]


def test_a_type_checker_knows_each_top_level_name_and_no_other(tmp_path):
    lines = [
        "import ernie_pt",
        *(f"reveal_type(ernie_pt.{name})" for name in ernie_pt.__all__),
        "ernie_pt.pretrian",
    ]
    (tmp_path / "program.py").write_text("\n".join(lines))
    flags = ["--cache-dir", tmp_path / "cache", "--no-site-packages", "--follow-imports", "silent"]
    said = run_python("-m", "mypy", *flags, tmp_path / "program.py", check=False, cwd=ROOT).stdout
    types = re.findall(r'Revealed type is "(.*)"', said)
    assert len(types) == len(ernie_pt.__all__) and all(
        each.startswith(("def ", "Overload")) for each in types
    ), said
    assert re.findall(r'error: Module has no attribute "(\w+)"', said) == ["pretrian"]
