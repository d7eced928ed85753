"""A workspace's state, as the journal holds it."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import PurePath
from typing import TypedDict

from .ignoring import ignored_among, is_private
from .snapshots import Snapshots

STATE = "workspace:"  # begins the name of each workspace's state
MISSING = (
    "its snapshots cannot be read ({cause}). They belong in {folder}. If they were made on another machine, set "
    "MOOT_FILES to a folder that both share"
)


class Saved(TypedDict):
    """A workspace's state. `base` is the snapshot of `root` that the run began from, and `snapshot` the latest.

    `top` and `shared` are as in `Project`, and `rules` is a snapshot of its `outer_rules`.
    """

    root: str
    top: str
    shared: list[str]
    rules: str
    base: str
    snapshot: str


def place_of(saved: Saved) -> PurePath:
    """Where `root` lies in its repository."""
    return PurePath(saved["root"]).relative_to(saved["top"])


def never_applied(saved: Saved, snapshots: Snapshots, added: Collection[str]) -> set[str]:
    """Those of the files that a run has added which are no part of its changes."""
    if not added:
        return set()
    ignored = ignored_among(added, snapshots, saved["snapshot"], saved["rules"], place_of(saved))
    return ignored | set(filter(is_private, added))
