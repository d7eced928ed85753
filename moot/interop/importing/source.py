"""Follows a project's Python through its syntax trees. Nothing is imported, compiled or run."""

from __future__ import annotations

import ast
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from moot.core.errors import CrewError
from moot.interop.importing.values import (
    Defined,
    Env,
    Instance,
    Interpolated,
    Opaque,
    OutsideCall,
    Scope,
    as_list,
    last_word,
)
from moot.spec.yaml_reader import MAX_BYTES, read_bytes

MAX_STEPS = 200_000
MAX_NUMBER = 10**100  # Python refuses to write out one of some thousands of digits
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
NO_RETURN, MAY_RETURN = object(), object()
CHANGES = ("append", "extend", "insert", "remove", "pop", "reverse", "sort", "clear", "update", "setdefault")

Branch = tuple[ast.AST | None, list[ast.stmt]]  # the loop's target or the pattern, if any, and the statements


class Source:
    """Works out what a project's Python stands for. What depends on a condition or a loop is opaque."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.files = files
        self.crews: dict[ast.AST, OutsideCall] = {}
        self.kickoffs: dict[ast.AST, list[Any]] = {}  # the inputs that each crew is started with
        self.environment: dict[str, Any] = {}  # what it sets in os.environ
        self.unfollowed: dict[tuple[Path, int], None] = {}  # the lines that change settings in other ways
        self.has_flow = False
        self.unreadable: dict[Path, str] = {}
        self._modules: dict[Path, Scope] = {}
        self._results: dict[tuple[ast.AST, Instance | None], Any] = {}
        self._calling: list[ast.AST] = []
        self._defined: list[Defined] = []
        self._reached: set[ast.AST] = set()  # the definitions that need no exploring of their own
        self._found_starts: dict[ast.AST, list[ast.Call]] = {}
        self._steps = 0
        self._passed: list[Any] = []  # the arguments of each call

    def explore(self) -> None:
        """Find every crew, and every start of one."""
        texts = {file: read_bytes(file) for file in self.files if file.stat().st_size <= MAX_BYTES}
        self.has_flow = any(b"crewai.flow" in text for text in texts.values())
        read = {file: self.module(file) for file, text in texts.items() if b"crewai" in text or b"kickoff" in text}
        for each in (each for scope in read.values() for each in list(scope.names.values())):
            self._explore(each)
        # Then those that have no name in a module, such as a button's callback. This list grows as they are followed.
        for each in self._defined:
            if each.node not in self._reached and each.scope.file in read:
                self._explore(each)
        self._count_size(self._passed)  # they may have grown since

    def _explore(self, value: Any) -> None:
        if isinstance(value, Defined) and self._starts(value.node):
            made = self.call(value)
            for method in list(made.attributes.values()) if isinstance(made, Instance) else ():
                if isinstance(method, Defined) and self._starts(method.node):
                    self.call(method)

    def module(self, file: Path) -> Scope:
        """The names that a file defines. One that cannot be parsed has none, and is noted in `unreadable`."""
        if file not in self._modules:
            scope = self._modules[file] = Scope(file)
            try:
                with warnings.catch_warnings(action="ignore"):
                    tree = ast.parse(read_bytes(file))
            except (SyntaxError, ValueError, MemoryError, RecursionError, CrewError) as error:
                self.unreadable[file] = f"line {error.lineno}" if isinstance(error, SyntaxError) else "too large"
            else:
                self._block(tree.body, scope)
        return self._modules[file]

    def imported(self, dotted: str, near: Path) -> Any:
        """`package.module.name`, if the project has it."""
        module, _, name = dotted.rpartition(".")
        for path, inside in ((module, name), (dotted, None)):
            tails = [f"/{path.replace('.', '/')}{end}" for end in (".py", "/__init__.py")]
            if found := [file for file in self.files if file.as_posix().endswith(tuple(tails))]:
                scope = self.module(min(found, key=lambda file: not file.is_relative_to(near.parent)))
                if not inside or inside in scope.names:
                    return scope.names[inside] if inside else scope
        return Opaque(name)

    def call(self, callee: Defined, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None) -> Any:
        """What a call returns. With no arguments it gives the same object each time, as CrewAI's decorators do."""
        node, key = callee.node, (callee.node, callee.owner)
        if not args and not kwargs and key in self._results:
            return self._results[key]
        if node in self._calling:
            return Opaque(callee.name)
        self._calling.append(node)
        self._reached.add(node)
        if isinstance(node, ast.ClassDef):
            result: Any = Instance(callee)
            self._add_attributes(result, callee)
            if isinstance(setup := result.attributes.get("__init__"), Defined):
                self.call(setup, args, kwargs)
        else:
            result = self._block(node.body, self._parameters(callee, node.args, args, kwargs or {}))
            if isinstance(result, OutsideCall):
                result.maker = callee.name
                result.label = callee.name if callee.owner and callee.node.decorator_list else result.label
        self._calling.pop()
        result = Opaque(callee.name) if result in (NO_RETURN, MAY_RETURN) else self._count_size(result)
        return result if args or kwargs else self._results.setdefault(key, result)

    def value(self, node: ast.AST | None, scope: Scope) -> Any:
        """What an expression stands for, which is Opaque if only running would tell."""
        self._count_steps(1)
        match node:
            case ast.Constant(value=int(number)) if number > MAX_NUMBER:
                return Opaque()
            case ast.Constant(value=str() | int() | float() | None as constant):
                return constant
            case ast.UnaryOp(op=ast.USub(), operand=inner) if isinstance(size := self.value(inner, scope), int | float):
                return -size
            case ast.Name(id=name):
                return scope.names.get(name, Opaque(name))
            case ast.Await(value=inner) | ast.FormattedValue(value=inner):
                return self.value(inner, scope)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return scope.built(self._items(items, scope))
            case ast.Dict(keys=keys, values=values):
                pairs = zip([key and self.value(key, scope) for key in keys], values, strict=True)
                return scope.built(self._pairs(pairs, scope))
            case ast.Attribute(value=inner, attr=name):
                return self._attribute(self.value(inner, scope), name)
            case ast.Subscript(value=inner, slice=key):
                return _lookup(self.value(inner, scope), self.value(key, scope))
            case ast.JoinedStr(values=parts):
                return self._joined([_text_part(part, self.value(part, scope)) for part in parts])
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                one, other = self.value(left, scope), self.value(right, scope)
                if isinstance(one, list) or isinstance(other, list):
                    return self._count_items([*as_list(one), *as_list(other)])
                if any(isinstance(each, str) for each in (one, other)) and not getattr(one, "keys", None):
                    return self._joined([_text_part(left, one), _text_part(right, other)])
            case ast.BinOp(left=left, op=ast.Mod()) if isinstance(text := self.value(left, scope), str):
                return Interpolated(text)
            case ast.Call():
                return self._called(node, scope)
        if node:
            self._follow_starts(node, scope)
        return Opaque()

    def _block(self, body: Iterable[ast.stmt], scope: Scope, *, certain: bool = True) -> Any:
        """What some statements return, or NO_RETURN, or MAY_RETURN if that depends on a condition."""
        outcome = NO_RETURN
        for statement in body:
            match statement:
                case ast.Return(value=returned):
                    value = self.value(returned, scope) if returned else None
                    return value if outcome is NO_RETURN else Opaque()
                case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                    if isinstance(replaced := scope.names.maps[0].get(statement.name), Defined):
                        self._reached.add(replaced.node)  # only the later definition counts
                    scope.names[statement.name] = defined = Defined(statement, scope)
                    self._defined.append(defined)
                case ast.ImportFrom(module=module, names=names):
                    for each in names:
                        dotted = ".".join(filter(None, [module, each.name]))
                        scope.names[each.asname or each.name] = self.imported(dotted, scope.file)
                case ast.Import(names=names):
                    for each in (each for each in names if each.asname or "." not in each.name):
                        scope.names[each.asname or each.name] = self.imported(each.name, scope.file)
                case ast.Assign(targets=[target, *_], value=given) | ast.AnnAssign(target=target, value=given) if given:
                    self._assign(target, self.value(given, scope), scope, certain)
                case ast.AugAssign(target=target, op=operator, value=given):
                    self._assign(target, self.value(ast.BinOp(target, operator, given), scope), scope, certain)
                case ast.Expr(value=ast.Call(func=ast.Attribute(value=inner, attr=how)) as call) if how in CHANGES:
                    self._change(self.value(inner, scope), how, self._items(call.args, scope), call, scope, certain)
                case ast.Delete(targets=[ast.Subscript(value=inner, slice=key)]):
                    self._change(self.value(inner, scope), "pop", [self.value(key, scope)], statement, scope, certain)
                case ast.Expr(value=expression):
                    self.value(expression, scope)
                case _:
                    result = self._nested(statement, scope, certain)
                    if result is MAY_RETURN:  # the rest may still run, and make a crew
                        outcome = MAY_RETURN
                    elif result is not NO_RETURN:
                        return result if outcome is NO_RETURN else Opaque()
        return outcome

    def _nested(self, statement: ast.stmt, scope: Scope, certain: bool) -> Any:
        """Follow any other statement. Gives what it returns, or NO_RETURN, or MAY_RETURN."""
        match statement:
            case ast.If(test=ast.Compare(left=ast.Name(id="__name__"), ops=[ast.Eq() | ast.In()])):
                self._follow_unusual(statement.orelse, scope)
                return self._block(statement.body, scope, certain=certain)
            case ast.With() | ast.AsyncWith():
                for item in statement.items:
                    self._follow_starts(item, scope)
                return self._block(statement.body, scope, certain=certain)
            case ast.Try() | ast.TryStar():
                result = self._block([*statement.body, *statement.orelse], scope, certain=certain)
                for handler in statement.handlers:
                    self._follow_unusual(handler.body, scope)
                last = self._block(statement.finalbody, scope, certain=certain)
                return result if last is NO_RETURN else last
            case ast.If() | ast.While():
                return self._branches(statement.test, [(None, statement.body), (None, statement.orelse)], scope)
            case ast.For() | ast.AsyncFor():
                branches: list[Branch] = [(statement.target, statement.body), (None, statement.orelse)]
                return self._branches(statement.iter, branches, scope)
            case ast.Match():
                return self._branches(statement.subject, [(each.pattern, each.body) for each in statement.cases], scope)
        self._follow_starts(statement, scope)
        return NO_RETURN

    def _follow_unusual(self, body: list[ast.stmt], scope: Scope) -> None:
        """Follow a block such as an `except` only for the crews in it. What it sets is not what the project means."""
        if any(map(self._starts, body)):
            self._block(body, scope.inner(), certain=False)

    def _branches(self, head: ast.expr, branches: Iterable[Branch], scope: Scope) -> Any:
        """Follow blocks that may or may not run. Gives MAY_RETURN if one returns a value, and otherwise NO_RETURN."""
        self._follow_starts(head, scope)
        inner_scopes, results = [], []
        for binder, body in branches:
            inner_scopes.append(inner := _inner_scope(scope, binder))
            results.append(self._block(body, inner, certain=False))
        assigned = [pair for inner in inner_scopes for pair in inner.names.maps[0].items()]
        times = Counter(name for name, _ in assigned)
        for name, value in assigned:
            # A name that is set in one place can have no other value, unless `import *` has given it one.
            is_only_value = times[name] == 1 and name not in scope.names and "*" not in scope.names
            scope.names[name] = value if is_only_value else Opaque(name)
        return NO_RETURN if all(result in (NO_RETURN, None) for result in results) else MAY_RETURN

    def _follow_starts(self, node: ast.AST, scope: Scope) -> None:
        """Note the crews that are made or started in something that is not followed otherwise."""
        if starts := self._starts(node):
            inner = _inner_scope(scope, node)
            for call in starts:
                self.value(call, inner)

    def _starts(self, node: ast.AST) -> list[ast.Call]:
        """The calls within a node that make or start a crew."""
        if node not in self._found_starts:
            calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
            self._found_starts[node] = [c for c in calls if last_word(c) == "Crew" or "kickoff" in last_word(c)]
        return self._found_starts[node]

    def _assign(self, target: ast.AST, value: Any, scope: Scope, certain: bool) -> None:
        if isinstance(value, OutsideCall) and not value.label:
            value.label = last_word(target)
        match target:
            case ast.Name(id=name):
                scope.names[name] = value
            case ast.Attribute(value=inner, attr=name):
                if isinstance(owner := self.value(inner, scope), OutsideCall | Instance):
                    known = owner.kwargs if isinstance(owner, OutsideCall) else owner.attributes
                    known[name] = value if certain or scope.has_built(owner) else Opaque(name)
            case ast.Subscript(value=inner, slice=key):
                given = [self.value(key, scope), value]
                self._change(self.value(inner, scope), "__setitem__", given, target, scope, certain)
            case ast.Tuple(elts=targets):
                fits = isinstance(value, list) and len(value) == len(targets)
                for each, part in zip(targets, value if fits else [Opaque()] * len(targets), strict=True):
                    self._assign(each, part, scope, certain)

    def _change(self, held: Any, how: str, args: list[Any], node: Any, scope: Scope, certain: bool) -> None:
        """Change a list or a mapping in place. A list that cannot be followed gains an opaque item."""
        self._count_size([held, args])
        certain = certain or scope.has_built(held)
        if held == Opaque("environ") and how in ("__setitem__", "setdefault") and len(args) == 2:
            self.environment[str(args[0])] = args[1] if certain else Opaque()
        elif isinstance(held, dict) and how == "__setitem__" and isinstance(args[0], str):
            held[args[0]] = args[1] if certain else Opaque(args[0])
        elif isinstance(held, list) and (certain or how in ("append", "extend", "insert")):
            try:
                list.__dict__[how](held, *([as_list(args[0])] if how == "extend" else args))
            except (LookupError, TypeError, ValueError):
                certain = False
            self._count_items(held)
            if not certain:
                held.append(Opaque())
        elif isinstance(held, list):
            held.append(Opaque())
        elif isinstance(held, dict) or (isinstance(held, Opaque) and held.keys):
            self.unfollowed[scope.file, node.lineno] = None

    def _add_attributes(self, instance: Instance, kind: Defined) -> None:
        """Give it its class's attributes. One that is defined twice keeps its first place and its last value."""
        assert isinstance(kind.node, ast.ClassDef)
        for base in reversed([self.value(each, kind.scope) for each in kind.node.bases]):
            if isinstance(base, Defined) and isinstance(base.node, ast.ClassDef) and base.node is not kind.node:
                self._add_attributes(instance, base)
        self._block(kind.node.body, body := kind.scope.inner())
        for name, value in body.names.maps[0].items():
            is_method = isinstance(value, Defined) and value.scope is body and isinstance(value.node, FUNCTIONS)
            if is_method:
                self._reached.add(value.node)  # it is explored with its object
            instance.attributes[name] = Defined(value.node, kind.scope, instance) if is_method else value

    def _parameters(self, callee: Defined, taken: ast.arguments, args: Sequence[Any], kwargs: dict[str, Any]) -> Scope:
        scope, names = callee.scope.inner(), [each.arg for each in (*taken.posonlyargs, *taken.args)]
        keywords = [each.arg for each in taken.kwonlyargs]
        scope.names.update({name: Opaque(name) for name in (*names, *keywords)})
        defaults = [
            *zip(names[::-1], taken.defaults[::-1], strict=False),
            *zip(keywords, taken.kw_defaults, strict=True),
        ]
        scope.names.update({name: self.value(default, callee.scope) for name, default in defaults if default})
        given = [callee.owner, *args] if callee.owner and not callee.has_decorator("staticmethod") else args
        scope.names.update(dict(zip(names, given, strict=False)) | kwargs)
        return scope

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Scope):
            return owner.names.get(name, Opaque(name))
        if isinstance(owner, Defined) and isinstance(owner.node, ast.ClassDef):
            owner = self.call(owner)
        if not isinstance(owner, Instance):
            return owner.kwargs.get(name, Opaque(name)) if isinstance(owner, OutsideCall) else Opaque(name)
        if name in ("agents", "tasks") and (methods := owner.methods_with(name[:-1])):
            return [self.call(method) for method in methods]
        found = owner.attributes.get(name, Opaque(name))
        return self.call(found) if isinstance(found, Defined) and found.has_decorator("property") else found

    def _called(self, node: ast.Call, scope: Scope) -> Any:
        args, kwargs = self._items(node.args, scope), self._pairs(((k.arg, k.value) for k in node.keywords), scope)
        self._passed.append(self._count_size([args, kwargs]))
        receiver = self.value(node.func.value, scope) if isinstance(node.func, ast.Attribute) else None
        name = last_word(node.func)
        callee = self.value(node.func, scope) if receiver is None else self._attribute(receiver, name)
        if isinstance(callee, Defined):
            return self.call(callee, args, kwargs)
        first = args[0] if args else None
        if name == "getenv" and isinstance(first, str):
            return Env(first, *args[1:2])
        if name == "get" and receiver is not None:
            found = _lookup(receiver, first)
            return Env(found.name, *args[1:2]) if isinstance(found, Env) else found
        if name in ("dedent", "cleandoc") and isinstance(first, str):
            return type(first)(textwrap.dedent(first))
        if name in ("strip", "format", "copy") and isinstance(receiver, str | Opaque | dict):
            return Interpolated(receiver) if name == "format" and isinstance(receiver, str) else receiver
        if name == "dict" and not args:
            return kwargs
        if name.removeprefix("a") in ("kickoff", "kickoff_async") and isinstance(receiver, OutsideCall):
            self.kickoffs.setdefault(receiver.node, []).append(kwargs.get("inputs", first))
        made = OutsideCall(callee.name if isinstance(callee, Opaque) else name, args, kwargs, node, scope)
        if made.name == "Crew":
            self.crews.setdefault(node, made)
        return scope.built(made)

    def _items(self, nodes: Iterable[ast.expr], scope: Scope) -> list[Any]:
        spread = (
            as_list(self.value(n.value, scope)) if isinstance(n, ast.Starred) else [self.value(n, scope)] for n in nodes
        )
        return self._count_items([item for items in spread for item in items])

    def _pairs(self, pairs: Iterable[tuple[Any, ast.expr]], scope: Scope) -> dict[str, Any]:
        """`**entry` counts as `config=entry`, which it is for an agent or a task."""
        found: dict[str, Any] = {}
        for key, node in pairs:
            value = self.value(node, scope)
            if key is None:
                found |= value if isinstance(value, dict) else {"config": value}
            else:
                found[str(self._count_size(key))] = value
        return found

    def _joined(self, parts: Sequence[str]) -> str:
        self._count_steps(sum(map(len, parts)) // 100)
        return (Interpolated if any(isinstance(part, Interpolated) for part in parts) else str)("".join(parts))

    def _count_items(self, items: list[Any]) -> list[Any]:
        self._count_steps(len(items))
        return items

    def _count_size(self, value: Any) -> Any:
        """Count a value's size towards the limit on steps. A few lines can make one that is vast, or holds itself."""
        waiting = [value]
        while waiting:
            each = waiting.pop()
            if isinstance(each, str):
                self._count_steps(len(each) // 100)
            elif isinstance(each, list | dict):
                waiting += self._count_items([*each, *each.values()] if isinstance(each, dict) else each)
        return value

    def _count_steps(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise CrewError(f"its Python is over the limit of {MAX_STEPS:,} steps; import a copy of its YAML alone")


def _inner_scope(scope: Scope, node: ast.AST | None) -> Scope:
    """One in which the names that a loop's target, a pattern, a comprehension or a lambda binds are opaque."""
    inner = scope.inner()
    for each in ast.walk(node) if node else ():
        match each:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name) | ast.MatchAs(name=str(name)):
                inner.names[name] = Opaque(name)
    return inner


def _text_part(node: ast.expr, value: Any) -> str:
    """A part of some text: itself, or a placeholder named after the variable that it is worked out from."""
    if isinstance(value, str | int | float):
        return value if isinstance(value, str) else str(value)
    called = [each.func for each in ast.walk(node) if isinstance(each, ast.Call)]
    names = (
        last_word(each) for each in ast.walk(node) if isinstance(each, ast.Name | ast.Attribute) and each not in called
    )
    return Interpolated(f"{{{next(names, 'value')}}}")


def _lookup(container: Any, key: Any) -> Any:
    if isinstance(container, list) and isinstance(key, int) and -len(container) <= key < len(container):
        return container[key]
    if not isinstance(key, str):
        return Opaque()
    if isinstance(container, dict) and key in container:
        return container[key]
    if container == Opaque("environ"):
        return Env(key)
    return Opaque(key, (*(container.keys if isinstance(container, Opaque) else ()), key))
