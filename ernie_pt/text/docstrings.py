"""English prose that every Python has: the documentation strings of its standard library."""

import ast
import re
import sysconfig
import warnings
from collections.abc import Iterator
from pathlib import Path

_SKIPPED_FOLDERS = {"test", "tests", "idle_test", "site-packages", "dist-packages", "lib2to3", "encodings"}
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_WORD = re.compile(r"[(\"']?[A-Za-z][a-z'-]*[.,;:)\"']*")


def standard_library_prose() -> Iterator[tuple[str, str]]:
    """Yield each module's name, and its paragraphs, one a line. The source is parsed, never imported."""
    root = Path(sysconfig.get_path("stdlib"))
    for path in sorted(root.glob("*.py")) + sorted(
        path
        for folder in root.iterdir()
        if folder.name not in _SKIPPED_FOLDERS
        for path in folder.glob("**/*.py")
    ):
        parts = path.relative_to(root).with_suffix("").parts
        if not _SKIPPED_FOLDERS.intersection(parts) and (paragraphs := dict.fromkeys(_paragraphs(path))):
            yield ".".join(parts), "\n".join(paragraphs)


def _paragraphs(path: Path) -> Iterator[str]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError, OSError):
        return
    for docstring in _docstrings(tree):
        for paragraph in re.split(r"\n\s*\n", docstring):
            words = paragraph.split()
            plain = sum(_WORD.fullmatch(word) is not None for word in words)
            if len(words) >= 5 and plain >= 0.8 * len(words) and paragraph.rstrip().endswith("."):
                yield " ".join(words)


def _docstrings(node: ast.AST) -> Iterator[str]:
    if isinstance(node, _DOCUMENTED):
        yield ast.get_docstring(node) or ""
        for child in node.body:
            yield from _docstrings(child)
