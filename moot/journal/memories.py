"""What memory asks of a store. Every read and write names its shelf, and no query reaches past it."""

from __future__ import annotations

from collections.abc import Awaitable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from moot.errors import StoreError
from moot.messages import Record

if TYPE_CHECKING:
    from moot.journal.store import Lease


class Shelf(NamedTuple):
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
    return Item(
        id=id, kind=kind, text=text, source=source, labels=tuple(labels.split()), importance=importance, created=created
    )


class Memories(Protocol):
    def add(self, shelf: Shelf, items: Sequence[WithTerms], lease: Lease | None) -> Awaitable[None]:
        """Keep those whose ids are new. Refused if the run's lease has been lost."""

    def remove(self, shelf: Shelf, ids: Collection[str]) -> Awaitable[int]: ...

    def shelves(self) -> Awaitable[list[Shelf]]:
        """Those of agents and shared memories."""

    def newest(self, shelf: Shelf, limit: int | None = None) -> Awaitable[list[Item]]: ...

    def matching(self, shelves: Sequence[Shelf], terms: Sequence[str], limit: int) -> Awaitable[list[Hit]]:
        """By BM25, best first."""

    def nearest(self, shelves: Sequence[Shelf], model: str, vector: bytes, limit: int) -> Awaitable[list[Hit]]:
        """By cosine among this model's vectors, best first. A vector is float32, of unit length."""

    def unembedded(self, shelf: Shelf, model: str, limit: int) -> Awaitable[tuple[dict[int, str], int]]:
        """The oldest texts that lack this model's vector, by key, and how many do."""

    def embed(self, shelf: Shelf, model: str, vectors: Mapping[int, bytes]) -> Awaitable[None]:
        """Give vectors to all of what `unembedded` returned. Refused if they differ in size from the model's others."""

    def files(self, shelf: Shelf) -> Awaitable[dict[str, Indexed]]: ...

    def index(self, shelf: Shelf, file: str, state: Indexed | None, passages: Sequence[WithTerms]) -> Awaitable[None]:
        """Record a file's state, or that it is gone. Its passages and their vectors stay if its digest is the same."""
