"""What memory asks of a store. Every read and write names its namespace, and no query reaches past it."""

from __future__ import annotations

from collections.abc import Awaitable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Literal, NamedTuple, Protocol

from moot.core.errors import StoreError
from moot.core.records import Record
from moot.store.lease import Lease

COLUMNS = "id, kind, text, source, labels, importance, created"  # an item's, in either store


class Namespace(NamedTuple):
    """`name` is an agent's, a shared memory's, or the path of knowledge, which belongs to no crew or scope."""

    kind: Literal["agent", "shared", "knowledge"]
    name: str
    crew: str = ""
    scope: str = ""


class Item(Record):
    """One memory. `source` is the run that wrote it, or a passage's file."""

    id: str
    kind: Literal["episode", "insight", "fact", "passage"]
    text: str
    source: str = ""
    labels: tuple[str, ...] = ()
    importance: float = 0.5
    created: float = 0


@dataclass(frozen=True)
class Indexed:
    """A knowledge file as it was last read."""

    stamp: str
    digest: str
    problem: str | None = None


Hit = tuple[Item, float]
WithTerms = tuple[Item, Sequence[str]]


class NoVectors(StoreError):
    """The store cannot hold vectors until its administrator acts."""


class OtherSize(StoreError):
    """A vector is not the size of those that are stored under its model's name."""

    def __init__(self, model: str) -> None:
        super().__init__(f"{model} now gives vectors of another size, so it is another model; give it its own name")


def item_of(id: str, kind: Any, text: str, source: str, labels: str, importance: float, created: float) -> Item:
    """The item in a row of COLUMNS."""
    return Item(
        id=id, kind=kind, text=text, source=source, labels=tuple(labels.split()), importance=importance, created=created
    )


def searched_text(kind: str, text: str, source: str) -> str:
    """What an item's terms are taken from. A passage is found by its file's name too."""
    return f"{PurePath(source).stem} {text}" if kind == "passage" else text


class Memories(Protocol):
    """A store's memories and knowledge passages, with their keyword index and vectors."""

    def add(self, namespace: Namespace, items: Sequence[WithTerms], lease: Lease | None) -> Awaitable[None]:
        """Keep those whose ids are new. Refused if the run's lease has been lost."""

    def remove(self, namespace: Namespace, ids: Collection[str]) -> Awaitable[int]:
        """Remove the items with these ids, and count them."""

    def namespaces(self) -> Awaitable[list[Namespace]]:
        """Those of agents and shared memories."""

    def newest(self, namespace: Namespace, limit: int | None = None) -> Awaitable[list[Item]]:
        """A namespace's items, newest first."""

    def matching(self, namespaces: Sequence[Namespace], terms: Sequence[str], limit: int) -> Awaitable[list[Hit]]:
        """By BM25, best first."""

    def nearest(self, namespaces: Sequence[Namespace], model: str, vector: bytes, limit: int) -> Awaitable[list[Hit]]:
        """By cosine among this model's vectors, best first. A vector is float32, of unit length."""

    def unembedded(self, namespace: Namespace, model: str, limit: int) -> Awaitable[tuple[dict[int, str], int]]:
        """The oldest texts that lack this model's vector, by key, and how many do."""

    def embed(self, namespace: Namespace, model: str, vectors: Mapping[int, bytes]) -> Awaitable[None]:
        """Give vectors to all of what `unembedded` returned. Refused if they differ in size from the model's others."""

    def files(self, namespace: Namespace) -> Awaitable[dict[str, Indexed]]:
        """The state of each knowledge file that is indexed, by name."""

    def index(
        self, namespace: Namespace, file: str, state: Indexed | None, passages: Sequence[WithTerms]
    ) -> Awaitable[None]:
        """Record a file's state, or that it is gone. Its passages and their vectors stay if its digest is the same."""
