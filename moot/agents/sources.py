"""Looks for a quotation in what agents were given: attachments, knowledge, and what their tools brought."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress

from moot.agents.agent import ModelAgent
from moot.agents.member import Job
from moot.agents.remembering import Remembering
from moot.concurrency import call_off_loop
from moot.documents import read_text
from moot.memory.library import fuse
from moot.messages import Recalled, as_text

LOOK_ALIKES = str.maketrans("‘’“”‐‑–—−", "''\"\"-----", "*_`\u00ad")
ELLIPSIS = re.compile(r"\[?\.\.\.\]?")
LONGEST_GAP = 300  # characters that an ellipsis may stand for
CANDIDATES, FILES = 10, 3


def has_sources(agent: ModelAgent) -> bool:
    return bool(agent.memory.knowledge) or any(tool.yields for grant in agent.grants for tool in grant.tools.values())


async def find_quotation(quotation: str, agent: ModelAgent | None, job: Job) -> str | None:
    """The name of a source that holds these words, whatever their case, spacing and style of quote marks."""
    pieces = [piece.strip(" .,;:!?。、") for piece in ELLIPSIS.split(_folded(quotation))]
    if not (pieces := [re.escape(piece) for piece in pieces if piece]):
        return None
    # Whole words, so that "legal" is not found in "illegal", nor "5" in "50".
    rest = "".join(f"(?>.{{0,{LONGEST_GAP}}}?{piece})" for piece in pieces[1:])
    wanted = re.compile(rf"(?<![a-z\d]){pieces[0]}{rest}(?![a-z\d]|[.,]\d)")
    for name, text, asked in _in_the_run(agent, job):
        if wanted.search(_folded(text)) and not wanted.search(_folded(asked)):  # a tool may echo its arguments
            return name
    async for name, text in _in_knowledge(quotation, agent, job):
        if wanted.search(_folded(text)):
            return name
    return None


def _in_the_run(agent: ModelAgent | None, job: Job) -> Iterator[tuple[str, str, str]]:
    bus = job.stretch.bus
    for message in (bus.by_id[quote.id] for quote in job.task.body.sees):
        if message.kind == "attachment":
            yield message.body.name, message.text, ""
    grants = [g.name for g in (agent.grants if agent else ()) if any(tool.yields for tool in g.tools.values())]
    for message in bus.messages:
        if message.kind == "tool_result" and message.to == job.agent and not message.body.error:
            if any(f"{message.sender}_".startswith(f"{name}_") for name in grants):
                yield message.sender, message.text, as_text(bus.by_id[message.caused_by or ""].body.arguments)
        elif message.kind == "recall" and message.to == job.agent and message.step.endswith("#knowledge"):
            yield from ((source, passage, "") for source, passage in _passages(message.body))


def _passages(recalled: Recalled) -> Iterator[tuple[str, str]]:
    rest = recalled.text
    for source in reversed(recalled.sources):
        rest, _, passage = rest.rpartition(f"[source: {source}]\n")
        yield source, passage


async def _in_knowledge(quotation: str, agent: ModelAgent | None, job: Job) -> AsyncIterator[tuple[str, str]]:
    if not agent or not agent.memory.knowledge:
        return
    memory = Remembering(job, agent.memory)
    for passage in await memory.look_up([quotation], CANDIDATES):
        yield passage.source, passage.text
    # It may run from one passage into the next.
    stored = fuse(await memory.library.rankings(memory.catalogue.shelves, [quotation], FILES), FILES)
    for file, passage in {passage.source: passage for passage in stored}.items():
        with suppress(OSError, ValueError):
            yield memory.catalogue.cited(passage).source, await call_off_loop(read_text, file)


def _folded(text: str) -> str:
    spaced = " ".join(unicodedata.normalize("NFKC", text).casefold().translate(LOOK_ALIKES).split())
    return re.sub(r"(?<=[^\x00-\u2e7f]) | (?=[^\x00-\u2e7f])", "", spaced)
