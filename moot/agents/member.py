"""What a member of a crew is given, and what it must do."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol

from moot.agents.session import Session
from moot.core.labels import steerable
from moot.core.messages import Message, Quote, Task, plain, well_formed
from moot.core.paths import HISTORY, StepPath
from moot.core.shapes import Shape
from moot.guard.tool import Context
from moot.guard.toolkit import Toolkit
from moot.journal.journal import Journal
from moot.models.model import Model

STEERING = "The user sent this while the work was under way. Follow it, where it bears on your task"


class Member(Protocol):
    """Whatever a protocol can ask: a model, a function, a person, another framework's agent, or a whole crew."""

    @property
    def description(self) -> str:
        """A line on what it is for."""

    @property
    def subscribes(self) -> Collection[str]:
        """The topics whose posts it is shown."""

    @property
    def reads(self) -> Collection[str]:
        """The inputs, and the task, that its own templates use."""

    async def answer(self, job: Job) -> Any:
        """A value of the job's shape, or text if it has none. Raises StepError."""


@dataclass(frozen=True)
class Team:
    """A crew's members in one run, with the inputs that they share."""

    members: Mapping[str, Member]
    inputs: Mapping[str, Any]
    labels: Mapping[str, Collection[str]]  # of the inputs
    toolkits: Mapping[str, Toolkit]
    model: Model | None  # for a nested crew that names none
    prefix: str  # sets a nested crew's names apart, as in `research/writer`
    # From the compiler: given this team, and a nested protocol or crew with its name and inputs, what plays with whom.
    nest: Callable[[Team, Any, str, Mapping[str, Any]], tuple[Any, Team]]

    @cached_property
    def steerable(self) -> Collection[str]:
        """The template values that an outsider may have written."""
        return steerable(self.labels, nested=bool(self.prefix))

    @cached_property
    def trusted_inputs(self) -> Mapping[str, Any]:
        """As in `Context`."""
        return {name: value for name, value in self.inputs.items() if name not in self.steerable}

    def context(self, session: Session, path: str, within: str | None = None, **fields: Any) -> Context:
        """What a user's code at this path is given. It works for the step `within`, if that has another path."""
        labels: set[str] = set()
        state = partial(session.tools.state, within or path, labels)
        return session.tools.context(
            path, labels=labels, state=state, toolkits=self.toolkits, trusted_inputs=self.trusted_inputs, **fields
        )


@dataclass
class Job:
    """One task for one member. `labels` grows with what the member reads."""

    session: Session
    team: Team
    values: Mapping[str, Any]  # as `Run.values`
    fill: Callable[[str], str]  # as `Run.fill`
    agent: str
    task: Message[Task]
    shape: Shape | None
    labels: set[str]
    streams: Callable[[Any], Any] | None = None  # if its reply is the output: that, given the reply so far
    template: str = ""  # the crew's own words for the task, as its outline has them

    def __post_init__(self) -> None:
        self.journal: Journal = self.session.journal
        self.path = StepPath(self.task.step)  # the place of this turn

    @property
    def seen(self) -> list[Quote]:
        """The messages that it is shown with its task."""
        return [*self.journal.sees_of(self.task.body), *self.task.body.delivered]

    @property
    def history(self) -> Quote | None:
        """Its quote of the conversation before the run, if it is shown that. It comes before all else."""
        if not self.journal.find("history", HISTORY):  # most runs have none, and `sees_of` copies a long exchange
            return None
        first = next(iter(self.journal.sees_of(self.task.body)), None)
        return first if first and self.journal.by_id[first.id].step == HISTORY else None

    @property
    def messages(self) -> list[tuple[Quote, Message[Any]]]:
        """What `seen` quotes, with a message of text for each earlier exchange. For a reader that takes no turns."""
        found = [(quote, self.journal.by_id[quote.id]) for quote in self.seen]
        if quote := self.history:
            found[:1] = [(quote, each) for each in self.session.history.as_messages(found[0][1])]
        return found

    def steers_beyond(self, shown: Collection[str] = ()) -> list[Quote]:
        """What people have sent to the run, but for the messages with these ids. The job gets their labels."""
        new = [steer for steer in self.journal.steers if steer.id not in shown]
        self.labels.update(*(steer.labels for steer in new))
        return [Quote(id=steer.id, heading=STEERING) for steer in new]

    @property
    def resumes_after_failure(self) -> int:
        """How often a person has resumed the run after it failed with this task open."""
        began = self.journal.first(self.task).seq
        return sum(seq > began for seq in self.session.failures)

    def warn(self, text: str) -> None:
        """Add to the run's warnings."""
        self.journal.warn(text, self.labels)


def fitted(value: Any, shape: Shape | None) -> Any:
    """A value as the type that was asked for. Text may hold it as JSON. Raises ValueError."""
    if not shape:
        return well_formed(value) if isinstance(value, str) else plain(value)
    try:
        return shape.validate(value)
    except ValueError:
        if not isinstance(value, str):
            raise
        return shape.parse(value)
