"""What many tests share."""

import asyncio
import os
import re
import socket
import sys
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent

import forked

from moot import Crew

MOOT = [sys.executable, "-m", "moot"]


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def load(text, model=None):
    return Crew.load(write("crew.yaml", text), model=model)


def solo(model, **agent):
    """A crew of one agent, `solo`, with one step, `work`."""
    step = {"name": "work", "agent": "solo", "output": agent.pop("output", None)}
    return Crew(model=model, agents={"solo": agent}, protocol={"type": "pipeline", "steps": [step]})


def moot(*args, stdin="", env=None):
    """Run the command line in a process of its own."""
    return forked.run([*MOOT, *args], input=stdin, env=os.environ | (env or {}))


@contextmanager
def example_app(folder):
    """The `app.py` in a folder, in a process of its own which ends with kill -9. Gives its address."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        command = [sys.executable, "-m", "uvicorn", "app:app", "--app-dir", folder, "--fd", "0"]
        process = forked.Popen(command, stdin=listener)
    try:
        yield url
    finally:
        process.kill()
        process.wait()


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


def run_example(page):
    """The manual's `py` blocks need more than `make test` has, so the suite that has it runs them."""
    (code,) = re.findall(r"```py\n(.*?)```", (Path(__file__).parents[1] / "docs" / page).read_text(), re.DOTALL)
    exec(code, names := {"__name__": "example"})
    return names


def bodies(result, kind):
    return [message.body for message in result.messages if message.kind == kind]


def example(schema, text="words"):
    """The simplest value that fits a schema."""
    if "const" in schema or "enum" in schema:
        return schema["const"] if "const" in schema else schema["enum"][0]
    if "anyOf" in schema:
        return example(schema["anyOf"][0], text)
    match schema.get("type"):
        case "object":
            return {name: example(part, text) for name, part in schema.get("properties", {}).items()}
        case "array":
            return [example(schema.get("items", {}), text)] * schema.get("minItems", 0)
        case "number" | "integer":
            return schema.get("minimum", min(1, schema.get("maximum", 1)))
        case "boolean":
            return True
    return text


def obliging(request):
    """A script that gives any request a valid reply."""
    text = f"words of {request.agent}"
    return example(request.shape.schema, text) if request.shape else text


def undated(prompt):
    """A prompt without its date, which it must give once."""
    rest, found = re.subn(r"Today's date is [\d-]+ \(\w+\)\.", "", prompt)
    assert found == 1
    return rest.strip("\n")


def importing_tests():
    """An environment in which a child process can import the tests' modules."""
    folders = [folder for folder in sys.path if Path(folder).is_relative_to(Path(__file__).parent)]
    return os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
