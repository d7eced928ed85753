"""Pins what programs may rely on. A line of public_api.txt may be added, and never changed or removed.

To add the new ones: PYTHONPATH=tests python tests/test_public_api.py
"""

import inspect
import re
from importlib import import_module
from pathlib import Path

import click
from pydantic import BaseModel

from moot.cli import main
from moot.server import create_app
from moot.spec.schema import crew_schema

PINNED = Path(__file__).with_name("public_api.txt")
MANUAL = "".join(
    page.read_text() for page in Path(__file__).parents[1].glob("docs/*.md")
)  # it says which methods count
CONSTRUCTED = ("moot.Runtime", "moot.ToolError", "moot.Turn", "moot.cluster.Worker", "moot.testing.ScriptedModel")
# Methods that the engine uses, and whose names the manual has for other things.
INTERNAL = ("Fault.file", "Input.shape", "Memory.tools", "Scope.bound", "Scope.on", "Scope.waits")
INTERNAL += ("Scope.destinations", "Scope.held")
MODULES = "moot moot.cluster moot.evals moot.interop moot.models moot.protocols moot.server moot.spec moot.testing"
MODULES += " moot.tools.workspace"


def parameters(name, function):
    """One line each, so that adding an optional one adds a line, and anything else changes some."""
    listed = [each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")]
    needed = [each.name for each in listed if each.default is each.empty and each.kind < each.VAR_POSITIONAL]
    needed += [each.name for each in listed if each.default is each.empty and each.kind is each.KEYWORD_ONLY]
    yield f"{'async ' * inspect.iscoroutinefunction(function)}{name}({', '.join(needed)})"
    for place, each in enumerate(listed):
        if each.default is not each.empty:
            yield f"{name}({each.name}=)" + f" at {place}" * (each.kind is not each.KEYWORD_ONLY)


def members(name, value):
    yield name
    if inspect.isfunction(value):
        yield from parameters(name, value)
    elif inspect.isclass(value):
        if issubclass(value, BaseModel):
            yield from (f"{name}.{field.alias or key}" for key, field in value.model_fields.items())
        yield from (f"{name}.{key}" for key in getattr(value, "__dataclass_fields__", ()) if key[0] != "_")
        if name in CONSTRUCTED:
            yield from parameters(f"{name}.__init__", value.__init__)
        for owner in (each for each in value.__mro__ if each.__module__.startswith("moot")):
            for key, member in dict(vars(owner)).items():
                if f"{value.__name__}.{key}" in INTERNAL:
                    continue
                if key[0] != "_" and re.search(rf"(\.|`|`await |def ){key}([(`]| = )", MANUAL):
                    function = getattr(member, "__func__", member)
                    yield from (
                        parameters(f"{name}.{key}", function) if inspect.isfunction(function) else [f"{name}.{key}"]
                    )


def commands(name, command):
    yield name
    if isinstance(command, click.Group):
        for each in command.list_commands(None):
            yield from commands(f"{name} {each}", command.get_command(None, each))
    for each in command.params:
        yield from (f"{name} {word if word[0] == '-' else word.upper()}" for word in (*each.opts, *each.secondary_opts))


def surface():
    from moot.evals.scenario import EvalOptions
    from moot.evals.settings import TuneOptions
    from moot.runtime.crew import RunOptions

    for module in map(import_module, MODULES.split()):
        for name in module.__all__:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    for options in (RunOptions, EvalOptions, TuneOptions):
        yield from (f"{options.__name__}: {key}" for key in options.__optional_keys__)
    yield from commands("$ moot", main)
    for path, methods in create_app(token="a-token-of-ample-length").openapi()["paths"].items():
        yield from (f"{method.upper()} {path}" for method in methods if not path.startswith("/viewer"))
    schema = crew_schema()
    for name, part in {"crew": schema, **schema["$defs"]}.items():
        for option in (part, *part.get("anyOf", ())):
            yield from (f"yaml {name}: {key}" for key in option.get("properties", ()))


def test_nothing_is_taken_away_and_nothing_is_added_unawares():
    pinned, found = set(PINNED.read_text().splitlines()), set(surface())
    assert sorted(pinned - found) == [], "programs may rely on these"
    assert sorted(found - pinned) == [], "pin these, or make them private"


if __name__ == "__main__":
    PINNED.touch()
    PINNED.write_text("".join(f"{line}\n" for line in sorted({*surface(), *PINNED.read_text().splitlines()})))
