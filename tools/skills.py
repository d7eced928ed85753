"""`skills`: instructions, files and scripts that an agent takes up when its task calls for them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator
from typing_extensions import override

from moot import Context, CrewError, Tool, ToolError, tool
from moot.core.charsets import HTML_KINDS
from moot.core.concurrency import call_off_loop
from moot.core.messages import MAX_BYTES
from moot.documents.text import text_of
from moot.guard.folder import Folder
from moot.spec import LocalPath, OneOrMany, unknown

from .files import ReadFile, RelativePath, listed_path, reaching
from .skill_files import MAIN_FILE, Skill, instructions_in, skills_in
from .workspace.lending import LendsFolders, lend
from .workspace.sandbox import Sandbox
from .workspace.toolkit import COMMAND_SECONDS, NO_TIME_LIMIT, Workspace

MAX_LISTED = 100
HEADING = "Your skills. When one fits your task, first read its instructions, and then follow them:"

Name = Annotated[str, Field(min_length=1, max_length=1000)]


class Skills(Sandbox, LendsFolders):
    """Each `path` is a skill's folder, or a folder of those. `timeout` and the sandbox's settings are for scripts."""

    or_unconfined: ClassVar[str] = ""

    path: Annotated[tuple[LocalPath, ...], Field(min_length=1), OneOrMany]
    sandbox: Literal["bubblewrap", "docker", "podman"] = "bubblewrap"

    @field_validator("sandbox", mode="before")
    @classmethod
    def _is_confined(cls, sandbox: Any) -> Any:
        if sandbox == "none":
            raise ValueError("a skill's scripts run only in a sandbox; choose bubblewrap, docker or podman")
        return sandbox

    @cached_property
    def _skills(self) -> Mapping[str, Skill]:
        return skills_in(self.path)

    @override
    def tools(self) -> Mapping[str, Tool]:
        declare = partial(tool, effect="read", cache=False, retries=0)
        place = os.path.commonpath(self.folders)
        tools = {"read": declare(self._read, place=place, locate=self._locate)}
        if any(skill.has_scripts for skill in self._skills.values()):
            run = declare(self._run, description=self._about_commands())
            tools["run"] = replace(run, effect="send", yields=["untrusted"]) if self.network else run
        return tools

    @override
    def applied_to(self, tool: Tool) -> Tool:
        tool = super().applied_to(tool)
        return replace(tool, timeout=NO_TIME_LIMIT) if tool.function == self._run else tool

    @override
    def ready(self) -> None:
        for folder in self.folders:
            ReadFile(root=folder).ready()
        # Otherwise only a script needs the sandbox, and the agent may never run one, or run it in a workspace.
        if self.model_fields_set & Sandbox.model_fields.keys():
            self.check_sandbox()

    @property
    @override
    def folders(self) -> Sequence[Path]:
        return [skill.folder for skill in self._skills.values()]

    @property
    @override
    def prompt_note(self) -> str:
        return "\n".join([HEADING, *(f"- {skill.name}: {skill.description}" for skill in self._skills.values())])

    @property
    @override
    def prompt_files(self) -> Sequence[Path]:
        return [skill.file for skill in self._skills.values()]

    def _read(self, skill: Name, context: Context, path: RelativePath = MAIN_FILE) -> str:
        """Get a skill's instructions and the list of its other files, or read one of those files.

        Args:
            skill: The skill's name.
            path: Leave it out for the instructions. Or a file in the skill's folder, such as references/forms.md.
        """
        found = self._skill(skill)
        folder = Folder(found.folder, hidden=False)
        with reaching(folder, _inside(found, path), context) as file:
            if folder.is_folder(file):
                return _listing(folder, file) or "No files found."
            kind = "" if file.suffix.lower() in HTML_KINDS else file.suffix  # a template is wanted with its markup
            text = text_of(folder.read_bytes(file, MAX_BYTES + 1), kind)
            if found.folder / file != found.file.resolve():
                return text or "[The file is empty.]"
            others = _listing(folder, PurePath(), without=found.file.name)
        # The instructions come last, since a long result is cut into pages.
        parts = [f"The skill's other files:\n{others}", self._about_folder(found, context)] if others else []
        return "\n\n".join(filter(None, [*parts, instructions_in(text) or found.description]))

    async def _run(
        self, skill: Name, command: Annotated[str, Field(min_length=1, max_length=30_000)], context: Context
    ) -> str:
        """Run a skill's script.

        Args:
            skill: The skill's name.
            command: A shell command. Name the script by its full path, from the folder given with the instructions.
        """
        found = self._skill(skill)
        if not found.has_scripts:
            raise ToolError(f"The skill '{skill}' has no scripts.", "bad_arguments")
        try:
            await call_off_loop(self.check_sandbox)
        except CrewError as error:
            raise ToolError(f"Nothing was run: {error}. Say so in your answer.", "not_allowed") from None
        hidden, seconds = await lend([found.folder], context), self.timeout or COMMAND_SECONDS
        with TemporaryDirectory(prefix="moot-", ignore_cleanup_errors=True) as name:
            empty = Path(name)
            finished = await self.execute(
                command, folder=empty, at=empty, shared=[found.folder], hidden=hidden, seconds=seconds
            )
        return finished.text

    def _skill(self, name: str) -> Skill:
        if name not in self._skills:
            raise ToolError(unknown("skill", name, self._skills), "not_found")
        return self._skills[name]

    def _locate(self, arguments: dict[str, Any]) -> str:
        """The instructions come with the names of the other files, so they have the labels of the whole folder."""
        skill = self._skills.get(arguments["skill"]) or next(iter(self._skills.values()))
        path = _inside(skill, arguments.get("path", MAIN_FILE))
        try:
            file = skill.folder / Folder(skill.folder, hidden=False).resolve(path)
        except ToolError:
            return str(skill.folder)
        return str(skill.folder if file == skill.file.resolve() else file)

    def _about_commands(self) -> str:
        offline = "" if self.network else " There is no network."
        return (
            "Run a skill's script with a shell command, and get its output and exit code. It starts in an empty "
            "folder, which is then thrown away. "
            f"It gets no input, and {self.timeout or COMMAND_SECONDS:g} seconds.{offline}"
        )

    def _about_folder(self, skill: Skill, context: Context) -> str:
        """Where this agent's commands find a skill's files, if it can run any."""
        runners = {name: kit for name, kit in context.granted.items() if name.endswith("_run")}
        names = [name for name, kit in runners.items() if isinstance(kit, Workspace) and kit.sandbox != "none"]
        where = ", which starts in the project" if names else ""
        if not names and skill.has_scripts:
            names = [name for name, kit in runners.items() if kit is self]
        if not names:
            return ""
        return (
            f"The skill's folder is {skill.folder}, which is read-only. Run its scripts with {' or '.join(names)}"
            f"{where}. In a command, put that folder before each of the skill's paths."
        )


def _inside(skill: Skill, path: str) -> str:
    """A model's path, from the skill's folder. It may have given the full one that it was told."""
    if PurePath(path).is_relative_to(skill.folder):
        path = str(PurePath(path).relative_to(skill.folder))
    return skill.file.name if path == MAIN_FILE else path


def _listing(folder: Folder, top: PurePath, without: str = "") -> str:
    files = (str(path) for path, size in folder.walk(top) if size is not None and str(path) != without)
    lines = [listed_path(file) for file in islice(files, MAX_LISTED)]
    if next(files, None):
        lines.append("[There are more. Give a folder as the path to list it.]")
    return "\n".join(lines)
