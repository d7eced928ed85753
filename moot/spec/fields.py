"""Kinds of value that recur in a crew file: references to code, and templates."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from moot.agents.checks import wants
from moot.errors import Fault, Location
from moot.guard.tool import context_parameter
from moot.plugins import load_code, plugin, reference_to
from moot.settings import folder
from moot.templates import Names, path_problem, placeholders

BUILT_IN_NAMES = ("task", "scope", "item", "index")


def resolve_code(value: Any) -> Any:
    return load_code(value, folder()) if isinstance(value, str) else value


def _function(value: Any) -> Any:
    if not callable(code := resolve_code(value)):
        raise ValueError("expected a function, as ./file.py:name")
    inspect.signature(code)  # raises ValueError for a built-in that has none
    return code


Function = Annotated[
    Callable[..., Any], PlainValidator(_function, json_schema_input_type=str), PlainSerializer(reference_to)
]


def template_faults(template: str | None, names: Names, location: Location) -> Iterator[Fault]:
    for path in dict.fromkeys(placeholders(template or "")):
        if problem := path_problem(path, names, "placeholder"):
            yield Fault(location, f"{problem} (write {{{{{path}}}}} to keep the braces)")


def _path(value: Any) -> Path:
    if not isinstance(value, str | int | Path) or not str(value).strip() or "\0" in str(value):
        raise ValueError("expected a path, such as ./docs")
    try:
        return (folder() / Path(str(value)).expanduser()).resolve()
    except (OSError, RuntimeError) as error:
        raise ValueError(f"cannot use this path: {error}") from None


# Made absolute at load, from the folder of the file that names it.
LocalPath = Annotated[Path, PlainValidator(_path, json_schema_input_type=str), PlainSerializer(str, return_type=str)]


def _check(value: Any) -> Any:
    check = _function(plugin("check", value) if isinstance(value, str) and ":" not in value else value)
    parameters = inspect.signature(check).parameters
    strangers = {name for name, each in parameters.items() if each.default is each.empty} - {context_parameter(check)}
    if not wants(check) or strangers - set(wants(check)):
        raise ValueError("a check's parameters are filled by name: it takes `reply`, `input` or both")
    return check


Check = Annotated[Callable[..., Any], PlainValidator(_check, json_schema_input_type=str), PlainSerializer(reference_to)]
