"""One endpoint of a declared API, and where each argument goes in its request."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import quote, unquote

from pydantic import BeforeValidator, Field, field_validator, model_validator

from moot import ToolError
from moot.core.secrets import Headers, Pairs
from moot.spec import Settings, Text, expand, unknown

from .parameters import typed_parameters

SLOT = re.compile(r"\$\{\w+\}|\{([\w.-]+)\}")
Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]


class RequestParts(NamedTuple):
    """The parts of one call's request, with its arguments filled in."""

    path: str
    query: list[tuple[str, str]]
    headers: dict[str, str]
    body: dict[str, Any] | None


class Endpoint(Settings):
    """One operation of an API, offered as a tool. `{name}` in its path, query or headers takes that parameter."""

    method: Annotated[Method, BeforeValidator(lambda name: str(name).upper())] = "GET"
    path: Text
    description: Text | None = None
    parameters: dict[str, Any] = Field(default={})
    query: Pairs = Field(default={})
    headers: Headers = Field(default={})

    @field_validator("path")
    @classmethod
    def _is_a_path(cls, path: str) -> str:
        if re.search(r"[?#\s]|://", path) or escapes_base(path):
            raise ValueError("expected a path below `base_url`, such as /orders/{id}; a query goes under `query`")
        return "/" + path.lstrip("/") if path else path

    @model_validator(mode="after")
    def _names_its_parameters(self) -> Self:
        if self.arguments.get("type", "object") != "object":
            raise ValueError("`parameters` gives each parameter's name and type, such as {id: int}")
        if undeclared := self._placed - self.parameters.keys():
            raise ValueError(unknown("parameter", min(undeclared), self.parameters))
        if optional := _slots(self.path) - set(self.arguments.get("required", ())):
            raise ValueError(f"'{min(optional)}' is in the path, so it cannot be optional")
        return self

    @property
    def acts(self) -> bool:
        """Whether a call may change something."""
        return self.method != "GET"

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """The parameters as a JSON Schema."""
        return typed_parameters(self.parameters).reply_schema if self.parameters else {}

    @cached_property
    def _placed(self) -> set[str]:
        return _slots(" ".join([self.path, *self.query.values(), *self.headers.values()]))

    def fill(self, arguments: dict[str, Any]) -> RequestParts:
        """One call's request. An argument that no placeholder takes goes in the body, or the query if there is none."""
        given = {name: value for name, value in arguments.items() if value is not None}
        path = quote(_fill(self.path, given, lambda text: quote(text, safe="")), safe="/%:@!$&'()*+,;=")
        if escapes_base(path) or any(given[name] == "" for name in _slots(self.path)):
            raise ToolError("A value in the path cannot be empty, '.' or '..'", "bad_arguments")
        headers = _fill_each(self.headers, given)
        if not all(value.isprintable() for value in headers.values()):
            raise ToolError("A value in a header must be one line of text", "bad_arguments")
        query = list(_fill_each(self.query, given).items())
        rest = {name: value for name, value in given.items() if name not in self._placed}
        if self.method not in ("GET", "DELETE"):
            return RequestParts(path, query, headers, rest)
        for name in sorted(rest.keys() - self.query.keys()):
            query += [(name, _text(each)) for each in (rest[name] if isinstance(rest[name], list) else [rest[name]])]
        return RequestParts(path, query, headers, None)


def escapes_base(path: str) -> bool:
    """Whether some server might read this path as leading elsewhere, once it has decoded it."""
    return not {".", ".."}.isdisjoint(re.split(r"[/\\;]", unquote(unquote(path))))


def _slots(template: str) -> set[str]:
    return set(filter(None, SLOT.findall(template)))


def _fill(template: str, given: dict[str, Any], escape: Callable[[str], str] = str) -> str:
    # In one pass, so that an argument such as "${TOKEN}" stays as the model wrote it.
    return SLOT.sub(lambda slot: escape(_text(given[slot[1]]) if slot[1] else expand(slot[0]).strip()), template)


def _fill_each(templates: dict[str, str], given: dict[str, Any]) -> dict[str, str]:
    return {name: _fill(template, given) for name, template in templates.items() if _slots(template) <= given.keys()}


def _text(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()  # JSON Schema takes 7.0 for an integer
    return value if isinstance(value, str) else json.dumps(int(value) if whole else value, ensure_ascii=False)
