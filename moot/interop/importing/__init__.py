"""Reads another framework's project as data, running none of it, and drafts a crew file."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Mapping
from pathlib import Path

from moot.core.errors import CrewError
from moot.interop.importing import autogen_teams, crewai_projects
from moot.interop.importing.crewai_crews import Translation
from moot.interop.importing.draft import Draft
from moot.interop.importing.files import FileTree

LOOKED_FOR = (
    "agents.yaml with tasks.yaml, crew.jsonc or crew.json, and Python that makes a Crew (CrewAI); and JSON that holds "
    "a team, or a Studio gallery of them (AutoGen)"
)


def draft_of(path: Path, target: Path, pick: str | None, bindings: Mapping[str, str]) -> Draft:
    """Draft a crew file for `target` from the project at `path`. `pick` names its crew, if it has several."""
    tree = FileTree(path)
    try:
        if projects := crewai_projects.find(tree):
            read_project = projects[_picked(projects, pick)]
            return Translation(read_project(), Draft(target), bindings).draft().loadable()
        if teams := autogen_teams.find(tree):
            if bindings:
                raise CrewError("--bind is for a CrewAI project's tasks, and this is an AutoGen team")
            name = _picked(teams, pick)
            return autogen_teams.draft(name, teams[name], Draft(target)).loadable()
    except RecursionError:
        raise CrewError(f"{path} is nested too deeply to be read") from None
    raise CrewError(f"{path} holds no crew to import. Looked for: {LOOKED_FOR}")


def _picked(found: Collection[str], pick: str | None) -> str:
    if pick in found or (pick is None and len(found) == 1):
        return pick or next(iter(found))
    problem = f"there is no '{pick}'" if pick else f"there are {len(found)} crews here"
    raise CrewError(f"{problem}; choose with one of:" + "".join(f"\n  --pick {shlex.quote(name)}" for name in found))
