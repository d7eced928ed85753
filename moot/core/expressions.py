"""The conditions of pipelines and approvals, evaluated by simpleeval."""

from __future__ import annotations

import ast
import operator
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any

from moot.core.errors import StepError, unknown
from moot.core.json_data import as_json
from moot.core.messages import as_text
from moot.core.templates import Names, dig, path_problem, schema_at

MAX_LENGTH = 1000
MAX_PARTS = 100
WORDS = {"true": True, "false": False, "null": None}
FUNCTIONS = ("len", "approved")
ORDERINGS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
KINDS: dict[str, tuple[tuple[type, ...], str]] = {
    "string": ((str,), "text"),
    "boolean": ((bool,), "true or false"),
    **dict.fromkeys(("integer", "number"), ((int, float), "a number")),
}
ALLOWED = (
    *(ast.BoolOp, ast.boolop, ast.UnaryOp, ast.Not, ast.USub, ast.Compare, ast.cmpop, ast.Load),
    *(ast.Constant, ast.List, ast.Tuple, ast.Name, ast.Attribute, ast.Subscript, ast.Call),
)
WHAT_IS_ALLOWED = "use names, comparisons, and, or, not, in, len() and approved(), with no braces"


@lru_cache(maxsize=1024)
def parse(source: str) -> ast.expr:
    """An expression's syntax tree. Raises ValueError for anything beyond what is allowed."""
    if len(source) > MAX_LENGTH:
        raise ValueError(f"an expression is limited to {MAX_LENGTH:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):  # Python's own, which name no file
            tree = ast.parse(f"({source.strip()}\n)", mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"'{source}' is not an expression; {WHAT_IS_ALLOWED}") from None
    if sum(isinstance(node, ast.expr) and not isinstance(node, ast.Constant) for node in ast.walk(tree)) > MAX_PARTS:
        raise ValueError(f"an expression is limited to {MAX_PARTS} parts; work it out in a `call` step")
    for node in ast.walk(tree):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub):
            raise ValueError("there is no subtraction, and a name that an expression reads takes _ in place of -")
        allowed = isinstance(node, ALLOWED) and not getattr(node, "attr", "").startswith("__")
        if isinstance(node, ast.Call):
            allowed = ast.unparse(node.func) in FUNCTIONS and len(node.args) == 1 and not node.keywords
        elif isinstance(node, ast.Constant):
            allowed = isinstance(node.value, str | int | float | None)
        if not allowed:
            raise ValueError(f"'{ast.unparse(node) or source}' is not allowed; {WHAT_IS_ALLOWED}")
    return tree


@lru_cache(maxsize=1024)
def paths(source: str) -> list[str]:
    """The names that an expression reads, as `name.field`."""

    def visit(node: ast.AST) -> Iterator[str]:
        if all(isinstance(part, ast.Name | ast.Attribute | ast.Load) for part in ast.walk(node)):
            yield from filter(None, [ast.unparse(node)])
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "approved":
            yield ast.unparse(node.args[0]).strip("'")
        else:
            for child in node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node):
                yield from visit(child)

    return [path for path in visit(parse(source)) if path not in WORDS]


def problems(source: str, names: Names, reviewed: Mapping[str, bool] = {}) -> Iterator[str]:
    """What is wrong with an expression that may use these names."""
    try:
        read = paths(source)
    except ValueError as problem:
        yield str(problem)
        return
    for path in read:
        if wrong := path_problem(path, names, "name"):
            yield wrong + ("" if "." in path else " (text needs quotes)")
    for node in ast.walk(parse(source)):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "approved":
            step = ast.unparse(node.args[0]).strip("'")
            if step.partition(".")[0] in names and not reviewed.get(step):
                yield f"approved() takes a step that has a `review`, and '{step}' has none"
    yield from _mismatches(parse(source), names)


def _mismatches(node: ast.expr, names: Names) -> Iterator[str]:
    """Conditions that, by the declared types, would always go the same way or could not be decided."""
    if isinstance(node, ast.BoolOp | ast.UnaryOp):
        for part in node.values if isinstance(node, ast.BoolOp) else [node.operand]:
            yield from _mismatches(part, names)
    elif not isinstance(node, ast.Compare):
        schema, path = schema_at(ast.unparse(node), names), ast.unparse(node)
        if schema.get("enum") and all(schema["enum"]) and not schema.get("optional"):
            yield f"'{path}' is true for each of its choices; compare it, as in {path} == {schema['enum'][0]!r}"
    else:
        for (left, right), how in zip(pairwise([node.left, *node.comparators]), node.ops, strict=True):
            if isinstance(how, ast.In | ast.NotIn):
                pairs = [(left, item) for item in right.elts] if isinstance(right, ast.List | ast.Tuple) else []
            else:
                pairs = [(left, right), (right, left)]
            for named, other in pairs:
                if isinstance(other, ast.Constant) or ast.unparse(other) in WORDS:
                    value = other.value if isinstance(other, ast.Constant) else WORDS[ast.unparse(other)]
                    yield from _unlike(ast.unparse(named), value, names, ordered=type(how) in ORDERINGS)


def _unlike(path: str, value: Any, names: Names, *, ordered: bool) -> Iterator[str]:
    schema = schema_at(path, names)
    types, words = KINDS.get(str(schema.get("type")), ((type(value),), ""))
    if value is not None and "enum" in schema and not ordered and value not in schema["enum"]:
        yield f"in '{path}': {unknown('choice', as_text(value), map(as_text, schema['enum']))}"
    elif value is not None and type(value) not in types:
        yield f"'{path}' is {words}, and cannot be compared with {as_json(value)}"


def evaluate(source: str, values: Mapping[str, Any], approved: Mapping[str, bool] = {}, *, strict: bool = False) -> Any:
    """The value of an expression. Raises StepError.

    Null is neither above nor below anything, holds nothing and has no length. If `strict`, ordering it or looking
    in it is an error.
    """
    from simpleeval import SimpleEval

    evaluator = SimpleEval(functions={}, names=lambda node: WORDS[node.id] if node.id in WORDS else values.get(node.id))
    value_of = evaluator._eval  # noqa: SLF001 (simpleeval gives custom nodes no other way to their children)

    def call(node: ast.Call) -> Any:
        if ast.unparse(node.func) == "len":
            return len(value_of(node.args[0]) or ())
        return approved.get(ast.unparse(node.args[0]).strip("'"), False)

    def listed(node: ast.List) -> list[Any]:
        return [value_of(item) for item in node.elts]

    def subscript(node: ast.Subscript) -> Any:
        container, key = value_of(node.value), value_of(node.slice)
        if isinstance(container, list) and isinstance(key, int):
            return container[key] if -len(container) <= key < len(container) else None
        return dig(container, [str(key)])

    # Fields are looked up in data, never as attributes: `plan.items` is a field, and not dict's method.
    evaluator.nodes[ast.Attribute] = lambda node: dig(value_of(node.value), [node.attr])
    evaluator.nodes |= {ast.Call: call, ast.List: listed, ast.Tuple: listed, ast.Subscript: subscript}
    if not strict:
        evaluator.operators = evaluator.operators | {kind: _unless_null(order) for kind, order in ORDERINGS.items()}
        evaluator.operators[ast.In] = contains = _unless_null(lambda item, whole: item in whole)
        evaluator.operators[ast.NotIn] = lambda item, whole: not contains(item, whole)
    try:
        return evaluator.eval(source, previously_parsed=parse(source))
    except TypeError as error:
        raise StepError(f"cannot evaluate '{source}': {error}") from None


def _unless_null(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda left, right: left is not None and right is not None and compare(left, right)
