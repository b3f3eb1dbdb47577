"""Keeps the import paths of earlier releases working, from one table for each package."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any


class OldPaths(MetaPathFinder, Loader):
    """Serves a table of `old module: new module` and `old module:name: new module:name`, within `package`.

    Python asks it only for a module that has no file. A package that has taken an old module's name serves
    that module's names by `__getattr__ = OLD_PATHS.names_of(__name__)`.
    """

    def __init__(self, package: str, moved: Mapping[str, str]) -> None:
        self._moved = {f"{package}.{old}": f"{package}.{new}" for old, new in moved.items()}
        sys.meta_path.append(self)

    def names_of(self, module: str) -> Callable[[str], Any]:
        """Make the `__getattr__` of the old `module`. It imports a name's new home at first use."""

        def find(name: str) -> Any:
            if f"{module}:{name}" in self._moved:
                return resolve_name(self._moved[f"{module}:{name}"])
            if name == "__all__" and module in self._moved:
                return self._public_names(module)
            if module in self._moved and not name.startswith("__"):
                return getattr(import_module(self._moved[module]), name)
            raise AttributeError(f"module {module!r} has no attribute {name!r}")

        return find

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname in self._moved else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = self.names_of(module.__name__)

    def _public_names(self, module: str) -> list[str]:
        """List what `from module import *` gives."""
        renamed = [old.partition(":")[2] for old in self._moved if old.startswith(f"{module}:")]
        return [name for name in vars(import_module(self._moved[module])) if name[0] != "_"] + renamed
