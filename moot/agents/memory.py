"""One agent's memory at work on one task. Its crew, name and scope choose the namespaces, and no model can."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from moot.agents.member import Job
from moot.agents.readable import readable
from moot.core.digest import digest
from moot.core.messages import Earlier, Message, Quote, Recalled, well_formed
from moot.core.origins import Origin
from moot.core.paths import StepPath
from moot.core.records import Record
from moot.core.words import terms
from moot.guard.marks import labels_of_file
from moot.guard.tool import context_parameter
from moot.journal.intents import RecallIntent
from moot.journal.journal import Outcome, Step
from moot.memory.meter import TurnMeter
from moot.memory.retriever import retrieve
from moot.memory.search import MOST_TERMS, MemorySearch, distinct, fuse
from moot.memory.settings import Memory
from moot.memory.sources import KnowledgeSources
from moot.store.memories import Item, Namespace

LATEST = 2  # are candidates whatever the task, for questions such as "what did I last ask?"
EPISODE_PART = 1500  # characters
MOST_REPEATS = 20
NOTED = "Noted."  # the result of a call of `notes`
KNOWLEDGE = "knowledge"  # the name of a turn's search of its sources
REFLECT = (
    "Those are your latest tasks. Write the few lessons or facts from them that will still help in later ones: what "
    "the person prefers, what worked, what to avoid. Each must make sense by itself."
)
INSIGHT_IMPORTANCE = 0.9
LOOK_BACK = 200


# The reply to REFLECT. A docstring here would be sent to the model.
class Insights(Record):
    insights: list[Annotated[str, Field(min_length=1, max_length=1000)]] = Field(min_length=1, max_length=3)


class AgentMemory:
    """Searches and writes an agent's own memory, its shared ones, and its sources of knowledge."""

    def __init__(self, job: Job, settings: Memory) -> None:
        self.job, self.settings, self._journal = job, settings, job.journal
        meter = TurnMeter(job.session.ledger, self._journal, job.agent, job.task)
        self.searcher = MemorySearch(self._journal.store, job.session.pool, settings.embeddings, meter)
        crew, scope = self._journal.task.to or "", job.session.scope
        if self._journal.task.body.eval:
            crew = f"{crew} in {self._journal.run}"
        self.sources = KnowledgeSources(settings.knowledge)
        self.own = Namespace("agent", job.agent, crew, scope)
        self.shared = {name: Namespace("shared", name, crew, scope) for name in settings.shared}

    @property
    def namespaces(self) -> list[Namespace]:
        """Its own memory, then its shared ones."""
        return [self.own, *self.shared.values()]

    async def brief(self, *, memories: bool) -> list[Quote]:
        """What the prompt is given unasked."""
        earlier = [m.body.task for m in self._seen() if isinstance(m.body, Earlier)]
        # A step's own task may say little of the topic, so it never searches alone.
        *overall, own = self._asked()
        queries, top = [" ".join(overall), " ".join([own, *earlier[-1:], *overall])], self.settings.top_k
        found = []
        if memories and top:
            recalled = await self.journalled("memories", lambda: self.recall(queries, top, latest=LATEST))
            found.append((recalled, "From your memory"))
        if self.settings.knowledge and top:
            found.append((await self.journalled(KNOWLEDGE, lambda: self.look_up(queries, top)), "From your sources"))
        self.job.labels.update(label for message, _ in found for label in message.labels)
        return [Quote(id=message.id, heading=heading) for message, heading in found if message.body.text]

    async def journalled(self, name: str, search: Callable[[], Awaitable[Sequence[Item]]]) -> Message[Recalled]:
        """A search that is made once in a turn."""

        async def work(step: Step) -> Outcome:
            items = await search()
            body = Recalled(text=listed(items), ids=[i.id for i in items], sources=[i.source for i in items])
            return Outcome(body, Origin.memory(item.labels for item in items))

        return await self._journal.once(self.job.path.work(name), RecallIntent(self.job.task.id, self.job.agent), work)

    async def recall(self, queries: Sequence[str], limit: int, latest: int = 0) -> list[Item]:
        """Search its memories. This run's episodes are left out, or a judge or voter could see its other turns."""

        ours = {
            self._journal.run,
            *(message.body.fork_of for message in self._journal.messages if message.kind == "status"),
        }

        def is_past(item: Item) -> bool:
            return item.kind == "fact" or item.source not in ours

        rankings = await self.searcher.rankings(self.namespaces, queries, limit)
        recent = await self.searcher.memories.newest(self.own, 10 * latest) if latest else []
        insights = [(item, 0.0) for item in recent if item.kind == "insight"][:latest]  # meant to apply widely
        past = ([hit for hit in hits if is_past(hit[0])] for hits in [*rankings, insights])
        return fuse(past, limit, list(filter(is_past, recent))[:latest])

    async def look_up(self, queries: Sequence[str], limit: int) -> list[Item]:
        """The best passages from its files and retrievers."""
        stored = await self.searcher.rankings(self.sources.namespaces, queries, limit)
        files = {item.source for hits in stored for item, _ in hits}
        marked = {file: await labels_of_file(self._journal.store, Path(file)) for file in sorted(files)}
        rankings = [[(_with(self.sources.cited(i), marked[i.source]), score) for i, score in hits] for hits in stored]
        for source in self.settings.knowledge:
            if source.use:
                parameter, context = context_parameter(source.use), self.job.session.tools.context(self.job.path)
                arguments = {parameter: context} if parameter else {}
                found = [await retrieve(source, query, limit, arguments) for query in distinct(queries)]
                rankings += [[(_with(item, context.labels), score) for item, score in hits] for hits in found]
        return fuse(rankings, limit)

    async def keep(
        self, namespace: Namespace, key: object, kind: Any, text: str, labels: Collection[str], importance: float = 0.5
    ) -> Item:
        """Store a memory. Its id comes from the step, so a resume cannot write it twice."""
        item = Item(
            id=digest(self.job.session.tools.context(self.job.path).idempotency_key, key),
            kind=kind,
            text=well_formed(text),
            source=self._journal.run,
            labels=tuple(sorted(labels)),
            importance=importance,
            created=time.time(),
        )

        async def write() -> None:
            await self.searcher.memories.add(namespace, [(item, terms(item.text))], self._journal.lease)
            if kind != "episode":
                await self._drop_repeats(namespace, item)

        await self._journal.side_effect(write)
        return item

    async def _drop_repeats(self, namespace: Namespace, item: Item) -> None:
        """Copies would crowd a prompt, and outlive a `forget`. Writers at once agree on the one that stays."""
        hits = await self.searcher.memories.matching([namespace], terms(item.text)[:MOST_TERMS], MOST_REPEATS)
        same = [each for each, _ in hits if (each.kind, each.text, each.labels) == (item.kind, item.text, item.labels)]
        if older := sorted(same, key=lambda each: (each.created, each.id))[:-1]:
            await self.searcher.memories.remove(namespace, [each.id for each in older])

    async def keep_episode(self, answer: Any) -> None:
        """Remember what it was asked, and what it answered."""
        asked = "\n".join(text[:EPISODE_PART] for text in self._asked() if text)
        text = f"Asked: {asked}\nConcluded: {readable(answer)[:EPISODE_PART]}"
        await self._journal.commit()  # the reply that it tells of
        await self.keep(self.own, "episode", "episode", text, self.job.labels)

    async def unreflected(self) -> Message[Recalled]:
        """The episodes since its last insight, if there are enough to reflect on."""
        every = self.settings.reflect

        async def search() -> list[Item]:
            latest = await self.searcher.memories.newest(self.own, max(LOOK_BACK, 4 * every))
            since = takewhile(lambda item: item.kind != "insight", latest)
            episodes = [item for item in since if item.kind == "episode"]
            return episodes[: 2 * every][::-1] if len(episodes) >= every else []

        return await self.journalled("episodes", search)

    async def keep_insights(self, insights: Sequence[str]) -> None:
        """Remember what reflecting came to."""
        await self._journal.commit()  # the reply that holds them
        for number, text in enumerate(insights):
            await self.keep(self.own, ("insight", number), "insight", text, self.job.labels, INSIGHT_IMPORTANCE)

    def _seen(self) -> list[Message[Any]]:
        return [self._journal.by_id[quote.id] for quote in self._journal.sees_of(self.job.task.body)]

    def _asked(self) -> list[str]:
        """The tasks that it is shown, and then its own, without what a protocol says in every run."""
        tasks = [message.body for message in [*self._seen(), self.job.task] if message.kind == "task"]
        return [(task.text if task.about is None else task.about).strip() for task in tasks]


def _with(item: Item, labels: Collection[str]) -> Item:
    return item.model_copy(update={"labels": tuple(sorted({*item.labels, *labels}))}) if labels else item


def notes_of(job: Job) -> str:
    """An agent's scratchpad, which is a reading of the journal: the task's successful calls of `notes`."""
    lines: list[str] = []
    for message in job.journal.messages[job.journal.first(job.task).seq :]:
        is_note = message.kind == "tool_result" and (message.body.name, message.body.text) == ("notes", NOTED)
        if is_note and StepPath(message.step).turn == job.path and message.caused_by:
            arguments = job.journal.by_id[message.caused_by].body.arguments
            if TypeAdapter(bool).validate_python(arguments.get("replace", False)):
                lines.clear()
            lines.append(arguments["text"])
    return "\n".join(lines)


def listed(items: Sequence[Item]) -> str:
    """Memories or passages, as a model is shown them."""

    def heading(item: Item) -> str:
        day = time.strftime("%Y-%m-%d", time.gmtime(item.created))
        return f"[source: {item.source}]" if item.kind == "passage" else f"[{item.kind} {item.id}, {day}]"

    return "\n\n".join(f"{heading(item)}\n{item.text}" for item in items)
