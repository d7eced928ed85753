"""The manual's examples work, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest
from fake_server import FakeServer
from support import write

from moot import Crew

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NAMED = re.compile(r"# (\S+\.\w+)\n")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]*)(?:#[^)]*)?\)", BLOCK.sub("", page.read_text("utf-8"))):
        assert (page.parent / target).exists(), target


@each_page
def test_examples_load_and_run(page, monkeypatch):
    """A block that starts with `# name.ext` is a file for the others. Other crews are loaded, and Python is run."""
    blocks = BLOCK.findall(page.read_text("utf-8"))
    for _, code in blocks:
        if named := NAMED.match(code):
            write(named[1], code)
    with FakeServer() as server:
        monkeypatch.setenv("MOOT_MODEL", "openai:any")
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        for language, code in blocks:
            named = NAMED.match(code)
            if language == "yaml" and re.search("^protocol:", code, re.MULTILINE):
                assert Crew.load(named[1] if named else write("example.yaml", code)).protocol
            elif language == "python" and not named:
                runpy.run_path(str(write("example.py", code)), run_name="__main__")
