"""Which files a command sees, and where."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

SCRATCH = (Path("/tmp"), Path("/dev/shm"))
MAX_LINKS = 40


@dataclass(frozen=True)
class Mount:
    """What is at `target` in the sandbox.

    `copy` and `read_only` show `source`, `link` is a symbolic link to it, and `mask` covers it. `scratch` is an empty
    folder in memory.
    """

    kind: Literal["copy", "read_only", "link", "mask", "scratch"]
    source: Path
    target: Path


def exposing(paths: Iterable[Path]) -> Iterator[Mount]:
    """Mounts that make these paths readable as they are spelt, with every link on the way. Skips missing ones."""
    for path in paths:
        if os.access(path, os.F_OK):
            yield from _following(path, MAX_LINKS)


def _following(path: Path, links_left: int) -> Iterator[Mount]:
    here = Path("/")
    for depth, part in enumerate(path.parts[1:], start=2):
        here = here.parent if part == ".." else here / part
        if links_left and here.is_symlink():
            yield Mount("link", here.readlink(), here)
            yield from _following(here.parent.joinpath(here.readlink(), *path.parts[depth:]), links_left - 1)
            return
    yield Mount("read_only", here, here)


def arrange(copy: Mount, wanted: Iterable[Mount], hidden: Sequence[Path]) -> list[Mount]:
    """The mounts to make, outermost first: the copy, scratch folders, what is wanted, and masks over what is hidden."""
    secret = {path.resolve() for path in hidden if os.access(path, os.F_OK)}
    by_target = {path: Mount("scratch", path, path) for path in SCRATCH}
    by_target |= {mount.target: mount for mount in wanted if mount.source not in secret or mount.kind == "link"}
    by_target[copy.target] = copy

    for mount in [each for each in by_target.values() if each.kind == "read_only"]:
        for path in sorted(secret):
            if mount.source in path.parents:
                target = mount.target / path.relative_to(mount.source)
                if target not in by_target and holder(target, by_target) is mount:
                    by_target[target] = Mount("mask", path, target)

    needed = [mount for mount in by_target.values() if _is_needed(mount, holder(mount.target, by_target))]
    return sorted(needed, key=lambda mount: mount.target.parts)


def holder(path: Path, by_target: dict[Path, Mount]) -> Mount | None:
    """The innermost mount that a path lies below."""
    return next((by_target[parent] for parent in path.parents if parent in by_target), None)


def _is_needed(mount: Mount, outer: Mount | None) -> bool:
    """False if the mount that it lies in shows it already."""
    if outer is None:
        return True
    if mount.kind == "link":
        return outer.kind in ("mask", "scratch")
    return not (mount.kind == outer.kind == "read_only")


def is_virtual_environment(path: Path) -> bool:
    """Whether this is a Python virtual environment."""
    return os.access(path / "pyvenv.cfg", os.R_OK)


def base_interpreter(environment: Path) -> list[Path]:
    """The parts of the Python installation that a virtual environment runs on.

    Not its whole folder, which may be one such as ~/.local that holds much else.
    """
    programs = [environment / "bin" / "python"]
    for line in (environment / "pyvenv.cfg").read_text("utf-8-sig", errors="replace").splitlines():
        key, _, value = line.partition("=")
        if key.strip() == "home" and Path(value.strip()).is_absolute():
            programs += [Path(value.strip(), name) for name in ("python", "python3")]

    parts = []
    for program in programs:
        prefix = Path(os.path.realpath(program)).parent.parent
        if any(prefix.glob("lib*/py*/os.py")):
            parts += [program, prefix / "lib", prefix / "lib64", prefix / "include"]
    return parts
