"""Looks for words or a value in what an agent was given: attachments, knowledge, and what its tools brought."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from moot.agents.member import Job
from moot.agents.memory import KNOWLEDGE, AgentMemory
from moot.core.concurrency import call_off_loop
from moot.core.messages import Attachment, Message, Recalled, ToolResult, as_text, plain
from moot.core.paths import StepPath
from moot.documents.document import sections_in
from moot.documents.search import Match, SearchableText
from moot.documents.text import read_document
from moot.documents.values import values_in
from moot.guard.grants import Grant
from moot.memory.search import fuse
from moot.memory.settings import Memory

CANDIDATES, FILES = 10, 3
PASSAGE_HEADING = re.compile(r"^\[source: (.*)\]\n", re.MULTILINE)


@dataclass
class Source:
    """A text that an agent was given. `name` is a file's or a tool's, and `file` is what that tool read, if it says."""

    name: str
    text: str
    labels: Collection[str] = ()
    asked: str = ""  # a tool's arguments
    file: str | None = None
    pictures: Sequence[int | None] = ()  # the page of each scan or image, whose words code cannot read
    is_passage: bool = False  # of knowledge, which no longer has the form of its file

    @property
    def has_text(self) -> bool:
        """Whether it has words of its own beside its scans."""
        return any(part.text.strip() for part in sections_in(self.text) if part.page not in self.pictures)

    def find(self, value: Any) -> Match | None:
        """Where a value stands in it. A tool may only echo its arguments, which shows nothing."""
        text, asked = self._searchable
        return None if asked.find(value) else text.find(value)

    @cached_property
    def _searchable(self) -> tuple[_TextOrData, _TextOrData]:
        return _TextOrData(self.text, "" if self.is_passage else self.file or self.name), _TextOrData(self.asked)


class _TextOrData:
    """JSON and CSV are searched value by value. Only words may also be quoted from them as they are written."""

    def __init__(self, text: str, file: str = "") -> None:
        values = values_in(text, file)
        self._written, self._values = SearchableText(text), None if values is None else SearchableText(values)

    def find(self, value: Any) -> Match | None:
        if self._values is None:
            return self._written.find(value)
        is_words = isinstance(value, str) and any(map(str.isalpha, value))
        return self._values.find(value) or (self._written.find(value) if is_words else None)


def attached(files: Iterable[Message[Attachment]]) -> Iterator[Source]:
    """Attachments as sources."""
    for file in files:
        pictures = [None] if file.body.image else [scan.page for scan in file.body.scans]
        yield Source(file.body.name, file.text, file.labels, pictures=pictures)


class Sources:
    """One agent's sources. `in_the_run` are those that the journal holds, beginning with what is `given`."""

    def __init__(self, job: Job, given: Iterable[Source], grants: Sequence[Grant], memory: Memory | None) -> None:
        self._job = job
        self._memory = AgentMemory(job, memory) if memory and memory.knowledge else None
        self._files: dict[str, str] = {}
        self.in_the_run = [*given, *self._brought([grant.name for grant in grants if grant.brings_text])]

    async def find(self, value: Any) -> tuple[Source, Match] | None:
        """The first source that holds a value. One in which it is not ambiguous comes before any other."""
        found: tuple[Source, Match] | None = await call_off_loop(self._find_in_the_run, value)
        if not found and self._memory:
            async for source in self._in_knowledge(self._memory, as_text(plain(value))):
                if match := await call_off_loop(source.find, value):
                    return source, match
        return found

    def _find_in_the_run(self, value: Any) -> tuple[Source, Match] | None:
        ambiguous = None
        for source in self.in_the_run:
            if (match := source.find(value)) and not match.is_ambiguous:
                return source, match
            if match and not ambiguous:
                ambiguous = source, match
        return ambiguous

    def _brought(self, grants: Collection[str]) -> Iterator[Source]:
        for message in self._job.journal.messages:
            if message.to != self._job.agent:
                continue
            if message.kind == "recall" and StepPath(message.step).work_name == KNOWLEDGE:
                for name, text in _passages(message.body):
                    yield Source(name, text, message.labels, is_passage=True)
            elif message.kind != "tool_result" or message.body.error:
                continue
            elif message.sender == "search_knowledge" and self._memory:
                _, *parts = PASSAGE_HEADING.split(message.text)
                for name, text in zip(parts[::2], parts[1::2], strict=True):
                    yield Source(name, text, message.labels, is_passage=True)
            elif any(f"{message.sender}_".startswith(f"{name}_") for name in grants):
                yield self._from_a_tool(message)

    def _from_a_tool(self, result: Message[ToolResult]) -> Source:
        arguments = self._job.journal.by_id[result.caused_by or ""].body.arguments
        file = as_text(arguments.get("path") or arguments.get("url")) if isinstance(arguments, dict) else ""
        pictures = [None] * len(result.body.images)
        return Source(result.sender, result.text, result.labels, as_text(arguments), file or None, pictures)

    async def _in_knowledge(self, memory: AgentMemory, words: str) -> AsyncIterator[Source]:
        for passage in await memory.look_up([words], CANDIDATES):
            yield Source(passage.source, passage.text, passage.labels, is_passage=True)
        # It may run from one passage into the next.
        stored = fuse(await memory.searcher.rankings(memory.sources.namespaces, [words], FILES), FILES)
        for file, passage in {passage.source: memory.sources.cited(passage) for passage in stored}.items():
            if file not in self._files:
                with suppress(OSError, ValueError):
                    self._files[file] = (await call_off_loop(read_document, file)).text
            yield Source(passage.source, self._files.get(file, ""), passage.labels)


def _passages(recalled: Recalled) -> Iterator[tuple[str, str]]:
    rest = recalled.text
    for source in reversed(recalled.sources):
        rest, _, passage = rest.rpartition(f"[source: {source}]\n")
        yield source, passage
