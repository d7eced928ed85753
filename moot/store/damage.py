"""A run that cannot be read is an error to whoever asks for it, and is passed over by whoever goes through many."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

from moot.core.errors import StoreError
from moot.core.messages import Decision, Message, OutsideAnswer, Steer, Usage, load_message
from moot.store.base import STEER, Store, StoredRun
from moot.store.trouble import notify


class Damaged(StoreError):
    """Something that is stored cannot be read back. Waiting will not mend it."""

    @classmethod
    def part(cls, what: str) -> Damaged:
        """The error for one part of a run."""
        return cls(f"the store's copy of {what} is damaged; restore it from a backup")


@contextmanager
def passing_over_damage(run: StoredRun) -> Iterator[None]:
    """Leave the block if the run is damaged, and say so once."""
    try:
        yield
    except Damaged as error:
        _notify_once(f"run {run.id} cannot be read: {error}")


def read_messages(run: str, after: int, rows: Iterable[str | bytes]) -> list[Message[Any]]:
    """The messages in a run's rows, which begin above `after`. Raises Damaged."""
    try:
        messages = [load_message(run, data if isinstance(data, str) else data.decode()) for data in rows]
    except (StoreError, UnicodeDecodeError, RecursionError):
        raise Damaged(f"the store holds a damaged message of run {run}; restore it from a backup") from None
    if messages and messages[-1].seq != after + len(messages):
        raise Damaged(f"the store has lost a message of run {run}; restore it from a backup")
    return messages


async def whole_run(store: Store, run: StoredRun, *, brief: bool = False) -> list[Message[Any]]:
    """A run's messages, of which there is at least one. Raises Damaged."""
    if not (messages := await store.messages(run, brief=brief)):
        raise Damaged(f"the store has lost the messages of run {run.id}; restore it from a backup")
    return messages


def read_crew(definition: str) -> dict[str, Any]:
    """A run's stored crew, as data. Raises Damaged."""
    with suppress(ValueError, RecursionError):
        if isinstance(crew := json.loads(definition), dict) and crew.keys() >= {"name", "protocol"}:
            return crew
    raise Damaged.part("this run's crew")


def read_decisions(rows: Iterable[tuple[str, str]]) -> dict[str, Decision]:
    """The decisions in a run's rows, by request. Raises Damaged."""
    try:
        return {request: _decision(data) for request, data in rows}
    except ValueError:
        raise Damaged.part("a decision on this run") from None


def _decision(data: str) -> Decision:
    try:
        return OutsideAnswer.model_validate_json(data)
    except ValueError:
        return Decision.model_validate_json(data)


def read_steers(rows: Iterable[tuple[str, str]]) -> dict[str, Steer]:
    """The people's messages in a run's rows, by id. Raises Damaged."""
    try:
        return {request.removeprefix(STEER): Steer.model_validate_json(data) for request, data in sorted(rows)}
    except ValueError:
        raise Damaged.part("a message to this run") from None


def read_usage(data: str | None) -> Usage | None:
    """A damaged total counts as not recorded, since the run's messages give it too."""
    try:
        return Usage.model_validate_json(data) if data else None
    except ValueError:
        return None


@lru_cache(maxsize=1024)
def _notify_once(text: str) -> None:
    notify(text)
