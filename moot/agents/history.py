"""The conversation before a run, as each member is shown it."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from moot.agents.exchanges import Exchange, compactions_in
from moot.agents.prompts import Turns, quoted
from moot.agents.retelling import Retelling, as_one_text, news_of, state_of
from moot.core.labels import UNTRUSTED
from moot.core.messages import Earlier, Message, Quote
from moot.core.paths import StepPath
from moot.models.provider import UserTurn

LEFT_OUT = "[The start of this conversation is left out to save room.]"
SUMMARY = "Your summary of the conversation before this"


@dataclass(frozen=True)
class View:
    """How much of the conversation one agent keeps: a summary, and the exchanges from `start` on.

    Those before `cleared` have lost their tools' results.
    """

    start: int = 0
    cleared: int = 0
    summary: str = ""
    labels: tuple[str, ...] = ()  # the summary's
    has_gap: bool = False  # whether anything has been left out


class History:
    """The latest exchanges, oldest first. `overdue` are older ones that still wait for a person."""

    def __init__(
        self, exchanges: Sequence[Exchange] = (), overdue: Sequence[Exchange] = (), own: Sequence[Message[Any]] = ()
    ) -> None:
        self.exchanges, self.overdue = exchanges, overdue
        self._places = {exchange.id: place for place, exchange in enumerate(exchanges)}
        self.compactions = {agent: note for each in exchanges for agent, note in each.compactions.items()}
        self.compactions |= compactions_in(own)
        self.compacting: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # by agent

    @property
    def labels(self) -> set[str]:
        """Those of what every member is shown."""
        return {label for each in (*self.overdue, *self.exchanges) for label in each.labels}

    def labels_for(self, agent: str, quote: Quote) -> set[str]:
        """Those of what only this agent is shown."""
        view = self.view_of(agent)
        labels = set(view.labels)
        for exchange in self.exchanges[view.start :]:
            labels.update(label for action in exchange.actions_of(agent) for label in action.labels)
            if not quote.bare:
                labels.update(label for file in exchange.attachments for label in file.labels)
        return labels

    def last_asked(self, key: StepPath, among: Collection[str]) -> str | None:
        """Which of these members had the latest turn at a step, or just below it."""
        turns = (turn for exchange in reversed(self.exchanges) for turn in reversed(exchange.turns))
        return next((who for step, who in turns if who in among and key.keys in (step.keys, step.keys[:-1])), None)

    def view_of(self, agent: str) -> View:
        """As its latest compaction left it, in this run or an earlier one."""
        if not (note := self.compactions.get(agent)):
            return View()
        start, cleared = (self._places.get(id or "", 0) for id in (note.body.since, note.body.cleared))
        return View(start, cleared, note.text, note.labels, note.body.has_gap)

    def note_of(self, view: View) -> Earlier:
        """The reverse of `view_of`. Places shift as the thread grows, so it names runs."""
        since, cleared = self.exchanges[view.start].id, self.exchanges[view.cleared].id
        return Earlier(text=view.summary, since=since, cleared=cleared, has_gap=view.has_gap)

    def turns(self, agent: str, quote: Quote, *, has_tools: bool, view: View | None = None) -> Turns:
        """The turns that a quote of the history stands for in an agent's prompt."""
        view = view or self.view_of(agent)
        start, end = quote.span or (view.start, len(self.exchanges))
        retelling = Retelling(agent, has_tools, with_attachments=not quote.bare, limit=quote.limit)
        turns: Turns = [UserTurn((words,)) for words in self._preamble(view, start)]
        news, last_asking = self._news(), None
        for place, exchange in enumerate(self.exchanges[start:end], start):
            last_asking = len(turns)
            turns += retelling.turns(exchange, cleared=place < view.cleared)
            turns += [UserTurn((news_of(late, quote.limit),)) for late in news.get(place, ())]
        if last_asking is not None and isinstance(asking := turns[last_asking], UserTurn):
            turns[last_asking] = replace(asking, stable=len(asking.parts))  # the next run's prompt repeats this much
        return turns

    def as_messages(self, opening: Message[Earlier]) -> list[Message[Earlier]]:
        """One message of plain text for each exchange, for a member that is not a model."""
        bodies = (Earlier(text=as_one_text(each), task=each.asked) for each in (*self.overdue, *self.exchanges))
        return [opening.model_copy(update={"body": body}) for body in bodies]

    def _preamble(self, view: View, start: int) -> Iterator[str]:
        if view.summary:
            yield quoted(SUMMARY, view.summary, untrusted=UNTRUSTED in view.labels)
        elif view.has_gap:
            yield LEFT_OUT
        for exchange in (*self.overdue, *self.exchanges[:start]):
            if exchange.pending:  # which must outlast every compaction
                yield quoted("An earlier message of the user's", exchange.asked[:500], untrusted=False)
                yield state_of(exchange, 0)

    def _news(self) -> dict[int, list[Exchange]]:
        """The exchanges that went on after later ones had begun, by the place of the last that did not know of it."""
        last_unaware = {
            id: place
            for place, later in enumerate(self.exchanges)
            for id, length in later.saw_unfinished.items()
            if id in self._places and self.exchanges[self._places[id]].length != length
        }
        news = defaultdict(list)
        for id, place in last_unaware.items():
            news[place].append(self.exchanges[self._places[id]])
        return news
