"""Calls a user's function, and makes JSON of whatever it returns. A call that returned has succeeded."""

from __future__ import annotations

import dataclasses
import inspect
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, MappingView
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_json

from moot.core.concurrency import call_off_loop
from moot.core.messages import Attachment, Image, well_formed
from moot.core.secrets import SECRET_NAME
from moot.core.storable import MAX_DEPTH, check_storable

MAX_ITEMS = 200_000  # of iterators, which may be endless, and of parts that are met again, which may multiply
MAX_PICTURES = 20
SEQUENCES = (list, tuple, set, frozenset, deque)
# What polars, Arrow, numpy, PyTorch and their like call the method that gives all of their data. `str` elides it.
TO_LIST = ("to_dicts", "to_pylist", "tolist", "to_list")


class Returned(NamedTuple):
    """What a function returned, as a value that JSON can hold. `losses` tells of each part that it could not."""

    value: Any
    losses: list[str]
    pictures: list[Any]


async def call_function(call: Callable[[], Any], *, takes_pictures: bool = False) -> Returned:
    """Make a call, sync or async. Only the function itself can raise: reading what it returned never does.

    If the caller `takes_pictures`, each is set apart, and `[image 1]` and so on stand in their places.
    """
    reader = _Reader(takes_pictures)
    # A coroutine is awaited with nothing of ours round it, or it could not be forced to end.
    result = await call_off_loop(call if inspect.iscoroutinefunction(call) else partial(_call_and_read, call, reader))
    if isinstance(result, AsyncIterator):
        result = await call_off_loop(_read_async, result, reader, inspect.isasyncgenfunction(_innermost(call)))
    return result if isinstance(result, Returned) else reader.whole(result)


def _call_and_read(call: Callable[[], Any], reader: _Reader) -> Any:
    """In the function's own thread, since a cursor may belong to it, and an iterator may block."""
    value = call()
    if inspect.isawaitable(value) or isinstance(value, AsyncIterator):
        return value
    if inspect.isgenerator(value) and inspect.isgeneratorfunction(_innermost(call)):
        value = iter(list(islice(value, MAX_ITEMS + 1)))  # its body runs only now, so an error here is the call's
    return reader.whole(value)


async def _read_async(source: AsyncIterator[Any], reader: _Reader, is_the_call: bool) -> Returned:
    items = []
    try:
        async for item in source:
            items.append(item)
            if len(items) > MAX_ITEMS:
                break
    except Exception as error:
        if is_the_call:
            raise
        items.append(reader.lose(f"the rest could not be read: {_words(error)}"))
    return reader.whole(iter(items))


def without_partial(call: Callable[..., Any]) -> Callable[..., Any]:
    """The function that a `partial` calls in the end."""
    while isinstance(call, partial):
        call = call.func
    return call


def _innermost(call: Callable[..., Any]) -> Callable[..., Any]:
    inner: Callable[..., Any] = inspect.unwrap(without_partial(call))
    return inner if inspect.isroutine(inner) else type(inner).__call__


class _Reader:
    """Walks one value. A part that pydantic can write, such as a date or a model, is kept as it is."""

    def __init__(self, takes_pictures: bool) -> None:
        self._takes_pictures = takes_pictures
        self._pictures: list[Any] = []
        self.losses: list[str] = []
        self._inside: set[int] = set()
        self._seen: dict[int, Any] = {}  # it holds each part, so that no id is used twice
        self._items_left = self._repeats_left = MAX_ITEMS

    def whole(self, value: Any) -> Returned:
        """All that a function returned."""
        return Returned(self.read(value), self.losses, self._pictures)

    def read(self, value: Any) -> Any:
        """The value, or a note in the place of each part that cannot be given."""
        kind = type(value)
        if value is None or kind is bool or kind is float or (kind is int and value.bit_length() <= 64):
            return value
        if kind is str:
            return well_formed(value)
        if id(value) in self._inside:
            return self.lose("a circular reference")
        if len(self._inside) >= MAX_DEPTH and _holds_parts(value):
            return self.lose(f"data that is nested past the limit of {MAX_DEPTH} levels")
        if id(value) in self._seen and _holds_parts(value):
            self._repeats_left -= 1
            if self._repeats_left < 0:
                return self.lose("data that is given above")
        self._seen[id(value)] = value
        self._inside.add(id(value))
        try:
            return self._converted(value)
        except Exception as error:
            return self.lose(f"a {kind.__name__} that could not be read: {_words(error)}")
        finally:
            self._inside.discard(id(value))

    def lose(self, what: str) -> str:
        """Note a loss, and give the text that stands in its place."""
        self._note(what)
        return f"[{what}]"

    def _note(self, what: str) -> None:
        if len(self.losses) < 5 and what not in self.losses:
            self.losses.append(what)

    def _picture(self, picture: Any) -> str:
        if len(self._pictures) == MAX_PICTURES:
            return self.lose(f"an image past the limit of {MAX_PICTURES}")
        self._pictures.append(picture)
        return f"[image {len(self._pictures)}]"

    def _file(self, file: Attachment) -> Any:
        if file.image:
            return self._picture(Image(file.media_type, file.image))
        scans = {f"page {scan.page}": self._picture(scan) for scan in file.scans}
        return {"name": file.name, "text": file.text} | ({"scans": scans} if scans else {})

    def _converted(self, value: Any) -> Any:
        if self._takes_pictures and _is_picture(value):
            return self._picture(value)
        if self._takes_pictures and isinstance(value, Attachment):
            return self._file(value)
        if isinstance(value, Mapping):
            return {self._key(key): self.read(part) for key, part in value.items()}
        if isinstance(value, SEQUENCES):
            return [self.read(item) for item in value]
        if isinstance(value, Iterator | MappingView | range):
            return self._items(value)  # type: ignore[arg-type]
        if (data := _data_of(value)) is not value:
            return self.read(data)
        with suppress(Exception):
            check_storable(value)
            return value
        if isinstance(value, bytes | bytearray):
            return self.lose(f"{len(value):,} bytes that are not text")
        if isinstance(value, int):
            return self.lose("a number that is too long for JSON")
        if fields := _fields_of(value):
            return self._converted(fields)
        self._note(f"a {type(value).__name__}, of which only a description is kept")
        return _description(value)

    def _items(self, source: Iterable[Any]) -> list[Any]:
        items: list[Any] = []
        try:
            for item in source:
                self._items_left -= 1
                if self._items_left < 0:
                    return [*items, self.lose(f"the items past the limit of {MAX_ITEMS:,}")]
                items.append(self.read(item))
        except Exception as error:
            items.append(self.lose(f"the rest could not be read: {_words(error)}"))
        return items

    def _key(self, key: Any) -> Any:
        if type(key) is str:
            return well_formed(key)
        with suppress(Exception):
            to_json({key: None})
            return key
        data = self.read(key)
        return data if isinstance(data, str) else to_json(data).decode()


def _is_picture(value: Any) -> bool:
    pillow = sys.modules.get("PIL.Image")
    return isinstance(value, Image) or bool(pillow and isinstance(value, pillow.Image))


def _holds_parts(value: Any) -> bool:
    return isinstance(value, Iterable) or hasattr(value, "__dict__") or dataclasses.is_dataclass(value)


def _data_of(value: Any) -> Any:
    """A table, an array or a database's row as lists and dicts. Any other value is given back."""
    if pandas := sys.modules.get("pandas"):
        if value is pandas.NA or value is pandas.NaT:
            return None
        if isinstance(value, pandas.DataFrame | pandas.Series):
            return _from_pandas(value, pandas)
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        return value
    if getattr(getattr(value, "dtype", None), "kind", None) in ("M", "m"):  # numpy's times would become bare numbers
        value = value.astype(str)
    kind = type(value)
    for method in TO_LIST:
        if hasattr(kind, method):
            return getattr(value, method)()
    if hasattr(kind, "keys") and hasattr(kind, "__getitem__"):
        return dict(value)
    return value._asdict() if hasattr(kind, "_asdict") else value


def _from_pandas(table: Any, pandas: Any) -> Any:
    """A frame is a list of rows. An index is kept unless it only numbers them."""
    numbered = table.index.names == [None] and table.index.equals(pandas.RangeIndex(len(table)))
    if isinstance(table, pandas.Series) and table.index.is_unique:
        values = table.astype(object).where(table.notna(), None).tolist()
        return values if numbered else dict(zip(table.index.tolist(), values, strict=True))
    frame = table if numbered else table.reset_index(allow_duplicates=True)
    names: list[str] = []
    for column in frame.columns:
        name = " ".join(map(str, column)).strip() if isinstance(column, tuple) else str(column)
        names.append(f"{name} ({len(names) + 1})" if name in names else name)
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return [dict(zip(names, row, strict=True)) for row in rows]


def _fields_of(value: Any) -> dict[str, Any] | None:
    """Those of a model or dataclass that holds something which pydantic cannot write."""
    if isinstance(value, BaseModel):
        with suppress(Exception):
            return value.model_dump(by_alias=True, warnings=False)
        return {name: getattr(value, name) for name, field in type(value).model_fields.items() if not field.exclude}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def _description(value: Any) -> str:
    """An object's own text, or else its simple public attributes, which say more than its address would."""
    kind: Any = type(value)
    if kind.__str__ is not object.__str__ or kind.__repr__ is not object.__repr__:
        with suppress(Exception):
            return well_formed(str(value))
    shown = [
        f"{name}={part!r}"
        for name, part in getattr(value, "__dict__", {}).items()
        if isinstance(part, str | int | float) and not name.startswith("_") and not SECRET_NAME.search(name)
    ]
    return f"{kind.__name__}({', '.join(shown)})"


def _words(error: Exception) -> str:
    with suppress(Exception):
        return well_formed(f"{type(error).__name__}: {error}"[:200])
    return type(error).__name__
