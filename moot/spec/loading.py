"""Loads a file into its model, and reports all of its faults together."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from moot.core.errors import CrewError, Fault, Location, suggestion_in, unknown
from moot.core.messages import well_formed
from moot.core.plugins import existing_file
from moot.core.settings import LOADING, MAX_FAULTS, details_of, fault_of, folder, refuse
from moot.engine.protocol import Protocol
from moot.spec.yaml_reader import Document, read_yaml

M = TypeVar("M", bound=BaseModel)

MAX_PASSES = 12
MAX_FILES_DEEP = 10
SCENARIO_FILE = "scenario.yaml"
NAMED_SECTIONS = ("agents", "inputs", "tools")

# What came of each nested file in this load, so that one named many times is read once.
_NESTED: ContextVar[dict[tuple[type, Path], Any]] = ContextVar("nested")


class _PlaceholderProtocol(Protocol):
    """Takes the place of a protocol that cannot be read, so that the rest of its crew is still checked."""

    async def play(self, run: Any, task: str) -> None: ...


@cache
def shipped(kind: str) -> dict[str, Path]:
    """The role cards or ready crews that come with Moot."""
    found = (Path(str(file)) for file in files(f"moot.{kind}s").iterdir())
    return {file.stem: file for file in sorted(found) if file.suffix == ".yaml"}


@cache
def shipped_scenarios() -> dict[str, Path]:
    """The scenarios that come with Moot."""
    found = (Path(str(each)) / SCENARIO_FILE for each in files("moot.scenarios").iterdir())
    return {file.parent.name: file for file in sorted(found) if file.is_file()}


def find_scenario(name: str | Path) -> Path | None:
    """The file, if this names a scenario and not a crew."""
    path = Path(name).expanduser()
    if os.path.isfile(path):  # noqa: PTH113 (it never raises)
        data = read_yaml(path.resolve()).data
        return path.resolve() if isinstance(data, dict) and ("cases" in data or "crew" in data) else None
    if os.path.isfile(path / SCENARIO_FILE):  # noqa: PTH113
        return (path / SCENARIO_FILE).resolve()
    return shipped_scenarios().get(str(name))


def find_file(kind: str, name: str | Path, choices: Mapping[str, Path] | None = None) -> Path:
    """A path, or else the name of something shipped."""
    if re.search(r"[/\\]|\.\w", str(name)) or os.path.isfile(folder() / name):  # noqa: PTH113 (it never raises)
        return existing_file(folder(), name, "*.y*ml")
    if str(name) not in (choices := choices or shipped(kind)):
        raise ValueError(f"{unknown(kind, str(name), choices)} (or give the path of a YAML file)")
    return choices[str(name)]


def load_nested(model: type[M], kind: str, name: str | Path) -> M:
    """Load a file that another names, from inside a validator."""
    path = find_file(kind, name)
    if path in LOADING.get():
        raise ValueError("a cycle of files: " + " → ".join(file.name for file in (*LOADING.get(), path)))
    if len(LOADING.get()) > MAX_FILES_DEEP:
        raise ValueError(f"crews are nested past the limit of {MAX_FILES_DEEP} files")
    loaded = _NESTED.get({})
    if (model, path) not in loaded:
        try:
            loaded[model, path] = load_file(model, path)[0]
        except CrewError as error:
            loaded[model, path] = error
    outcome: M | CrewError = loaded[model, path]
    if isinstance(outcome, CrewError):
        refuse(outcome.faults)
        raise outcome
    return outcome


def nested_files() -> list[Path]:
    """From inside a validator: the files that this load has read so far because another named them."""
    return [path for _, path in _NESTED.get({})]


def load_file(model: type[M], path: Path, context: Mapping[str, Any] | None = None) -> tuple[M, Document]:
    """Read a YAML file as this model. Raises CrewError with all of its faults."""
    document = read_yaml(path)
    loaded = load_document(model, document, path, context)
    loaded.__dict__["_file"] = path
    return loaded, document


def file_of(loaded: BaseModel) -> Path | None:
    """The file that it was loaded from, if any. A copy keeps it, however it was changed."""
    return loaded.__dict__.get("_file")


def remember_file(loaded: BaseModel, document: Document) -> None:
    """Let `located` find the lines of faults that show only later, such as a missing input."""
    loaded.__dict__["_document"] = document


def located(loaded: BaseModel, faults: Iterable[Fault]) -> list[Fault]:
    """Faults with their file and line, if what they are in was loaded from a file."""
    document = loaded.__dict__.get("_document")
    return [document.locate(fault) if document and fault.location else fault for fault in faults]


def load_document(model: type[M], document: Document, path: Path, context: Mapping[str, Any] | None = None) -> M:
    """Validate parsed YAML as this model. `path` is where its file is, or will be. Raises CrewError."""
    if not isinstance(document.data, dict):
        keys = " and ".join(f"`{f.alias or name}`" for name, f in model.model_fields.items() if f.is_required())
        raise CrewError([Fault((), f"expected a mapping with {keys or 'keys'}", document.file, 1)])
    if document.data.get("name") is None:
        document.data["name"] = well_formed(path.stem)
    loading, nested = LOADING.set((*LOADING.get(), path)), _NESTED.set(_NESTED.get({}))
    try:
        return _validate(model, document, context)
    finally:
        LOADING.reset(loading)
        _NESTED.reset(nested)


def _validate(model: type[M], document: Document, context: Mapping[str, Any] | None) -> M:
    """One fault can hide others, so set each aside and look again until no new one appears."""
    faults = list(document.faults)
    removed: set[Location] = set()
    for _ in range(MAX_PASSES):
        try:
            loaded = model.model_validate(document.data, context=context)
        except ValidationError as error:
            details = details_of(error)
        else:
            if not faults:
                return loaded
            break
        faults += [document.locate(fault_of(detail)) for detail in details if not _is_consequence(detail, removed)]
        if len(faults) > MAX_FAULTS or not sum(_set_aside(document, detail, removed) for detail in details):
            break
    raise CrewError(_report(faults, document.file))


def _report(faults: list[Fault], file: str) -> list[Fault]:
    """In reading order. A nested file's fault is told once, however many name that file."""
    unique: dict[Fault, Fault] = {}
    for fault in sorted(faults, key=lambda fault: (fault.file != file, fault.file, fault.line or 0)):
        unique.setdefault(fault if fault.file == file else fault._replace(location=()), fault)
    more = [Fault((), "there are more faults; fix these first", file)] if len(unique) > MAX_FAULTS else []
    return [*unique.values()][:MAX_FAULTS] + more


def _is_consequence(detail: Any, removed: set[Location]) -> bool:
    """Whether a fault only follows from what was set aside: it lies there, or speaks of it."""
    fault = fault_of(detail)
    if any(fault.location in (at, at[:-1]) for at in removed):
        return True
    if detail["type"] != "meaning":
        return False
    quoted = set(re.findall(r"['`]([^'`]+)['`]", fault.message)) - {suggestion_in(fault)}
    return any(at[-1] in quoted or (len(at) == 1 and at[0] in NAMED_SECTIONS) for at in removed)


def _set_aside(document: Document, detail: Any, removed: set[Location]) -> bool:
    """Mend a misspelt key, or take out the least that holds the fault. False if there is nothing to be done."""
    location, meant = fault_of(detail).location, detail.get("ctx", {}).get("meant")
    if detail["type"] == "missing" and location == ("protocol",):
        document.data["protocol"] = _PlaceholderProtocol()
        return True
    parent, at = _owner(document.data, location[:-1] if detail["type"] == "missing" else location)
    if not at or detail["type"] == "meaning":
        return False
    value = parent.pop(at[-1])
    if meant and meant not in parent:
        parent[meant] = value
        inside = {old: line for old, line in document.lines.items() if old[: len(at)] == at}
        document.lines |= {(*at[:-1], meant, *old[len(at) :]): line for old, line in inside.items()}
    else:
        removed.add(at)
        if len(at) == 2 and at[0] in ("agents", "inputs"):
            parent[at[-1]] = {}  # others may still refer to it
    return True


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
