"""Loads a file into its model, and reports all of its faults together."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from moot.errors import CrewError, Fault, Location, unknown
from moot.settings import faults_of, refuse
from moot.spec.fields import LOADING, folder
from moot.spec.reading import Document, read_yaml

M = TypeVar("M", bound=BaseModel)

MAX_PASSES = 8
MAX_FILES_DEEP = 10


def shipped(kind: str) -> dict[str, Path]:
    """The role cards or ready crews that come with Moot."""
    found = (Path(str(file)) for file in files(f"moot.{kind}s").iterdir())
    return {file.stem: file for file in sorted(found) if file.suffix == ".yaml"}


def find_file(kind: str, name: str | Path) -> Path:
    """A path, or else the name of something shipped."""
    path = folder() / Path(name).expanduser()
    if path.suffix or len(Path(name).parts) > 1 or path.is_file():
        if path.is_dir() or not path.exists():
            raise ValueError(f"{unknown('file', path.name, [f.name for f in path.parent.glob('*.y*ml')])} ({path})")
        return path.resolve()
    if str(name) not in (choices := shipped(kind)):
        raise ValueError(f"{unknown(kind, str(name), choices)} (or give the path of a YAML file)")
    return choices[str(name)]


def load_nested(model: type[M], kind: str, name: str | Path) -> M:
    """Load a file that another names, from inside a validator."""
    path = find_file(kind, name)
    if path in LOADING.get():
        raise ValueError("a cycle of files: " + " → ".join(file.name for file in (*LOADING.get(), path)))
    if len(LOADING.get()) > MAX_FILES_DEEP:
        raise ValueError(f"crews are nested past the limit of {MAX_FILES_DEEP} files")
    try:
        return load_file(model, path)[0]
    except CrewError as error:
        refuse(error.faults)
        raise


def load_file(model: type[M], path: Path, context: Mapping[str, Any] | None = None) -> tuple[M, Document]:
    document = read_yaml(path)
    if not isinstance(document.data, dict):
        keys = " and ".join(f"`{name}`" for name, field in model.model_fields.items() if field.is_required())
        raise CrewError([Fault((), f"expected a mapping with {keys or 'keys'}", document.file, 1)])
    document.data.setdefault("name", path.stem)
    token = LOADING.set((*LOADING.get(), path))
    try:
        return _validate(model, document, context), document
    finally:
        LOADING.reset(token)


def _validate(model: type[M], document: Document, context: Mapping[str, Any] | None) -> M:
    """One fault can hide others, so set each aside and look again until no new one appears."""
    faults = dict.fromkeys(document.faults)
    removed: set[Location] = set()
    for _ in range(MAX_PASSES):
        try:
            loaded = model.model_validate(document.data, context=context)
        except ValidationError as error:
            found = list(zip(faults_of(error), error.errors(), strict=True))
        else:
            if not faults:
                return loaded
            break
        echoes = {at[:length] for at in removed for length in (len(at) - 1, len(at))}
        news = [(fault, detail) for fault, detail in found if fault.location not in echoes]
        faults |= dict.fromkeys(document.locate(fault) for fault, _ in news)
        if not _set_aside(document, news, removed):
            break
    raise CrewError(sorted(faults, key=lambda fault: (fault.file != document.file, fault.file, fault.line or 0)))


def _set_aside(document: Document, found: list[tuple[Fault, Any]], removed: set[Location]) -> bool:
    changed = False
    for fault, detail in found:
        meant = detail.get("ctx", {}).get("meant")
        parent, at = _owner(document.data, fault.location)
        if not at or detail["type"] in ("missing", "meaning"):
            continue
        value = parent.pop(at[-1])
        changed = True
        if meant and meant not in parent:
            parent[meant] = value
            inside = {old: line for old, line in document.lines.items() if old[: len(at)] == at}
            document.lines |= {(*at[:-1], meant, *old[len(at) :]): line for old, line in inside.items()}
        else:
            removed.add(at)
            if len(at) == 2 and at[0] in ("agents", "inputs"):
                parent[at[-1]] = {}  # others may still refer to it
    return changed


def _owner(data: Any, location: Location) -> tuple[dict[Any, Any], Location]:
    """The innermost mapping on the way to a location, and the way to its key."""
    owner: tuple[dict[Any, Any], Location] = {}, ()
    for depth, key in enumerate(location, 1):
        if isinstance(data, dict) and key in data:
            owner = data, location[:depth]
        elif isinstance(data, dict):
            return {}, ()
        elif not (isinstance(data, list) and isinstance(key, int) and key < len(data)):
            break
        data = data[key]
    return owner
