"""Folders that an agent's other toolkits, such as its skills, let its commands read."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

from moot import Context, Toolkit
from moot.core.digest import digest


class LendsFolders(Toolkit):
    """An agent that has such a toolkit sees its folders in each command, read-only and at their own paths."""

    @property
    @abstractmethod
    def folders(self) -> Sequence[Path]:
        """Those folders."""


async def borrow(context: Context) -> tuple[list[Path], list[Path]]:
    """The folders that are lent to this call's command, and what it must not read in them. It gets their labels."""
    kits = {id(kit): kit for kit in context.granted.values() if isinstance(kit, LendsFolders)}.values()
    folders = [folder for kit in kits for folder in kit.folders]
    context.labels.update(label for kit in kits for label in kit.yields or ())
    return folders, await lend(folders, context)


async def lend(folders: Sequence[Path], context: Context) -> list[Path]:
    """Give a call the labels of folders that its command will see. Returns what the command must not read."""
    hidden: dict[Path, None] = {}
    name = f"lent:{digest(*map(str, folders))}"  # it is never given a value, so the labels are looked up each time
    for folder in folders:
        state = await context.state(name, source=folder)
        hidden |= dict.fromkeys([*state.store_paths, folder / ".env", Path.cwd() / ".env", Path.home()])
    return list(hidden)
