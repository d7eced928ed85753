"""A pydantic model, read from its source, as a crew file's `output`."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import Any

from moot.core.errors import Location
from moot.interop.importing.draft import Draft
from moot.interop.importing.source import Source
from moot.interop.importing.values import Defined, OutsideCall, Scope, is_known, last_word

SCALARS = {name: name for name in ("str", "int", "float", "bool", "dict", "list")} | {"Dict": "dict", "List": "list"}
AS_TEXT = ("HttpUrl", "AnyUrl", "EmailStr", "date", "datetime", "time", "UUID", "Any")
LISTS = ("list", "List", "Sequence", "set", "Set")
LIMITS = {"ge": "min", "min_length": "min", "min_items": "min", "le": "max", "max_length": "max", "max_items": "max"}


class Untranslatable(Exception):
    """Why `output` cannot describe a model."""


def output_of(model: Any, source: Source, draft: Draft, at: Location) -> Any:
    """The `output` for a pydantic model, or None if it must be text. What is lost is noted."""
    name = getattr(model, "name", model)
    path = draft.relative_path(model.scope.file) if isinstance(model, Defined) else "./models.py"
    remedy = f"For the class itself, give `output_schema: {path}:{name}`, which runs that file."
    reader = _Reader(source)
    try:
        output = reader.model(model)
    except Untranslatable as problem:
        draft.note(at, f"Its output is text, since {name} could not be carried over: {problem}. {remedy}")
        return None
    if reader.lost:
        draft.note(at, f"`output` is {name} without {', '.join(reader.lost)}. {remedy}")
    return output


@dataclass
class _Reader:
    """Reads one model and those within it, and lists in `lost` what `output` cannot say."""

    source: Source
    lost: dict[str, None] = field(default_factory=dict)
    within: list[ast.AST] = field(default_factory=list)

    def model(self, model: Any) -> Any:
        if not isinstance(model, Defined) or not isinstance(node := model.node, ast.ClassDef):
            raise Untranslatable(f"{getattr(model, 'name', '') or 'it'} is not a class of this project")
        if node in self.within:
            raise Untranslatable(f"{node.name} holds itself")
        if any(last_word(base).endswith("Enum") for base in node.bases):
            return self._choices([each.value for each in node.body if isinstance(each, ast.Assign)], model.scope)
        self.within.append(node)
        fields: dict[str, Any] = {}
        for base in (self.source.value(base, model.scope) for base in node.bases):
            if isinstance(base, Defined) and isinstance(inherited := self.model(base), dict):
                fields |= inherited
        for each in node.body:
            if isinstance(each, ast.AnnAssign) and not (name := last_word(each.target)).startswith("_"):
                fields[name] = self._field(name, each, model.scope)
            elif any("validator" in last_word(mark) for mark in getattr(each, "decorator_list", ())):
                self.lost["its validators"] = None
        self.within.pop()
        ambiguous = "type" in fields and fields.keys() <= {"type", "items", "min", "max"}  # it would read as one value
        if not fields or (ambiguous and (self.within or len(fields) > 1)):
            raise Untranslatable(f"{node.name} has no fields that `output` can list")
        return fields

    def _field(self, name: str, node: ast.AnnAssign, scope: Scope) -> Any:
        kind, optional = self._type(node.annotation, scope)
        details = {}
        if isinstance(given := self.source.value(node.value, scope), OutsideCall) and given.name == "Field":
            settings = dict(given.kwargs)
            optional |= any(map(is_known, given.args)) or bool({"default", "default_factory"} & settings.keys())
            details = {LIMITS[key]: settings.pop(key) for key in LIMITS if isinstance(settings.get(key), int | float)}
            if isinstance(about := settings.pop("description", None), str) and about.strip():
                stop = "" if " " in about.strip() else "."  # or one word would read as a type's name
                details["description"] = " ".join(about.split()) + stop
            self.lost |= {f"the `{key}` of {name}": None for key in settings if key != "default" or settings[key]}
        elif node.value:
            optional = True
            if given is not None:
                self.lost[f"the default of {name}"] = None
        is_list = isinstance(kind, dict) and kind.keys() == {"type", "items"}
        if optional and not (isinstance(kind, str) or is_list):
            self.lost[f"the choice to leave out {name}"] = None
        elif optional:
            kind = {**kind, "type": "list?"} if is_list else f"{kind}?"
        if not details:
            return kind
        return (kind if is_list else {"type": kind}) | details

    def _type(self, node: ast.AST, scope: Scope) -> tuple[Any, bool]:
        """A type, and whether it may be null."""
        word = last_word(node)
        parts = getattr(inner, "elts", [inner]) if (inner := getattr(node, "slice", None)) else []
        if isinstance(node, ast.BinOp):
            word, parts = "Union", [node.left, node.right]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.isidentifier():
            return self._type(ast.Name(node.value), scope)
        if word in ("Optional", "Union"):
            others = [part for part in parts if getattr(part, "value", "") is not None]
            if len(others) != 1:
                raise Untranslatable("a field has a choice of types")
            return self._type(others[0], scope)[0], word == "Optional" or len(parts) > 1
        if word == "Annotated" and parts:
            self.lost["the limits in Annotated"] = None
            return self._type(parts[0], scope)
        if word in ("conint", "confloat", "constr"):
            self.lost[f"the limits of {word}"] = None
            return word.removeprefix("con"), False
        if word == "Literal":
            return self._choices(parts, scope), False
        if word in LISTS and parts:
            item = self._type(parts[0], scope)[0]
            return f"list[{item}]" if isinstance(item, str) else {"type": "list", "items": item}, False
        if word in AS_TEXT:
            self.lost[f"the type {word}, which is text here"] = None
            return "str", False
        if word in SCALARS and parts:
            self.lost["the types inside a dict"] = None
        if word not in SCALARS and not isinstance(self.source.value(node, scope), Defined):
            raise Untranslatable(f"`output` has no type like {word}")
        return SCALARS.get(word) or self.model(self.source.value(node, scope)), False

    def _choices(self, nodes: list[ast.expr], scope: Scope) -> list[Any]:
        choices = [self.source.value(node, scope) for node in nodes]
        if not choices or not all(isinstance(choice, str | int | float) for choice in choices):
            raise Untranslatable("some choices are only known when it runs")
        return choices
