"""Finds and reads folders in the Agent Skills format: https://agentskills.io/specification."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from textwrap import dedent

from moot import CrewError
from moot.documents.text import read_text
from moot.spec import unknown
from moot.spec.yaml_reader import parse_yaml, shown_path

MAIN_FILE = "SKILL.md"
ANY_CASE = "[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]"
FRONT_MATTER = re.compile(r"\s*---[^\S\n]*\n(.*?)^---[^\S\n]*$", re.DOTALL | re.MULTILINE)
SCRIPT_SUFFIXES = {".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl"}
MOST_SCANNED = 2000  # files of a skill, in looking for a script


@dataclass(frozen=True)
class Skill:
    """What is known of a skill before an agent asks for it. `file` is its SKILL.md."""

    name: str
    description: str
    file: Path
    has_scripts: bool

    @property
    def folder(self) -> Path:
        """Its folder, with no link in the path."""
        return self.file.parent


def skills_in(paths: Iterable[Path]) -> dict[str, Skill]:
    """The skills, by name. Each path is a skill's folder, or a folder of those. Raises CrewError."""
    skills: dict[str, Skill] = {}
    for file in dict.fromkeys(file for path in paths for file in _main_files(path)):
        try:
            skill = _read(file)
        except OSError as error:
            raise CrewError(f"{shown_path(file)} cannot be read: {error.strerror}") from None
        except ValueError as problem:
            raise CrewError(f"{shown_path(file)}: {problem}") from None
        if (other := skills.setdefault(skill.name, skill)) is not skill:
            both = f"{shown_path(other.file)} and {shown_path(file)}"
            raise CrewError(f"two skills are named '{skill.name}', in {both}; change the `name` of one")
    return skills


def instructions_in(text: str) -> str:
    """A SKILL.md without its front matter."""
    found = FRONT_MATTER.match(text)
    return text[found.end() if found else 0 :].strip()


def _main_files(path: Path) -> list[Path]:
    shown = shown_path(path)
    try:
        if not path.exists():
            others = [each.name for each in path.parent.glob("[!.]*/")]
            raise CrewError(f"{unknown('folder', path.name, others)} ({path})")
        if not path.is_dir():
            raise CrewError(f"{shown} is a file; name a folder that holds a {MAIN_FILE}, and unpack an archive first")
        found = sorted(path.glob(ANY_CASE))[:1] or sorted(path.glob(f"[!.]*/{ANY_CASE}"))
        deeper = None if found else min(path.glob(f"*/*/{ANY_CASE}"), default=None)
    except OSError as error:
        raise CrewError(f"{shown} cannot be read: {error.strerror}") from None
    if not found:
        remedy = f"name {shown_path(deeper.parents[1])} instead" if deeper else f"give each skill a {MAIN_FILE}"
        raise CrewError(f"there is no {MAIN_FILE} in {shown} or in a folder directly inside it; {remedy}")
    return [file.parent.resolve() / file.name for file in found]  # installers often link to a skill's folder


def _read(file: Path) -> Skill:
    folder = file.parent
    if not file.resolve().is_relative_to(folder):
        raise ValueError("it is a link that leads out of its folder; link to the whole folder instead")
    if not (found := FRONT_MATTER.match(read_text(file))):
        raise ValueError("it has no front matter; begin it with a `name` and a `description` between lines of ---")
    front = dedent(found[1])
    if not (description := _value("description", front)):
        raise ValueError("it has no description; add `description: What it does, and when to use it`")
    files = islice(folder.rglob("*"), MOST_SCANNED)
    has_scripts = any(folder.glob("scripts/[!.]*")) or any(each.suffix in SCRIPT_SUFFIXES for each in files)
    return Skill(_value("name", front).partition(" #")[0] or folder.name, description, file, has_scripts)


def _value(key: str, front: str) -> str:
    """One key's text, on one line. Keys are read singly, since many a published skill is not valid YAML as a whole."""
    entries = re.findall(rf"""^["']?{key}["']?[^\S\n]*:(.*(?:\n(?:[^\S\n].*)?$)*)""", front, re.MULTILINE)
    if len(entries) > 1:
        raise ValueError(f"`{key}` is given twice; remove one")
    text = entries[0].strip() if entries else ""
    if text in ("null", "~") or text.startswith(("'", '"', "|", ">", "#")):  # any other is meant as it stands
        with suppress(CrewError):
            text = str(parse_yaml(f"text: {text}".encode(), key).data["text"] or "")
    return " ".join(text.split())
