"""One agent's memory at work on one task. Its crew, name and scope choose the shelves, and no model can."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any

from moot.agents.member import Job
from moot.bus import digest
from moot.guard.tool import context_parameter
from moot.journal.memories import Item, Shelf
from moot.memory.catalogue import Catalogue
from moot.memory.library import MOST_TERMS, Library, distinct, fuse
from moot.memory.retriever import retrieve
from moot.memory.settings import Memory
from moot.memory.words import terms
from moot.messages import Earlier, Message, Quote, Recalled, as_text, well_formed

LATEST = 2  # are candidates whatever the task, for questions such as "what did I last ask?"
EPISODE_PART = 1500  # characters
NO_TASK = "Do your part of the task above."  # a pipeline's words for a step that sets none; they say nothing of a topic
MOST_REPEATS = 20


class Remembering:
    def __init__(self, job: Job, settings: Memory) -> None:
        self.job, self.settings, self._bus = job, settings, job.stretch.bus
        self.library = Library(self._bus.store, job.stretch.pool, settings.embeddings)
        crew, scope = self._bus.task.to or "", job.stretch.scope
        if self._bus.task.body.eval:
            crew = f"{crew} in {self._bus.run}"
        self.catalogue = Catalogue(settings.knowledge)
        self.own = Shelf("agent", job.agent, crew, scope)
        self.shared = {name: Shelf("shared", name, crew, scope) for name in settings.shared}

    @property
    def shelves(self) -> list[Shelf]:
        return [self.own, *self.shared.values()]

    async def brief(self, *, memories: bool) -> list[Quote]:
        """What the prompt is given unasked."""
        earlier = [m.body.task for m in self._seen() if isinstance(m.body, Earlier)]
        # A step's own task may be a protocol's stock phrase, so it never searches alone.
        *overall, own = self._asked()
        queries, top = [" ".join(overall), " ".join([own, *earlier[-1:], *overall])], self.settings.top_k
        found = []
        if memories and top:
            recalled = await self.journalled("memories", lambda: self.recall(queries, top, latest=LATEST))
            found.append((recalled, "From your memory"))
        if self.settings.knowledge and top:
            found.append((await self.journalled("knowledge", lambda: self.look_up(queries, top)), "From your sources"))
        self.job.labels.update(label for message, _ in found for label in message.labels)
        return [Quote(id=message.id, heading=heading) for message, heading in found if message.body.text]

    async def journalled(self, name: str, search: Callable[[], Awaitable[Sequence[Item]]]) -> Message[Recalled]:
        """A resume sees what was found the first time, whatever has been learned since."""
        job, step = self.job, f"{self.job.task.step}#{name}"
        if found := self._bus.find("recall", step):
            return found
        self._bus.before_work(step, "a search of memory")
        items = await search()
        body = Recalled(text=listed(items), ids=[item.id for item in items], sources=[item.source for item in items])
        labels = {label for item in items for label in item.labels}
        return self._bus.post("recall", step, body, sender="memory", to=job.agent, labels=labels, caused_by=job.task.id)

    async def recall(self, queries: Sequence[str], limit: int, latest: int = 0) -> list[Item]:
        """This run's own episodes are left out: they would let a judge, or a blind voter, see its other turns."""

        ours = {self._bus.run, *(message.body.fork_of for message in self._bus.messages if message.kind == "status")}

        def is_past(item: Item) -> bool:
            return item.kind == "fact" or item.source not in ours

        rankings = await self.library.rankings(self.shelves, queries, limit)
        recent = await self.library.memories.newest(self.own, 10 * latest) if latest else []
        insights = [(item, 0.0) for item in recent if item.kind == "insight"][:latest]  # meant to apply widely
        past = ([hit for hit in hits if is_past(hit[0])] for hits in [*rankings, insights])
        return fuse(past, limit, list(filter(is_past, recent))[:latest])

    async def look_up(self, queries: Sequence[str], limit: int) -> list[Item]:
        stored = await self.library.rankings(self.catalogue.shelves, queries, limit)
        rankings = [[(self.catalogue.cited(item), score) for item, score in hits] for hits in stored]
        for source in self.settings.knowledge:
            if source.use:
                parameter = context_parameter(source.use)
                context = {parameter: self.job.stretch.workshop.context(self.job.task.step)} if parameter else {}
                found = [await retrieve(source, query, limit, context) for query in distinct(queries)]
                rankings += found * (2 if self.library.embedder else 1)  # a file is then in two rankings
        return fuse(rankings, limit)

    async def keep(
        self, shelf: Shelf, key: object, kind: Any, text: str, labels: Collection[str], importance: float = 0.5
    ) -> Item:
        """Its id comes from the step, so a resume cannot write it twice."""
        item = Item(
            id=digest(self.job.stretch.workshop.context(self.job.task.step).idempotency_key, key),
            kind=kind,
            text=well_formed(text),
            source=self._bus.run,
            labels=tuple(sorted(labels)),
            importance=importance,
            created=time.time(),
        )
        if not self._bus.replaying:
            await self.library.memories.add(shelf, [(item, terms(item.text))], self._bus.lease)
            if kind != "episode":
                await self._drop_repeats(shelf, item)
        return item

    async def _drop_repeats(self, shelf: Shelf, item: Item) -> None:
        """Copies would crowd a prompt, and outlive a `forget`. Writers at once agree on the one that stays."""
        hits = await self.library.memories.matching([shelf], terms(item.text)[:MOST_TERMS], MOST_REPEATS)
        same = [each for each, _ in hits if (each.kind, each.text, each.labels) == (item.kind, item.text, item.labels)]
        if older := sorted(same, key=lambda each: (each.created, each.id))[:-1]:
            await self.library.memories.remove(shelf, [each.id for each in older])

    async def keep_episode(self, answer: Any) -> None:
        asked = "\n".join(text[:EPISODE_PART] for text in self._asked() if text)
        text = f"Asked: {asked}\nConcluded: {as_text(answer)[:EPISODE_PART]}"
        await self._bus.commit()  # the reply that it tells of
        await self.keep(self.own, "episode", "episode", text, self.job.labels)

    def _seen(self) -> list[Message[Any]]:
        return [self._bus.by_id[quote.id] for quote in self.job.task.body.sees]

    def _asked(self) -> list[str]:
        own = self.job.task.text.removeprefix(NO_TASK).strip()
        return [*(message.text for message in self._seen() if message.kind == "task"), own]


def listed(items: Sequence[Item]) -> str:
    def heading(item: Item) -> str:
        day = time.strftime("%Y-%m-%d", time.gmtime(item.created))
        return f"[source: {item.source}]" if item.kind == "passage" else f"[{item.kind} {item.id}, {day}]"

    return "\n\n".join(f"{heading(item)}\n{item.text}" for item in items)
