"""The six tools of a workspace, as a crew file sets them up."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PlainValidator, TypeAdapter
from typing_extensions import override

from moot import Context, CrewError, ModelError, Tool, ToolError, Toolkit, tool
from moot.core.concurrency import call_off_loop
from moot.spec import LocalPath, fill, names_in

from ..credentials import Secrets
from ..files import RelativePath
from .changes import patch_of
from .files import Files
from .lending import borrow
from .sandbox import Finished, Sandbox
from .saved import STATE

COMMAND_SECONDS = 120
NO_TIME_LIMIT = 10**9  # a call may first have to wait for other agents' commands

Glob = Annotated[str, Field(min_length=1, max_length=200)]
Line = Annotated[int, Field(ge=1)]


def _root(given: Any) -> str:
    """A LocalPath that may use inputs. One that begins with an input is found from the working directory."""
    is_template = isinstance(given, str) and "{" in given
    if is_template and given.startswith("{") and names_in(given):
        return str(given)
    folder = str(TypeAdapter(LocalPath).validate_python("." if is_template else given))
    if names_in(folder):  # braces in the name of a real folder are no input
        folder = folder.replace("{", "{{").replace("}", "}}")
    return str(Path(folder, Path(given).expanduser())) if is_template else folder


class Workspace(Sandbox, Toolkit):
    """Gives each run its own copy of `root`, to read, edit and run commands in. `timeout` is that of a command."""

    root: Annotated[str | Path, PlainValidator(_root, json_schema_input_type=str)]

    @override
    def tools(self) -> Mapping[str, Tool]:
        root = str(self.root)
        place: Any = None if names_in(root) else fill(root, {})
        declare = partial(tool, stateful=True, place=place, yields=["private"], cache=False, retries=0)
        # A call that is cut off is undone with the copy, so it can be made again.
        writer = partial(declare, effect="write", idempotent=True)
        run = writer(self._run, description=self._about_commands())
        if self.sandbox == "none" or self.network:
            effect: Any = "act" if self.sandbox == "none" else "send"
            run = replace(run, effect=effect, idempotent=False, yields=["private", "untrusted"])
        return {
            "read": declare(self._read, effect="read"),
            "list": declare(self._list, effect="read"),
            "search": declare(self._search, effect="read"),
            "edit": writer(self._edit),
            "write": writer(self._write),
            "run": run,
        }

    @override
    def applied_to(self, tool: Tool) -> Tool:
        return replace(super().applied_to(tool), timeout=NO_TIME_LIMIT)

    @override
    def ready(self) -> None:
        if not shutil.which("git"):
            raise CrewError("a workspace keeps its snapshots with git; install it, as with `apt install git`")
        if not names_in(str(self.root)):
            self._check_root({})
        if self.only is None or "run" in self.only:
            self.check_sandbox()

    @override
    def ready_for(self, trusted_inputs: Mapping[str, Any]) -> None:
        self._check_root(trusted_inputs)

    @property
    @override
    def templates(self) -> Mapping[str, str]:
        return {"root": str(self.root)}

    async def run(self, command: str, context: Context) -> Finished:
        """Run a shell command on the run's copy, from a function of your own.

        Example:
            ```
            async def run_tests(context: Context) -> dict:
                finished = await context.toolkits["repo"].run("python -m unittest", context)
                return {"passed": finished.exit_code == 0, "output": finished.text}
            ```
        """
        files = await self._files(context)
        context.labels.update(self.applied_to(self.declared["run"]).yields)
        lent, hidden = await borrow(context)
        files.copy.at = None  # the command may change it
        finished = await self.execute(
            command,
            folder=files.copy.folder,
            at=files.root,
            shared=[*files.shared, *(folder for folder in lent if not files.holds(folder))],
            hidden=[*files.hidden, *hidden],
            seconds=self.timeout or COMMAND_SECONDS,
        )
        await call_off_loop(files.keep_changes)
        return finished

    async def diff(self, context: Context) -> str:
        """The run's changes so far, as a patch with paths from `root`, for a function of your own."""
        context.labels.update(self.applied_to(self.declared["read"]).yields)
        return await self._with_files(context, lambda files: patch_of(files.state).decode(errors="replace"))

    async def _read(self, path: RelativePath, context: Context, start: Line = 1, end: Line | None = None) -> str:
        """Read a text file of the project, with a number and a tab before each line.

        Args:
            path: From the top of the project, such as src/app.py.
            start: The first line to show.
            end: The last line to show, if not the file's last.
        """
        return await self._with_files(context, lambda files: files.read(path, start, end))

    async def _list(self, context: Context, path: RelativePath = ".", glob: Glob = "*") -> str:
        """List the project's files and folders.

        Args:
            path: A folder to start from, if not the top.
            glob: Lists only the names that match, such as *.py.
        """
        return await self._with_files(context, lambda files: files.list(path, glob))

    async def _search(
        self,
        pattern: Annotated[str, Field(min_length=1, max_length=1000)],
        context: Context,
        path: RelativePath = ".",
        glob: Glob = "*",
    ) -> str:
        """Find the lines of the project's files that match a regular expression.

        Args:
            pattern: As for ripgrep. Begin it with (?i) to ignore case.
            path: A folder or file to search, if not all of them.
            glob: Searches only the files whose names match, such as *.py.
        """
        return await self._with_files(context, lambda files: files.search(pattern, path, glob))

    async def _edit(
        self, path: RelativePath, old: Annotated[str, Field(min_length=1)], new: str, context: Context
    ) -> str:
        """Replace one piece of text in a file.

        Args:
            path: From the top of the project.
            old: Text that occurs exactly once in the file, with its spaces and without line numbers.
            new: What takes its place.
        """
        return await self._with_files(context, lambda files: files.edit(path, old, new))

    async def _write(self, path: RelativePath, content: str, context: Context) -> str:
        """Write a whole text file, in place of any file of that name. Folders are made as needed.

        Args:
            path: From the top of the project.
            content: All of its text.
        """
        return await self._with_files(context, lambda files: files.write(path, content))

    async def _run(self, command: Annotated[str, Field(min_length=1, max_length=30_000)], context: Context) -> str:
        return (await self.run(command, context)).text

    def _about_commands(self) -> str:
        offline = "" if self.network or self.sandbox == "none" else " There is no network."
        return (
            "Run a shell command at the top of the project, and get its output and exit code. Changes to the project's "
            f"files last, and nothing else does. It gets no input, and {self.timeout or COMMAND_SECONDS:g} seconds."
            f"{offline}"
        )

    async def _with_files(self, context: Context, work: Callable[[Files], str]) -> str:
        """Do some work on the files, and hide the secrets that a command of any entry with this `root` left there."""
        kits = [
            kit for kit in (self, *context.toolkits.values()) if isinstance(kit, Workspace) and kit.root == self.root
        ]
        files, secrets = await self._files(context), Secrets(*(kit.env for kit in kits))
        try:
            return secrets.hide(await call_off_loop(work, files))
        except ToolError as error:
            raise ToolError(secrets.hide(str(error)), error.kind) from None

    async def _files(self, context: Context) -> Files:
        """The run's files. Entries with the same `root` share one copy."""
        try:
            named = self._filled_root(context.trusted_inputs)
            root = Path(named).expanduser().resolve()
            state = await context.state(STATE + named, source=root)
            if state.value is None:
                self._check_root(context.trusted_inputs)
        except CrewError as error:
            raise ModelError(f"the workspace cannot be used: {error}") from None
        files: Files = await call_off_loop(Files, root, state, context)
        return files

    def _filled_root(self, inputs: Mapping[str, Any]) -> str:
        for name in sorted(names_in(str(self.root))):
            if name not in inputs:
                raise CrewError(
                    f"`root` uses the input '{name}', which an outsider or a model may have written here, and so "
                    "could name any folder; write the folder in the crew file, or give that input `labels: []`"
                )
            if inputs[name] in (None, "") or "\0" in str(inputs[name]):
                raise CrewError(f"the input '{name}' names no folder; give one, as with -i {name}=.")
        return fill(str(self.root), inputs)

    def _check_root(self, inputs: Mapping[str, Any]) -> None:
        if not (root := Path(self._filled_root(inputs)).expanduser().resolve()).is_dir():
            raise CrewError(f"there is no folder {root}; make it, or name another")
