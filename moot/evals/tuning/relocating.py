"""Keeps a crew's paths right when its text is saved in another folder."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from moot.core.json_data import texts_in

# A path, between what may come before it (a local model's) and after it (code's).
REFERENCE = re.compile(r"(local:)?([^\n\0]{1,1000}?)((?<=\.py):[\w.]+)?")
READ_IN = (".yaml", ".yml", ".json")  # a role, a crew or a schema, of which a loaded crew has only the contents


def moved(text: str, meant: Any, source: Path, target: Path) -> str:
    """A text of a file in `source`, for one in `target`. It is a path if the loader made one of it, in `meant`."""
    if not (match := REFERENCE.fullmatch(text)) or text.startswith(("/", "~")):
        return text
    before, name, after = match.groups("")
    path, texts = Path(os.path.realpath(source / name)), set(texts_in(meant, keys=True))
    was_resolved = not texts.isdisjoint(f"{before}{each}{after}" for each in (path, source / name))
    was_read = isinstance(meant, dict) and name.endswith(READ_IN) and os.path.isfile(path)  # noqa: PTH113
    if text in texts or not (was_resolved or was_read):
        return text
    return f"{before}{path if before else _from(target, path)}{after}"


def relative(data: Any, target: Path) -> Any:
    """Data with its absolute paths as seen from a folder. What only looks like one is changed too."""
    if isinstance(data, dict):
        return {relative(key, target): relative(part, target) for key, part in data.items()}
    if isinstance(data, list):
        return [relative(item, target) for item in data]
    if isinstance(data, str) and (match := REFERENCE.fullmatch(data)) and Path(data).is_absolute():
        return _from(target, Path(match[2])) + (match[3] or "")
    return data


def _from(folder: Path, path: Path) -> str:
    """It stays absolute if the two have nothing in common but the root."""
    if path.parts[:2] != folder.parts[:2]:
        return str(path)
    way = Path(os.path.relpath(path, folder)).as_posix()
    return way if way.partition("/")[0] in (".", "..") else f"./{way}"
