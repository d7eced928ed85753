"""The settings of the sandbox that a workspace's commands run in, and running a command there."""

from __future__ import annotations

import asyncio
import os
import re
import shutil
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from moot import CrewError, ToolError
from moot.core.secrets import Pairs
from moot.spec import LocalPath, OneOrMany, Settings, Text, expand

from ..credentials import Secrets
from .bubblewrap import Bubblewrap
from .containers import Container
from .launcher import Job, Launcher
from .limits import Limits
from .mounts import Mount, base_interpreter, exposing, is_virtual_environment
from .output import Finished
from .unconfined import Unconfined

__all__ = ["Finished", "Sandbox"]

MB = 10**6
MAX_COMMAND_BYTES = 120_000  # Linux takes no argument over 128 KiB
NON_INTERACTIVE = {
    "CI": "1",
    "GIT_EDITOR": "true",
    "GIT_PAGER": "cat",
    "GIT_TERMINAL_PROMPT": "0",
    "LANG": "C.UTF-8",
    "MANPAGER": "cat",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_PROGRESS_BAR": "off",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONUNBUFFERED": "1",  # keeps stdout and stderr in order, and what was printed before a kill
    "TERM": "dumb",
    "TQDM_DISABLE": "1",
}

USE_DOCKER = "set `sandbox: docker` with an `image`"
NAMESPACES = (
    "bubblewrap needs user namespaces. Ubuntu 24.04 and later block them until an AppArmor profile allows `userns` for "
    "/usr/bin/bwrap, and Docker blocks them inside its containers"
)

# The sandboxes and images that have run a command in this process.
_working: set[tuple[str, str | None]] = set()


class Sandbox(Settings):
    """Where a shell command runs, what it is given, and its limits. See docs/sandbox.md."""

    # The last remedy in each error about a sandbox that cannot start.
    or_unconfined: ClassVar[str] = ", or set `sandbox: none` to run commands unconfined"

    sandbox: Literal["bubblewrap", "docker", "podman", "none"] = "bubblewrap"
    image: Text | None = None
    read_only: Annotated[tuple[LocalPath, ...], OneOrMany] = ()
    env: Pairs = Field(default={})
    network: bool = False
    max_memory_mb: int = Field(default=4000, ge=10, le=10_000_000)
    max_processes: int = Field(default=1000, ge=1, le=1_000_000)
    max_disk_mb: int = Field(default=2000, ge=1, le=10_000_000)

    @field_validator("env")
    @classmethod
    def _are_variables(cls, env: dict[str, str]) -> dict[str, str]:
        for name, value in env.items():
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or "\0" in value:
                raise ValueError(f"{name!r} is not a variable: expected a name such as NODE_ENV, and text")
        return env

    @model_validator(mode="after")
    def _image_goes_with_containers(self) -> Self:
        is_container = self.sandbox in ("docker", "podman")
        if is_container and not self.image:
            raise ValueError(f"`sandbox: {self.sandbox}` needs an `image`, such as python:3.13")
        if self.image is not None and not is_container:
            raise ValueError("`image` goes with `sandbox: docker` or `sandbox: podman`")
        return self

    def check_sandbox(self) -> None:
        """Raise CrewError, with the remedy, if commands could not be run here."""
        for path in self.read_only:
            if not os.access(path, os.F_OK):
                raise CrewError(f"there is no {path}; make it, or take it out of `read_only`")
        for value in self.env.values():
            expand(value)
        if os.name != "posix":
            raise CrewError("commands need a Unix shell; on Windows, run Moot in WSL 2")
        if self.sandbox == "none":
            return
        program = self._program()
        if (program, self.image) not in _working:
            self._try_a_command()
            _working.add((program, self.image))

    async def execute(
        self, command: str, *, folder: Path, at: Path, shared: Sequence[Path], hidden: Sequence[Path], seconds: float
    ) -> Finished:
        """Run a shell command. None of its processes is left when this returns or raises.

        Nothing else may change `folder` meanwhile, another command least of all.

        Args:
            command: For bash, or for sh where there is no bash.
            folder: The only place on disk that the command can write to.
            at: Where the command sees `folder`, and starts.
            shared: Real paths, which it sees read-only. One that is below `at` lies on top of `folder`.
            hidden: Paths that it cannot read, even inside a system folder, `shared` or `read_only`.
            seconds: The time limit.

        Raises:
            ToolError: The sandbox could not start.
        """
        if "\0" in command:
            raise ToolError("A command cannot hold a NUL character.", "bad_arguments")
        if len(command.encode(errors="replace")) > MAX_COMMAND_BYTES:
            raise ToolError("That command is too long. Write it to a file, and run the file.", "too_large")
        cancelled = threading.Event()

        def run() -> Finished:
            return self._launcher(command, folder, at, shared, hidden, seconds).run(cancelled)

        # A thread of its own: a shared pool may be full, and bubblewrap dies with the thread that started it.
        thread = ThreadPoolExecutor(1, "moot-command")
        running = asyncio.get_running_loop().run_in_executor(thread, run)
        thread.shutdown(wait=False)
        try:
            return await asyncio.shield(running)
        finally:
            cancelled.set()
            while not running.done():
                with suppress(asyncio.CancelledError, ToolError):
                    await asyncio.shield(running)

    def _launcher(
        self, command: str, folder: Path, at: Path, shared: Sequence[Path], hidden: Sequence[Path], seconds: float
    ) -> Launcher:
        folder = folder.resolve()
        paths = [*self.read_only, *(path for path in shared if self._may_share(path, at))]
        given = [Mount("read_only", path.resolve(), path) for path in paths if os.access(path, os.F_OK)]
        # What is in the copy may be a command's work, and must not decide what the next command sees.
        real = [mount.target for mount in given if not mount.source.is_relative_to(folder)]
        environments = [path for path in real if is_virtual_environment(path)]
        interpreters = exposing(part for path in environments for part in base_interpreter(path))
        job = Job(
            command=command,
            folder=folder,
            at=at,
            mounts=given if self.image else [*interpreters, *given],  # an image has libraries of its own
            hidden=hidden,
            variables=NON_INTERACTIVE | {name: expand(value) for name, value in self.env.items()},
            first_on_path=[path / "bin" for path in environments],
            secrets=Secrets(self.env),
            network=self.network,
            limits=Limits(seconds, self.max_memory_mb * MB, self.max_processes, self.max_disk_mb * MB),
        )
        if self.image:
            return Container(job, self.sandbox, self.image)
        return Unconfined(job) if self.sandbox == "none" else Bubblewrap(job)

    def _may_share(self, path: Path, at: Path) -> bool:
        """A link in the project could lead anywhere, so it is followed only to what `read_only` names."""
        real = Path(os.path.realpath(path))
        unlinked = at.resolve() / path.relative_to(at) if path.is_relative_to(at) else path
        return real == unlinked or any(map(real.is_relative_to, self.read_only))

    def _program(self) -> str:
        """The path of the program that makes the sandbox."""
        if program := shutil.which(self.sandbox if self.image else "bwrap"):
            return program
        if self.image:
            raise CrewError(f"{self.sandbox} is not installed; install it{self.or_unconfined}")
        alternatives = USE_DOCKER + self.or_unconfined
        if sys.platform != "linux":
            raise CrewError(f"the default sandbox, bubblewrap, runs only on Linux; {alternatives}")
        install = "`sudo apt install bubblewrap` or `sudo dnf install bubblewrap`"
        raise CrewError(f"commands run in bubblewrap, which is not installed; run {install}, or {alternatives}")

    def _try_a_command(self) -> None:
        plain = Sandbox(sandbox=self.sandbox, image=self.image)
        try:
            with TemporaryDirectory(prefix="moot-") as folder:
                plain._launcher("true", Path(folder), Path("/project"), (), (), 30).run(threading.Event())
        except ToolError as error:
            if self.image:
                remedy = f"Check that {self.sandbox} works, and get the image with `{self.sandbox} pull {self.image}`"
                raise CrewError(f"{error}\n{remedy}{self.or_unconfined}") from None
            raise CrewError(f"{error}\n{NAMESPACES}. Allow them, or {USE_DOCKER}{self.or_unconfined}") from None
