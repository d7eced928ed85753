"""Asks a user's own retriever, and checks what it returns."""

from __future__ import annotations

import asyncio
import inspect
import reprlib
from collections.abc import Mapping
from typing import Any

from moot.core.concurrency import call_off_loop
from moot.core.digest import digest
from moot.core.errors import ModelError, describe
from moot.core.messages import well_formed
from moot.memory.settings import Source
from moot.store.memories import Hit, Item

LONGEST_PASSAGE, LONGEST_SOURCE = 4000, 300  # characters


async def retrieve(source: Source, query: str, limit: int, context: Mapping[str, Any]) -> list[Hit]:
    """The passages that a retriever finds. A failure is a ModelError, so that it is never replayed as an answer."""
    assert source.use
    name = getattr(source.use, "__name__", "retriever")
    limited = {"limit": limit} if "limit" in inspect.signature(source.use).parameters else {}
    try:
        async with asyncio.timeout(source.timeout) as clock:
            found = await call_off_loop(source.use, query=query, **limited, **context)
    except Exception as error:
        cause = f"it took over {source.timeout:g} s; raise its `timeout`" if clock.expired() else describe(error)
        raise ModelError(f"the retriever '{name}' failed: {cause}") from error
    if not isinstance(found, list | tuple):
        raise _bad_result(name, found)
    passages = (_passage(each, name, source) for each in found[:limit])
    return [(passage, -place) for place, passage in enumerate(passages) if passage.text.strip()]


def _passage(found: Any, name: str, source: Source) -> Item:
    text, cited = (found.get("text"), found.get("source")) if isinstance(found, Mapping) else (found, None)
    if not isinstance(text, str):
        raise _bad_result(name, [found])
    text = well_formed(text[:LONGEST_PASSAGE])
    cited = well_formed(str(name if cited is None else cited)[:LONGEST_SOURCE])
    return Item(id=digest(text, cited, source.labels), kind="passage", text=text, source=cited, labels=source.labels)


def _bad_result(name: str, found: Any) -> ModelError:
    expected = "a list of texts, or of mappings with `text` and `source`"
    return ModelError(f"the retriever '{name}' returned {well_formed(reprlib.repr(found))}; return {expected}")
