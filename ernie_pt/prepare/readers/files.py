"""Expands folders and globs into the files of a corpus."""

import glob
import itertools
import logging
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.prepare.out_folder import OUR_NAMES
from ernie_pt.text.lines import STDIN

log = logging.getLogger(__name__)

_OUR_RECORDS = ("tokenizer_rules.json", "manifest.json", "run.json", "budget.json", "scores/*.json")
"""A folder is ours if it has one of these with a format version: a model, shards, a run or a comparison."""
_SYSTEM_FILES = ("Thumbs.db", "desktop.ini", "__MACOSX")
_BESIDE_COLUMNAR = re.compile(
    r"README\.md|LICENSE(\.\w+)?|dataset_(dict|infos?)\.json|state\.json|cache-\w+\.arrow|.*\.lock"
    r"|_SUCCESS|_(common_)?metadata"
)
"""What the hub, `datasets` and Spark put beside Parquet and Arrow files."""
_TEST_SPLIT = re.compile(r"(^|[/\\-])(test|validation)([/\\]|-\d{5}-of-|\.arrow$)")


def find_files(inputs: list[str], out: Path | None) -> list[str]:
    """Expand folders and globs into distinct files, without those in `out` or in a folder that we wrote."""
    if not inputs or isinstance(inputs, str):
        raise InputError("give a list of files, folders or globs to read, or - for standard input.")
    walker = _Walker(out)
    files: dict[str, str] = {}
    for given in map(str, inputs):
        for file in walker.expand(given):
            files.setdefault(file if file == STDIN else os.path.realpath(file), file)
    if not files:
        raise InputError(
            f"{walker.left_out[0]} is for ernie-pt's own output, so it is not read as text. "
            "If it also holds text, name those files."
        )
    for folder in dict.fromkeys(walker.left_out):
        if not walker.is_out(folder):
            log.info(f"Left out {folder}, which holds ernie-pt's own output.")
    return list(files.values())


class _Walker:
    """Walks folders in a fixed order, and notes those that it leaves out."""

    def __init__(self, out: Path | None) -> None:
        self._out = os.path.realpath(out) if out else None
        self._is_ours = cache(_is_ours)
        self.left_out: list[str] = []

    def is_out(self, folder: str) -> bool:
        return os.path.realpath(folder) == self._out

    def expand(self, given: str) -> list[str]:
        pattern = os.path.expanduser(given)
        if given == STDIN or (os.path.exists(pattern) and not os.path.isdir(pattern)):
            return [pattern]
        before = len(self.left_out)
        if os.path.lexists(pattern):
            found = list(self._files_under(pattern))
        elif matches := sorted(glob.glob(pattern, recursive=True)):
            wanted = (match for match in matches if not self._is_output(match, pattern))
            found = [file for match in wanted for file in self._files_under(match)]
        else:
            hint = " From Python, give the texts themselves as documents=." if " " in given else ""
            raise InputError(f"{given:.300}: no such file or folder.{hint}")
        if not found and len(self.left_out) == before:
            raise InputError(f"{given}: holds no files outside --out.")
        return _without_metadata(found, pattern)

    def _skips(self, folder: str) -> bool:
        if skipped := self.is_out(folder) or self._is_ours(folder):
            self.left_out.append(folder)
        return skipped

    def _is_output(self, match: str, pattern: str) -> bool:
        """Tell whether a glob's match is ours. The folder that the glob spells out may also hold text."""
        spelt = len(list(itertools.takewhile(lambda part: not glob.has_magic(part), Path(pattern).parts)))
        folders = [str(each) for each in Path(match).parents if len(each.parts) > spelt]
        if any(map(self._skips, reversed(folders))):
            return True
        return bool(OUR_NAMES.fullmatch(os.path.basename(match))) and self._is_ours(os.path.dirname(match))

    def _files_under(self, path: str) -> Iterator[str]:
        if not os.path.exists(path) and os.path.islink(path):
            raise InputError(f"{path} is a link to {os.readlink(path)}, which is missing. Mend or remove it.")
        if os.path.isfile(path) and not self.is_out(os.path.dirname(os.path.realpath(path))):
            yield path
        elif os.path.isdir(path) and not self._skips(path):
            for name in sorted(os.listdir(path)):
                child = os.path.join(path, name)
                loops = os.path.islink(child) and Path(path).resolve().is_relative_to(os.path.realpath(child))
                if not name.startswith((".", "~$")) and name not in _SYSTEM_FILES and not loops:
                    yield from self._files_under(child)


def _is_ours(folder: str) -> bool:
    for path in (path for name in _OUR_RECORDS for path in itertools.islice(Path(folder).glob(name), 1)):
        if path.is_file():
            with path.open("rb") as file:
                if re.match(rb'\{\s*"format_version"', file.read(64)):
                    return True
    return False


def _without_metadata(files: list[str], given: str) -> list[str]:
    """Leave out the cards, states and caches of a data set that is stored as Parquet or Arrow."""
    if not any(file.endswith((".parquet", ".arrow")) for file in files):
        return files
    data = [file for file in files if not _BESIDE_COLUMNAR.fullmatch(os.path.basename(file))] or files
    tests = [file for file in data if _TEST_SPLIT.search(file.removeprefix(given))]
    if 0 < len(tests) < len(data):
        log.warning(f"every split of {given} is read, {tests[0]} too. To avoid that, name only the others.")
    return data
