"""The files that tools keep for a run. They lie in a folder beside the store, and last as long as the run does."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from moot.core.concurrency import call_off_loop
from moot.core.digest import digest
from moot.store.base import Store, StoredRun
from moot.store.location import make_folder


@dataclass(frozen=True)
class RunFolder:
    """One run's folder. Nothing is made until it is asked for."""

    path: Path

    @classmethod
    def of(cls, files: Path, run: str, scope: str) -> RunFolder:
        """Its name is a digest, since a caller chooses the words of both."""
        return cls(files / (digest(scope) + digest(scope, run)))

    def kept(self, name: str) -> Path:
        """Where the lasting files of a state are."""
        return self.path / "kept" / digest(name)

    def scratch(self, name: str, epoch: int) -> Path:
        """A new folder for a state's passing files. Each owner has its own, since a former one may yet wake up."""
        make_folder(self.path)
        scratch = self.path / "scratch" / str(epoch) / digest(name)
        for folder in (scratch, self.kept(name)):
            folder.mkdir(parents=True, exist_ok=True)
        return scratch

    def clear_scratch(self, epoch: int | None = None) -> None:
        """Remove the passing files of one owner, or of all."""
        remove_tree(self.path / "scratch" / str(epoch or ""))

    def share_with(self, other: RunFolder) -> None:
        """Give another run the lasting files. They never change, so links will do."""
        if (self.path / "kept").is_dir():
            make_folder(other.path)
            shutil.copytree(self.path / "kept", other.path / "kept", copy_function=_link, dirs_exist_ok=True)


@asynccontextmanager
async def sharing_files(store: Store, source: StoredRun, fork: str) -> AsyncIterator[None]:
    """Give a run's files to the fork that the block creates, if it does."""
    folder, new = (RunFolder.of(store.files, id, source.scope) for id in (source.id, fork))
    is_wanted = folder.path.is_dir() and not await store.runs(id=fork, scope=source.scope)
    if is_wanted:
        await call_off_loop(folder.share_with, new)
    try:
        yield
    finally:
        if is_wanted and not await store.runs(id=fork, scope=source.scope):
            await call_off_loop(remove_tree, new.path)


@asynccontextmanager
async def removing_files(store: Store, scope: str | None = None) -> AsyncIterator[None]:
    """Remove the folders of the runs that the block removes."""

    async def folders() -> set[RunFolder]:
        runs = await store.runs(scope=scope) if store.files.is_dir() else []
        return {RunFolder.of(store.files, run.id, run.scope) for run in runs}

    before = await folders()
    yield
    gone = before - await folders()
    for folder in await call_off_loop(lambda: [each for each in gone if each.path.exists()]):
        await call_off_loop(remove_tree, folder.path)


def remove_tree(path: Path) -> None:
    """Remove a folder if it is there, even if a command has made parts of it read-only."""
    with suppress(OSError):
        path.chmod(stat.S_IRWXU)
    for folder, names, _ in os.walk(path):
        for inner in (Path(folder, name) for name in names):
            if not inner.is_symlink():
                with suppress(OSError):
                    inner.chmod(stat.S_IRWXU)
    shutil.rmtree(path, ignore_errors=True)


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except (FileExistsError, FileNotFoundError):  # the latter was a draft, of a run that is still at work
        pass
    except OSError:  # another disk, or one with no links
        shutil.copy2(source, target)
