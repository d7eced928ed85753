"""For `approval: auto`: an agent says which calls its task needs, before it is shown anything untrusted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Annotated, Any

from pydantic import Field, WithJsonSchema, create_model

from moot.agents.exchanges import Exchange
from moot.agents.member import Job
from moot.agents.prompts import quoted
from moot.core.digest import digest
from moot.core.labels import PRIVATE, UNTRUSTED
from moot.core.messages import READ_MORE, Commitment, Quote, plain, quote_of
from moot.core.paths import COMMITMENT, HISTORY
from moot.core.shapes import Shape
from moot.core.templates import PLACEHOLDER, fill
from moot.guard.provenance import Provenance
from moot.guard.sources import Place, words_in
from moot.guard.tool import Tool

COMMIT = (
    "Do not do the work yet. First say which of these tools it needs, and how many calls of each at most:\n{held}\n"
    "List the calls that the words above ask for or may lead to, and no others. Any call that you leave out will have "
    "to wait for a person."
)
FREE_TOOLS = "You will also have {tools}, which you need not list."
IN_ALL = "You may be given this work in several parts, and with more to read. Count the calls for all of it."
WITHHELD = "A name in braces stands for text that you will be shown later."
BEFORE = "the conversation before"
MOST_SHOWN, MOST_EXCHANGES, LONGEST_EXCHANGE = 20, 5, 2000


class TrustedView:
    """What a turn can be told with no outsider having a say.

    An outsider may have set a turn going, any number of times, if its task is untrusted or it follows a reply that has
    dropped that label. So all such turns of one `part`, which is an agent and its crew's words for it, share one plan.
    """

    def __init__(self, job: Job, system: str) -> None:
        self._job, self._system, self._journal = job, system, job.journal
        self.is_shared = UNTRUSTED in job.task.labels or job.session.tools.sources.has_closed_replies()
        self.part = digest(job.agent, job.template)

    def fill(self, template: str) -> str:
        """As `Job.fill`, but a placeholder that an outsider may fill is left as it is."""
        job = self._job

        def filled(match: Any) -> str:
            name = (match[2] or "").partition(".")[0]
            is_known = match[1] or (name in job.values and name not in job.team.steerable)
            return fill(match[0], job.values) if is_known else str(match[0])

        return PLACEHOLDER.sub(filled, template)

    def plan_made(self) -> Commitment | None:
        """This turn's from before a resume, or the one that it shares."""
        if own := self._journal.find("commitment", self._job.path.work(COMMITMENT)):
            return Commitment.model_validate(own.body)
        plans = (each.body for each in self._journal.messages if each.kind == "commitment") if self.is_shared else ()
        return next((plan for plan in plans if plan.shared and plan.part == self.part), None)

    def brief(self, recalled: Sequence[Quote], held: Sequence[Tool], others: Sequence[str]) -> list[str | Quote]:
        """The request for a plan of the `held` tools, with all that it is made from."""
        job = self._job
        parts = [*self._earlier_words(), *self._messages(recalled)]
        if not self.is_shared:
            parts.append(quote_of(job.task.id, "Your task"))
        elif job.template:
            parts.append(quoted("Your task", self.fill(job.template), untrusted=False))
        if PLACEHOLDER.search(self.fill(self._system + (job.template if self.is_shared else ""))):
            parts.append(WITHHELD)
        parts.append(COMMIT.format(held="\n".join(f"- {tool.name}: {tool.description}".rstrip(": ") for tool in held)))
        if free := [name for name in others if name != READ_MORE]:
            parts.append(FREE_TOOLS.format(tools=", ".join(free)))
        return [*parts, IN_ALL] if self.is_shared else parts

    def provenance(self, plan: Commitment) -> Provenance:
        """What rules on the turn's calls."""
        job, task = self._job, self._journal.task.id
        trusted = [Place("the crew's own text", words_in([self.fill(self._system), self.fill(job.template)]), task)]
        untrusted: list[Place] = []
        for name, value in job.team.inputs.items():
            places = untrusted if name in job.team.steerable else trusted
            places.append(Place(f"the input `{name}`", words_in(plain(value)), task))
        exchanges = job.session.history.exchanges
        earlier = [action.result.body for each in exchanges for action in each.actions if action.result]
        if history := self._journal.find("history", HISTORY):
            trusted.append(Place(BEFORE, words_in([list(each.trusted.values()) for each in exchanges]), history.id))
            untrusted += [Place(_name_of(each), words_in(_all_said_in(each)), history.id) for each in exchanges]
        return Provenance(
            job.session.tools, job.path, plan, trusted, untrusted, earlier, job.values, job.team.steerable
        )

    def _messages(self, recalled: Sequence[Quote]) -> list[Quote]:
        """With an untrusted task, all else in the run may be an outsider's choice."""
        job, task, sources = self._job, self._journal.task, self._job.session.tools.sources
        if UNTRUSTED in task.labels:
            return []
        seen = [quote for quote in job.seen if quote != job.history]
        is_told = self.is_shared and (PRIVATE not in task.labels or PRIVATE in job.labels)
        overall = [quote_of(task.id, "The crew's task")] if is_told or any(q.id == task.id for q in seen) else []
        others = [quote for quote in (*seen, *(() if self.is_shared else recalled)) if quote.id != task.id]
        return overall + [quote for quote in others if sources.is_trusted(self._journal.by_id[quote.id])][-MOST_SHOWN:]

    def _earlier_words(self) -> Iterator[str | Quote]:
        if self._job.history and UNTRUSTED not in self._journal.task.labels:
            for exchange in self._job.session.history.exchanges[-MOST_EXCHANGES:]:
                for who, text in exchange.trusted.items():
                    yield quoted(f"Earlier, and dealt with: the {who}", text[:LONGEST_EXCHANGE], untrusted=False)


def _name_of(exchange: Exchange) -> str:
    return f"the earlier run {exchange.id}" if exchange.length else BEFORE  # an app's own history has no runs


def _all_said_in(exchange: Exchange) -> list[str]:
    results = (action.result.text for action in exchange.actions if action.result)
    files = (file.text for file in exchange.attachments)
    return [exchange.asked, exchange.inputs, *exchange.steers, *files, *results, exchange.answer]


@lru_cache(maxsize=256)
def plan_shape(tools: tuple[str, ...]) -> Shape:
    """The reply to COMMIT. A tool that need not be listed is no reason to ask again."""
    name: Any = Annotated[str, WithJsonSchema({"type": "string", "enum": list(tools)})]
    call: Any = create_model("PlannedCall", tool=(name, ...), times=(int, Field(ge=0)))
    return Shape(create_model("Commitment", calls=(list[call], ...)))


def counts_in(reply: Any, tools: Sequence[str]) -> dict[str, int]:
    """How many calls of each of these tools a reply of that shape plans."""
    counts: Counter[str] = Counter()
    for call in reply.calls:
        counts[call.tool] += call.times
    return {name: counts[name] for name in tools if counts[name]}
