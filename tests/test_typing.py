"""mypy and pyright check a user's crews from an installed wheel, by signatures that agree with the fields."""

import ast
import inspect
import json
import re
import shutil
import subprocess
import sys
import sysconfig
from collections import defaultdict
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest
from test_packaging import sh, source, wheel  # noqa: F401 (a fixture)

from moot import Model
from moot.agents.strategies import STRATEGIES, StrategyName
from moot.spec import Settings
from moot.testing import ModelOptions, ScriptedModel

PROGRAMS = Path(__file__).with_name("typed_programs")
MODULES = ("moot", "moot.evals", "moot.protocols", "moot.spec")
PUBLIC = {
    f"{module.__name__}.{name}": value
    for module in map(import_module, MODULES)
    for name in module.__all__
    if inspect.isclass(value := getattr(module, name)) and issubclass(value, Settings) and not inspect.isabstract(value)
}


def signature(kind):
    """The arguments of the `__init__` that is written for type checkers, as {name: (type, default)}, if it has one."""
    for node in ast.walk(ast.parse(inspect.getsource(kind))):
        if isinstance(node, ast.FunctionDef) and node.name == "__init__":
            arguments = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
            return {argument.arg: (argument.annotation, default) for argument, default in arguments}
    return None


def literals(hint):
    if get_origin(hint) is Literal:
        return set(get_args(hint))
    return set().union(*map(literals, get_args(hint)))


def has_other_forms(hint):
    """A tuple may be given as a list, a path as text, and settings as a dict."""
    if get_origin(hint) is tuple or (inspect.isclass(hint) and issubclass(hint, Settings | Path)):
        return True
    return any(map(has_other_forms, get_args(hint)))


@pytest.mark.parametrize("path", PUBLIC)
def test_a_signature_agrees_with_the_fields(path):
    kind = PUBLIC[path]
    fields = {field.alias or name: field for name, field in kind.model_fields.items()}
    if (written := signature(kind)) is None:
        converted = [name for name, field in fields.items() if has_other_forms(field.annotation)]
        assert not converted, "these take more than they hold, so write a signature"
        return
    assert written.keys() == fields.keys()
    for name, (hint, default) in written.items():
        field = fields[name]
        assert (default is None) == field.is_required(), name
        if default is not None:
            assert ast.literal_eval(default) in (..., field.default), name
        words = {node.value for node in ast.walk(hint) if isinstance(node, ast.Constant) and node.value}
        if choices := literals(field.annotation):
            assert words <= choices, name


def test_the_names_of_the_strategies_are_all_there_are():
    assert get_args(StrategyName) == tuple(STRATEGIES)


def test_a_scripted_model_takes_the_keys_of_a_model():
    keys = ast.parse(inspect.getsource(ModelOptions)).body[0].body[1:]
    expected = {name: ast.unparse(hint) for name, (hint, _) in signature(Model).items()}
    assert {key.target.id: ast.unparse(key.annotation) for key in keys} == expected
    assert ScriptedModel([], retries=2, name="scripted:other").retries == 2


def copies():
    """A program that hands each field back to its constructor, and so checks only if the two have agreeing types."""
    lines = [f"import {module}" for module in MODULES]
    for number, (path, kind) in enumerate(PUBLIC.items()):
        lines += [f"def copy_{number}(old: {path}) -> {path}:", f"    return {path}("]
        lines += [f"        {field.alias or name}=old.{name}," for name, field in kind.model_fields.items()]
        lines.append("    )")
    return "\n".join(lines)


def mypy_errors(output):
    for line in filter(None, output.splitlines()):
        if (found := json.loads(line))["severity"] == "error":
            yield Path(found["file"]).name, found["line"], found["message"]


def pyright_errors(output):
    for found in json.loads(output)["generalDiagnostics"]:
        yield Path(found["file"]).name, found["range"]["start"]["line"] + 1, found["message"]


def assert_finds_the_mistakes_and_nothing_else(errors):
    lines = enumerate((PROGRAMS / "mistakes.py").read_text().splitlines(), 1)
    planted = {("mistakes.py", n): line.partition("# wrong: ")[2] for n, line in lines if "# wrong: " in line}
    said = defaultdict(str)
    for file, line, message in errors:
        said[file, line] += message + "\n"
    assert {place: message for place, message in said.items() if place not in planted} == {}
    assert {place: word for place, word in planted.items() if not re.search(rf"[\"']({word})[\"']", said[place])} == {}


@pytest.mark.slow
def test_both_checkers_judge_programs_from_an_installed_wheel(source):  # noqa: F811
    sh(sys.executable, "-m", "uv", "venv", "--python", sys.executable, "env")
    sh(sys.executable, "-m", "uv", "pip", "install", "--python", "env", wheel(source))
    python = shutil.which("python", path=Path(sysconfig.get_path("scripts", vars={"base": "env"})).absolute())
    app = shutil.copytree(PROGRAMS, Path("app"))
    (app / "copies.py").write_text(copies())

    def check(*command):
        done = subprocess.run([sys.executable, "-m", *command, "."], cwd=app, capture_output=True, text=True)
        assert done.returncode == 1, done.stdout + done.stderr
        return done.stdout

    sh(python, "correct.py", cwd=app)
    mypy = check("mypy", "--strict", "--output", "json", "--python-executable", python)
    assert_finds_the_mistakes_and_nothing_else(mypy_errors(mypy))
    pyright = check("pyright", "--outputjson", "--pythonpath", python)
    assert_finds_the_mistakes_and_nothing_else(pyright_errors(pyright))
