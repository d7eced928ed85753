"""What a crew's Python file gets when it imports a module from its own folder."""

import asyncio
import importlib
import pickle
import sys
from pathlib import Path

import pytest
from support import bodies, moot, write

from moot import Crew
from moot.core.plugins import load_code, reference_to
from moot.testing import ScriptedModel, call

PIPELINE = "protocol: {type: pipeline, steps: [{name: ask, agent: a}]}"
HELPERS = {"helpers.py": "NAME = '{name}'"}
PACKAGE = {"lib/__init__.py": "", "lib/util.py": "NAME = '{name}'"}
WAYS = {
    "import": ("import helpers\ndef who(): return helpers.NAME", HELPERS),
    "from": ("from helpers import NAME\ndef who(): return NAME", HELPERS),
    "later": ("def who():\n    import helpers\n    return helpers.NAME", HELPERS),
    "from package": ("from lib.util import NAME\ndef who(): return NAME", PACKAGE),
    "dotted": ("import lib.util\ndef who(): return lib.util.NAME", PACKAGE),
    "dotted as": ("import lib.util as util\ndef who(): return util.NAME", PACKAGE),
    "no __init__": ("from lib import util\ndef who(): return util.NAME", {"lib/util.py": "NAME = '{name}'"}),
    "relative": ("from lib import NAME\ndef who(): return NAME", PACKAGE | {"lib/__init__.py": "from .util import *"}),
    "through another": (
        "from lib.util import who",
        HELPERS | {"lib/util.py": "def who():\n    import helpers\n    return helpers.NAME"},
    ),
    "in a circle": (
        "import helpers\ndef who(): return helpers.other.name()",
        {
            "helpers.py": "import other\nNAME = '{name}'",
            "other.py": "import helpers\ndef name(): return helpers.NAME",
        },
    ),
}


@pytest.fixture(autouse=True)
def own_imports(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] in ("helpers", "lib", "other", "app")]:
        del sys.modules[name]


def folder(name, tools, files=HELPERS):
    write(f"{name}/tools.py", tools)
    for file, text in files.items():
        write(f"{name}/{file}", text.replace("{name}", name))
    return Path(name).resolve()


@pytest.mark.parametrize("way", WAYS)
def test_each_folder_gets_its_own(way):
    functions = [load_code("./tools.py:who", folder(name, *WAYS[way])) for name in "ab"]
    assert [who() for who in functions] == ["a", "b"]


async def test_crews_that_run_at_once_each_get_their_own():
    tools = """
from moot import tool
@tool(effect="read")
def who() -> str:
    import helpers
    return helpers.NAME
"""
    crews = []
    for name in "abcd":
        folder(name, tools, {"helpers.py": "import time; time.sleep(0.05); NAME = '{name}'"})
        write(f"{name}/crew.yaml", "agents: {a: {tools: [./tools.py:who]}}\n" + PIPELINE)
        model = ScriptedModel(lambda request: "Done." if request.turns[1:] else call("who"))
        crews += [Crew.load(f"{name}/crew.yaml", model=model)] * 2
    results = await asyncio.gather(*(crew.arun("Who?") for crew in crews))
    assert "".join(bodies(result, "tool_result")[0].text for result in results) == "aabbccdd"


def test_files_of_one_folder_share_one_copy():
    home = folder("a", "import helpers", HELPERS | {"more.py": "import helpers"})
    assert load_code("./tools.py:helpers", home) is load_code("./more.py:helpers", home)


def test_a_missing_module_is_named_as_it_was_written():
    load_code("./tools.py:lib", folder("a", "import lib", PACKAGE))
    with pytest.raises(ValueError, match=r"No module named 'lib\.absent'"):
        load_code("./tools.py:x", folder("c", "import lib.absent", PACKAGE))


@pytest.mark.parametrize(("on_path", "known_as"), [("app", "helpers"), (".", "app.helpers")])
def test_what_the_app_has_imported_from_the_same_file_is_shared(on_path, known_as):
    home, elsewhere = folder("app", "import helpers"), folder("b", "import helpers")
    sys.path.insert(0, str(Path(on_path).resolve()))
    apps = importlib.import_module(known_as)
    assert load_code("./tools.py:helpers", home) is apps
    assert load_code("./tools.py:helpers", elsewhere).NAME == "b"


@pytest.mark.parametrize("way", ["import helpers as it", "from lib import util as it"])
def test_an_app_in_the_crews_folder_shares_what_it_imports_later(way):
    home = folder("a", way, HELPERS | {"lib/util.py": ""})
    sys.path.insert(0, str(home))
    loaded, apps = load_code("./tools.py:it", home), {}
    exec(way, apps)
    assert loaded is apps["it"]


def test_the_apps_own_module_of_that_name_does_not_hide_a_folders():
    write("helpers.py", "NAME = 'app'")
    sys.path.insert(0, str(Path.cwd()))
    assert importlib.import_module("helpers").NAME == "app"
    assert load_code("./tools.py:helpers", folder("a", "import helpers")).NAME == "a"


@pytest.mark.parametrize("name", ["json", "colorsys", "yaml", "moot", "other"])
def test_installed_and_standard_modules_win(name):
    write("site/other.py", "")
    sys.path.append(str(Path("site").resolve()))
    home = folder("a", f"import {name} as it", {f"{name}.py": "raise AssertionError"})
    assert load_code("./tools.py:it", home) is importlib.import_module(name)


def test_a_folder_of_data_hides_no_module_and_an_installed_one_hides_no_neighbour():
    write("helpers.py", "NAME = 'app'")
    write("site/other/notes.txt", "")
    sys.path += [str(Path.cwd()), str(Path("site").resolve())]
    home = folder("a", "import helpers, other", {"helpers/notes.txt": "", "other.py": "NAME = '{name}'"})
    assert [load_code(f"./tools.py:{name}.NAME", home) for name in ("helpers", "other")] == ["app", "a"]


def test_references_name_the_file_or_the_module_as_it_was_imported():
    tools = "from helpers import one\nfrom lib.util import two\ndef three(): ..."
    files = {"helpers.py": "def one(): ...", "lib/util.py": "def two(): ..."}
    for home in (folder("a", tools, files), folder("b", tools, files)):
        functions = [load_code(f"./tools.py:{name}", home) for name in ("one", "two", "three")]
        references = list(map(reference_to, functions))
        assert references == ["helpers:one", "lib.util:two", f"{home}/tools.py:three"]
        assert [load_code(reference, home) for reference in references] == functions


def test_a_stored_reference_to_a_neighbour_is_found_from_anywhere_unless_it_could_be_two():
    tools, files = "from kept_apart import one", {"kept_apart.py": "def one(): ..."}
    one = load_code("./tools.py:one", folder("a", tools, files))
    assert load_code("kept_apart:one", Path.cwd()) is one
    load_code("./tools.py:one", folder("b", tools, files))
    with pytest.raises(ValueError, match="several folders"):
        load_code("kept_apart:one", Path.cwd())


def test_models_and_dataclasses_work():
    helpers = """
from __future__ import annotations
from dataclasses import dataclass
from pydantic import BaseModel
class Order(BaseModel):
    line: Line
@dataclass
class Line:
    {name}: int
"""
    tools = """
from __future__ import annotations
import helpers, pydantic
class Bill(pydantic.BaseModel):
    order: helpers.Order
"""
    for name in "ab":
        model = load_code("./tools.py:Bill", folder(name, tools, {"helpers.py": helpers}))
        bill = model(order={"line": {name: "1"}})
        assert vars(bill.order.line) == {name: 1} and pickle.loads(pickle.dumps(bill)) == bill


def test_a_neighbour_that_is_imported_by_a_name_in_a_string_is_the_same_module():
    tools = """
        import importlib

        def who():
            found = importlib.import_module("named_in_a_string")
            import named_in_a_string
            return found.NAME, found is named_in_a_string
    """
    here = folder("a", tools, {"named_in_a_string.py": "NAME = '{name}'"})
    assert load_code("./tools.py:who", here)() == ("a", True)


def test_a_neighbour_can_be_pickled_and_used_by_a_child_process():
    tools = """
        import pickle
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        import helpers

        def work():
            assert b"_moot" not in pickle.dumps(helpers.name)
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                return pool.submit(helpers.name).result()
    """
    folder("a", tools, {"helpers.py": "def name(): return '{name}'"})
    write("a/crew.yaml", "protocol: {type: pipeline, steps: [{name: work, call: ./tools.py:work}]}")
    assert moot("run", "a/crew.yaml").stdout.strip() == "a"
