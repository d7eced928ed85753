"""Kinds of value that recur in a crew file: templates and checks."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from moot.agents.checks import wants
from moot.core.errors import Fault, Location
from moot.core.plugins import plugin, reference_to
from moot.core.references import resolve_function
from moot.core.templates import Names, path_problem, placeholders
from moot.guard.tool import context_parameter

BUILT_IN_NAMES = ("task", "scope", "item", "index")


def template_faults(template: str | None, names: Names, location: Location) -> Iterator[Fault]:
    """A fault at `location` for each placeholder that is not among `names`."""
    for path in dict.fromkeys(placeholders(template or "")):
        if problem := path_problem(path, names, "placeholder"):
            yield Fault(location, problem + f" (write {{{{{path}}}}} to keep the braces)")


def _check(value: Any) -> Any:
    check = resolve_function(plugin("check", value) if isinstance(value, str) and ":" not in value else value)
    parameters = inspect.signature(check).parameters
    required = {name for name, each in parameters.items() if each.default is each.empty} - {context_parameter(check)}
    if not wants(check) or required - set(wants(check)):
        raise ValueError("a check's parameters are filled by name: it takes `reply`, `input` or both")
    return check


Check = Annotated[Callable[..., Any], PlainValidator(_check, json_schema_input_type=str), PlainSerializer(reference_to)]
