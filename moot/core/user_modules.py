"""Runs a crew's Python files so that each can import its neighbours, and no other folder's.

Python has one table of modules, where two folders' `helpers` would collide. The first folder keeps the plain name, so
that pickles and child processes find its modules. Any other's goes into a package named for that folder, whose files
run with an `__import__` that reads `helpers` as that package's. A function keeps the builtins of its file, so this
holds for imports that run later, on any thread.
"""

from __future__ import annotations

import builtins
import hashlib
import importlib
import re
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

FILE_PREFIX, FOLDER_PREFIX = "_moot_file_", "_moot_folder_"

_folders: dict[Path, _Folder] = {}


def import_file(path: Path) -> ModuleType:
    """The module of a file that a crew names. It is run again only if the file has changed."""
    source = path.read_bytes()
    name = FILE_PREFIX + _digest(bytes(path) + source)
    if name not in sys.modules:
        folder = _folders.get(path.parent) or _folders.setdefault(path.parent, _Folder(path.parent))
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # as a script's folder is
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        folder.adopt(module)
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def import_named(name: str, near: Path) -> ModuleType:
    """A module by its dotted name. It may be the neighbour of a file that was imported, preferably in `near`."""
    if near in _folders and (own := _folders[near].qualify(name)) != name:
        return importlib.import_module(own)
    holders = [] if near in _folders else [folder for folder in list(_folders.values()) if folder.holds(name)]
    if len({folder.qualify(name) for folder in holders}) > 1 and not _is_the_apps(name):
        raise ImportError("several folders have a module of this name; name its file, as ./file.py:name")
    return importlib.import_module(name)


def source_of(module: ModuleType) -> str:
    """The path that `import_file` takes for this module, or else the name that `import_named` does."""
    return str(module.__file__) if module.__name__.startswith(FILE_PREFIX) else as_written(module.__name__)


def as_written(text: str) -> str:
    """With modules named as their users import them, not under their folder's package."""
    return re.sub(rf"{FOLDER_PREFIX}\w+\.", "", text)


class _Folder:
    """One folder's modules, as a package. It is also the import system's finder for that package."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._package = FOLDER_PREFIX + _digest(bytes(path))
        self._names: dict[str, str] = {}  # as written, and as imported
        spec = ModuleSpec(self._package, None)
        spec.submodule_search_locations = [str(path)]
        sys.modules.setdefault(self._package, module_from_spec(spec))
        sys.meta_path.insert(0, self)

    def adopt(self, module: ModuleType) -> None:
        """Make the imports of a module that is about to run go through this folder."""
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}

    def qualify(self, name: str) -> str:
        """The name to import, when a file of this folder asks for `name`."""
        top, dot, rest = name.partition(".")
        if top not in self._names:
            if top in sys.stdlib_module_names or not (neighbour := PathFinder.find_spec(top, [str(self._path)])):
                return name
            self._names.setdefault(top, self._choose(neighbour))
        return self._names[top] + dot + rest

    def holds(self, name: str) -> bool:
        """Whether a file of this folder has imported a neighbour by this name."""
        return name.partition(".")[0] in self._names

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Find a module of this folder as Python would, and see that it is adopted."""
        top = name.partition(".")[0]
        spec = PathFinder.find_spec(name, path) if top == self._package or top in self._names else None
        if (
            not spec
            or not isinstance(spec.loader, SourceFileLoader)
            or self._path not in Path(spec.loader.path).parents
        ):
            return None
        spec.loader = _Loader(name, spec.loader.path, self)
        return spec

    def _choose(self, neighbour: ModuleSpec) -> str:
        name = neighbour.name
        usual = _spec_of(name)
        is_ours = usual is not None and _homes(usual) == {self._path}
        if usual and (name in sys.modules if is_ours else _wins(usual, neighbour)):
            return name
        for known, module in list(sys.modules.items()):  # the app may have imported it as part of a package
            is_namesake = known.endswith(f".{name}") and not known.startswith(FOLDER_PREFIX)
            if is_namesake and (spec := getattr(module, "__spec__", None)) and self._path in _homes(spec):
                return known
        return name if is_ours else f"{self._package}.{name}"

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] | None = (), level: int = 0
    ) -> ModuleType:
        qualified = name if level else self.qualify(name)
        module = builtins.__import__(qualified, globals, locals, fromlist, level)
        if fromlist or qualified == name:
            return module
        return sys.modules[self.qualify(name.partition(".")[0])]  # `import a.b` binds `a`


class _Loader(SourceFileLoader):
    """Loads a neighbour, whose own imports go through its folder too."""

    def __init__(self, name: str, path: str, folder: _Folder) -> None:
        super().__init__(name, path)
        self._folder = folder

    def exec_module(self, module: ModuleType) -> None:
        self._folder.adopt(module)
        super().exec_module(module)


def _wins(usual: ModuleSpec, neighbour: ModuleSpec) -> bool:
    """Whether the module that Python finds hides a neighbour: an installed one does, and the app's or a crew's not."""
    if neighbour.origin is None:  # a folder with no __init__.py, which may hold only data
        if not any(next(Path(place).rglob("*.py"), None) for place in neighbour.submodule_search_locations or ()):
            return True
    elif usual.origin is None:
        return False
    script = Path(getattr(sys.modules["__main__"], "__file__", None) or "script")
    return _homes(usual).isdisjoint([*_folders, Path.cwd(), script.resolve().parent])


def _is_the_apps(name: str) -> bool:
    """Whether Python finds this module elsewhere than in a crew's folder."""
    usual = _spec_of(name.partition(".")[0])
    return usual is not None and _homes(usual).isdisjoint(_folders)


def _spec_of(name: str) -> ModuleSpec | None:
    try:
        return find_spec(name)
    except ValueError:  # a module that was put into `sys.modules` by hand
        return ModuleSpec(name, None, origin="by hand")


def _homes(spec: ModuleSpec) -> set[Path]:
    """The folders that a module or package lies in."""
    places = spec.submodule_search_locations or ([spec.origin] if spec.origin and spec.has_location else [])
    return {Path(place).parent.resolve() for place in places}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
