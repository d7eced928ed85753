"""Tells the folders of a project that hold other people's code: environments, installed packages and CrewAI itself."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from moot.spec.yaml_reader import MAX_BYTES

# A folder that holds all the paths of one of these is not the project's own, whatever its name.
MARKERS = (
    ("pyvenv.cfg",),  # a virtual environment
    ("bin/activate",),
    ("Scripts/activate",),
    ("conda-meta",),
    ("os.py", "sysconfig.py"),  # Python's own library
    ("os.py", "sysconfig"),
    ("tools/serper_dev_tool", "tools/scrape_website_tool", "tools/file_read_tool"),  # CrewAI's tools
    ("create_crew.py", "templates/crew"),  # CrewAI's command line, whose templates look like projects
)


def libraries_in(folder: Path, names: Iterable[str]) -> set[str]:
    """The names in a folder that are not the project's own, given the names of its subfolders."""
    found = set()
    for name in names:
        if name.endswith(".dist-info"):  # pip has installed a package here, and lists its files
            found |= {re.split("[/,]", line)[0] for line in _text(folder / name / "RECORD").splitlines()}
        elif _has_markers(folder / name) or _is_crewai(folder / name) or _is_crewais_repository(folder / name):
            found.add(name)
    return found


def _has_markers(folder: Path) -> bool:
    return any(all(os.path.lexists(folder / path) for path in paths) for paths in MARKERS)


def _is_crewai(folder: Path) -> bool:
    """A project has a crew.py too, but one that uses these classes and does not define them."""
    classes = ["Crew"] if folder.name == "crewai" else ["Crew", "Task", "Process"]
    return all(re.search(rf"(?m)^class {name}\b", _text(folder / f"{name.lower()}.py")) for name in classes)


def _is_crewais_repository(folder: Path) -> bool:
    settings = _text(folder / "pyproject.toml")
    return "@crewai.com" in settings and bool(re.search(r'(?mi)^name = "crewai[\w-]*"', settings))


def _text(file: Path) -> str:
    """The start of a file, or nothing if it cannot be read."""
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                return opened.read(MAX_BYTES).decode(errors="replace")
    return ""
