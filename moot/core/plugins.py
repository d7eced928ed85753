"""Finds code by name: through entry points, or in the files and modules that a crew names."""

from __future__ import annotations

import importlib
import inspect
import sys
from functools import cache, reduce
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from moot.core.errors import CrewError, describe, unknown, user_code_location
from moot.core.user_modules import as_written, import_file, import_named, source_of

NOT_IMPORTABLE = "<app>"


@cache
def installed(kind: str) -> dict[str, EntryPoint]:
    """The entry points of one kind, such as `tool` or `provider`, by name. None is loaded."""
    return {point.name: point for point in _entry_points().select(group=f"moot.{kind}s")}


_entry_points = cache(entry_points)  # each call reads every installed package's


@cache
def plugin(kind: str, name: str) -> Any:
    """Load what is installed under this name. Raises ValueError, naming the nearest, if nothing is."""
    if name not in installed(kind):
        raise ValueError(unknown(kind, name, installed(kind)))
    return installed(kind)[name].load()


def plugin_name(kind: str, code: Any) -> str:
    """The name that this code is installed under, or else the reference to it."""
    reference = reference_to(code)
    return next((name for name, point in installed(kind).items() if point.value == reference), reference)


def require(module: str, extra: str) -> Any:
    """Import what an extra installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise CrewError(f"{error.name} is not installed; run: pip install 'moot[{extra}]'") from None


def existing_file(folder: Path, name: str | Path, like: str) -> Path:
    """The file that a crew names. If there is none, the nearest of those `like` it is suggested."""
    try:
        path = (folder / Path(name).expanduser()).resolve()
        if path.exists() and not path.is_dir():
            return path
        others = sorted(file.name for file in path.parent.glob(like))
    except (OSError, RuntimeError) as error:
        raise ValueError(f"cannot open {str(name)[:200]}: {getattr(error, 'strerror', error)}") from None
    raise ValueError(f"{unknown('file', path.name, others)} ({path})")


def load_code(reference: str, folder: Path) -> Any:
    """The object that `./file.py:name` or `package.module:name` stands for."""
    source, _, name = reference.rpartition(":")
    if source == NOT_IMPORTABLE:
        raise ValueError(f"'{name}' lives inside the app that started this run; continue the run from that app")
    if not source or not name:
        raise ValueError(f"'{reference}' does not name code; write ./file.py:name or package.module:name")
    path = existing_file(folder, source, "*.py") if source.endswith(".py") else None
    try:
        module = import_file(path) if path else import_named(source, folder.resolve())
    except (Exception, SystemExit) as error:
        raise ValueError(f"cannot import {source}: {as_written(describe(error))}{user_code_location(error)}") from error
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise ValueError(f"{source}: {unknown('name', name, [n for n in vars(module) if n[0] != '_'])}") from None


def reference_to(code: Any) -> str:
    """The reference that `load_code` turns back into this very object in another process, if there is one."""
    inner = inspect.unwrap(code) if callable(code) else code
    name = getattr(inner, "__qualname__", type(inner).__qualname__)
    module = sys.modules.get(getattr(inner, "__module__", ""))
    found = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)
    if module is None or module.__name__ == "__main__" or found is not code:
        return f"{NOT_IMPORTABLE}:{name}"
    return f"{source_of(module)}:{name}"
