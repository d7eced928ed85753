"""What a protocol holds. Playing it again after a crash answers each step from the journal."""

from __future__ import annotations

import asyncio
import typing
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, overload

from moot.agents.agent import ModelAgent
from moot.agents.member import Job, Member, Stretch
from moot.agents.sources import find_quotation, has_sources
from moot.bus import digest
from moot.concurrency import call_off_loop
from moot.errors import Halt, ModelError, StepError, describe, unknown
from moot.guard.folder import Folder, places_of
from moot.guard.tool import Context, ToolError
from moot.labels import UNTRUSTED, carries_no_text, mark_untrusted, steerable
from moot.messages import Message, Quote, Task, plain
from moot.models.model import Model
from moot.outline import Hearing, Outline
from moot.shapes import Shape, shape_of
from moot.templates import PLACEHOLDER, fill

T = TypeVar("T")
Sees = Sequence[Message[Any]] | Mapping[str, Message[Any]]


@dataclass(frozen=True)
class Stage:
    """A protocol with the members and inputs that it plays with. `prefix` sets a nested crew's names apart."""

    name: str
    play: Callable[[Run, str], Awaitable[Any]]
    outline: Outline | None
    members: Mapping[str, Member]
    inputs: Mapping[str, Any]
    labels: Mapping[str, Collection[str]]  # of the inputs
    model: Model | None  # for a nested crew that names none
    prefix: str = ""
    reply: Shape | None = None  # of the whole run

    @cached_property
    def steerable(self) -> Collection[str]:
        return steerable(self.labels, nested=bool(self.prefix))


class Playable(typing.Protocol):
    """A protocol or a crew."""

    def _stage(self, outer: Stage, name: str, inputs: Mapping[str, Any]) -> Stage: ...


@dataclass(frozen=True)
class Troupe:
    """A protocol or a whole crew, answering as one member."""

    playable: Playable
    name: str
    inputs: Callable[[Mapping[str, Any]], Mapping[str, Any]]
    description: str = ""
    subscribes: Collection[str] = field(default=())
    reads: Collection[str] = field(default=())

    async def answer(self, job: Job) -> Any:
        stage = self.playable._stage(job.run._stage, self.name, self.inputs(job.run.values))
        run = Run(job.stretch, stage, job.task)
        try:
            output = plain(await stage.play(run, job.task.text))
        finally:
            job.labels |= run._hearing.everything()
        try:
            return job.shape.validate(output) if job.shape else output
        except ValueError as problem:
            raise StepError(
                f"the output of {job.agent} is not the {job.task.body.reply} asked for: {problem}"
            ) from None


class Run:
    """A `key` names a step by its place in the protocol. It must be unique, and the same each time it is played."""

    def __init__(self, stretch: Stretch, stage: Stage, task: Message[Task]) -> None:
        self._stretch, self._bus, self._stage = stretch, stretch.bus, stage
        self.id = stretch.bus.run
        self.scope = stretch.scope
        self.task = task
        self.inputs = stage.inputs
        # Whatever went into a nested protocol or crew is taken to reach all of it.
        self._hearing = Hearing(stage.outline, {**stage.labels, "task": task.labels}, task.labels if task.step else ())

    @property
    def agents(self) -> dict[str, str]:
        """Each member's name, with a line on what it is for."""
        return {name: member.description for name, member in self._stage.members.items()}

    @property
    def reply(self) -> Any:
        """The type that the run's caller asked for, or None. Pass it to the `ask` whose reply is the output."""
        return None if self.task.step else self._stage.reply

    @cached_property
    def values(self) -> Mapping[str, Any]:
        """What any template may use."""
        return {**self.inputs, "task": self.task.text, "scope": self.scope}

    def fill(
        self, template: str, values: Mapping[str, Any] | None = None, *, sources: Mapping[str, Collection[str]] = {}
    ) -> str:
        """Fill in a template for a prompt, marking untrusted values as data.

        A value has the labels of the input or the outline's turn of its name, or of those that `sources` lists for it.
        """

        def guarded(name: str, text: str) -> str:
            is_the_instruction = name == "task" and PLACEHOLDER.fullmatch(template.strip())
            untrusted = any(UNTRUSTED in self._hearing.of(source) for source in sources.get(name, [name]))
            return mark_untrusted(text) if untrusted and not is_the_instruction else text

        return fill(template, self.values if values is None else values, guarded)

    @overload
    async def ask(
        self,
        agent: str,
        task: str,
        *,
        sees: Sees = (),
        reply: type[T],
        key: str | None = None,
        attachments: bool = True,
        thread: bool = True,
    ) -> Message[T]: ...
    @overload
    async def ask(
        self,
        agent: str,
        task: str,
        *,
        sees: Sees = (),
        reply: Any = None,
        key: str | None = None,
        attachments: bool = True,
        thread: bool = True,
    ) -> Message[Any]: ...
    async def ask(
        self,
        agent: str,
        task: str,
        *,
        sees: Sees = (),
        reply: Any = None,
        key: str | None = None,
        attachments: bool = True,
        thread: bool = True,
    ) -> Message[Any]:
        """Have an agent answer in a clean context. It is shown `sees`: under their senders, or a mapping's keys."""
        if agent not in self._stage.members:
            raise StepError(unknown("agent", agent, self._stage.members))
        return await self._assign(agent, self._stage.members[agent], task, sees, reply, key, attachments, thread)

    async def play(
        self,
        nested: Playable,
        task: str,
        *,
        key: str,
        name: str | None = None,
        sees: Sees = (),
        inputs: Mapping[str, Any] | None = None,
        reply: Any = None,
        attachments: bool = True,
        thread: bool = True,
    ) -> Message[Any]:
        """Play another protocol with these agents, or a whole crew, as one step. Every agent in it is shown `sees`."""
        name = name or key
        return await self._assign(
            name, Troupe(nested, name, lambda _: inputs or {}), task, sees, reply, key, attachments, thread
        )

    async def step(self, key: str, work: Callable[[], Any], *, returns: Any = None) -> Any:
        """Do any other work once, sync or async. Its result comes back as JSON data, or as the type `returns`."""
        step, shape = self._claim(key), shape_of(returns) if returns else None
        labels = self._hearing.before(None, key)
        done = self._bus.find("post", step) or await self._oversee(self._do(step, work, shape, labels))
        self._hearing.after(None, key, done.labels)
        return self._replay(done, shape).body

    async def save(self, message: Message[Any], path: str) -> None:
        """Write a message, once, to a file below the working directory. The file keeps the message's labels."""

        async def write() -> str:
            folder = Folder(Path.cwd().resolve(), hidden=False)
            try:
                file = folder.resolve(path)
                await self._bus.store.mark(places_of(folder.root / file), message.labels)
                await call_off_loop(folder.write, file, message.text.encode())
            except (ToolError, OSError, ValueError) as error:
                raise StepError(f"cannot write '{path}': {getattr(error, 'strerror', error)}") from None
            return path

        await self.step(f"{message.step.removeprefix(self._path(''))}/#saved", write)

    def record(self, key: str, body: Any) -> Message[Any]:
        """Journal a value as a message that agents can be shown. When replayed, the first value stands."""
        step = self._claim(key)
        return self._bus.find("post", step) or self._post(step, body, self._hearing.before(None, key))

    def recorded(self, key: str) -> Message[Any] | None:
        """What `record` or `step` has journalled under this key, also before a resume."""
        return self._bus.find("post", self._path(key))

    def publish(self, topic: str, body: Any) -> Message[Any]:
        """Send a message to each agent that subscribes to the topic. It is delivered at that agent's next `ask`."""
        step = self._claim(None, topic, plain(body))
        message = self._bus.find("post", step) or self._post(step, body, self._hearing.everything(), topic)
        for name, member in self._stage.members.items():
            if topic in member.subscribes:
                self._stretch.inboxes.setdefault(self._stage.prefix + name, []).append(message)
        return message

    def has_sources(self, agents: Collection[str]) -> bool:
        """Whether there are attachments, or any of these agents has knowledge or a tool that brings labelled text."""
        members = [self._stage.members[name] for name in agents]
        attached = any(self._bus.by_id[quote.id].kind == "attachment" for quote in self.task.body.sees)
        return attached or any(isinstance(member, ModelAgent) and has_sources(member) for member in members)

    async def find_quotation(self, quotation: str, agents: Collection[str]) -> str | None:
        """The name of one of those sources that holds these words. Call it inside `step`, since files may change."""
        for name in agents:
            member, job = (
                self._stage.members[name],
                Job(self, self._stretch, self._stage.prefix + name, self.task, None, set()),
            )
            if found := await find_quotation(quotation, member if isinstance(member, ModelAgent) else None, job):
                return found
        return None

    def warn(self, text: str) -> None:
        self._bus.warn(f"{self.task.step}: {text}" if self.task.step else text)

    def partial(self, value: Any, missing: Collection[str] = ()) -> None:
        """Say what the run has achieved, and what is left, in case it stops. Both are read only when it does."""
        if not self.task.step:
            self._stretch.partial = value, missing

    def context(self, key: str) -> Context:
        """What a tool would be given, for a step's own code."""
        return self._stretch.workshop.context(self._path(key))

    async def _assign(
        self,
        name: str,
        member: Member,
        text: str,
        sees: Sees,
        reply: Any,
        key: str | None,
        attachments: bool,
        thread: bool,
        *,
        outlined: bool = True,
    ) -> Message[Any]:
        bus, agent = self._bus, self._stage.prefix + name
        shape = None if reply in (None, str) else shape_of(reply)
        quotes = self._quotes(sees, {"attachment": attachments, "history": thread})
        step = self._claim(key, name, text, [quote.id for quote in quotes])
        if outlined and not self._hearing.allows(name, key):
            raise self._halt(f"the protocol asked {agent} more often than its outline() allows, at '{step}'")
        wanted = Task(text=text, sees=quotes, reply=shape.name if shape else None)
        if task := bus.find("task", step):
            self._refuse_mismatch(task, agent, wanted)
            if bus.retraces(task):
                bus.compare(step, "task", task.text, text)
        else:
            bus.before_work(step, f"a task for {agent}")
            wanted = wanted.model_copy(update={"delivered": posts}) if (posts := self._collect(agent)) else wanted
            labels = {label for quote in (*quotes, *posts) for label in bus.by_id[quote.id].labels}
            labels |= self._hearing.before(name, key) | self._hearing.given(member.reads)
            task = bus.post(
                "task", step, wanted, sender=self._stage.name, to=agent, labels=labels, caused_by=self.task.id
            )
        if (answered := bus.find("reply", step)) and not bus.retraces(answered):
            answered = self._replay(answered, shape)
        else:
            job = Job(self, self._stretch, agent, task, shape, set(task.labels))
            try:
                answered = await self._oversee(self._answer(member, job))
            except StepError:  # its words may quote the model's
                self._hearing.after(name, key, _passed_on(job.labels, shape, None))
                raise
        self._hearing.after(name, key, answered.labels)
        return answered

    async def _answer(self, member: Member, job: Job) -> Message[Any]:
        body, task = await member.answer(job), job.task
        labels = _passed_on(job.labels, job.shape, body)
        reply = self._bus.post(
            "reply", task.step, body, sender=job.agent, to=task.sender, labels=labels, caused_by=task.id
        )
        await self._bus.commit()
        return reply

    async def _do(self, step: str, work: Callable[[], Any], shape: Shape | None, labels: set[str]) -> Message[Any]:
        self._bus.before_work(step, "a function")
        await self._bus.commit()
        self._bus.refuse_if_cancelled()
        try:
            value = await call_off_loop(work)
            value = plain(shape.validate(value) if shape else value)
            message = self._post(step, value, _passed_on(labels, shape, value))
        except ModelError:
            raise
        except Exception as error:
            raise StepError(f"step '{step}' failed: {describe(error)}") from error
        finally:
            self._stretch.workshop.forget_reads()
        await self._bus.commit()
        return message

    async def _oversee(self, work: typing.Coroutine[Any, Any, T]) -> T:
        """Run work as the engine's own task, so that a stop elsewhere lets it finish and commit."""
        stretch = self._stretch

        async def noting_halts() -> T:
            try:
                if stretch.barred:
                    raise stretch.barred
                return await work
            except Halt as halt:
                stretch.halt = stretch.halt or halt
                raise

        def forget(done: asyncio.Task[T]) -> None:
            stretch.working.discard(done)
            work.close()  # in case it was cancelled before it began
            if not done.cancelled():
                done.exception()  # its caller may have left, and asyncio would log it as lost

        task = asyncio.create_task(noting_halts())
        stretch.working.add(task)
        task.add_done_callback(forget)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            if not stretch.halt:
                task.cancel()
            raise

    def _quotes(self, sees: Sees, kinds: Mapping[str, bool]) -> tuple[Quote, ...]:
        if not all(isinstance(each, Message) for each in (sees.values() if isinstance(sees, Mapping) else sees)):
            raise TypeError("`sees` takes messages; make one of any other value with run.record(key, value)")
        given = (*self.task.body.sees, *self.task.body.delivered)
        shown = sees.items() if isinstance(sees, Mapping) else ((message.sender, message) for message in sees)
        return (
            *(quote for quote in given if kinds.get(self._bus.by_id[quote.id].kind, True)),
            *(Quote(id=message.id, heading=heading) for heading, message in shown),
        )

    def _collect(self, agent: str) -> tuple[Quote, ...]:
        posts = self._stretch.inboxes.pop(agent, ())
        return tuple(
            Quote(id=post.id, heading=post.to) for post in posts if (agent, post.id) not in self._stretch.delivered
        )

    def _post(self, step: str, body: Any, labels: set[str], topic: str | None = None) -> Message[Any]:
        plain(body)  # raises here, in the protocol, if the journal could not hold it
        return self._bus.post(
            "post", step, body, sender=self._stage.name, to=topic, labels=labels, caused_by=self.task.id
        )

    def _path(self, key: str) -> str:
        return f"{self.task.step}/{key}" if self.task.step else key

    def _claim(self, key: str | None, name: str = "", *content: object) -> str:
        """A step's path. With no key it comes from the step's content, never from the order of arrival."""
        self._stretch.refuse_if_closed()
        step = self._path(key or f"{name}~{digest(*content)[:10]}")
        self._stretch.keys[step] += 1
        if (uses := self._stretch.keys[step]) > 1 and key:
            raise self._halt(f"the protocol used the key '{step}' twice; give each step its own")
        return step if uses == 1 else f"{step}~{uses}"

    def _refuse_mismatch(self, task: Message[Task], agent: str, wanted: Task) -> None:
        for what, before, now in (
            ("agent", task.to, agent),
            ("reply type", task.body.reply, wanted.reply),
            ("messages seen", *([self._bus.by_id[q.id].step for q in t.sees] for t in (task.body, wanted))),
        ):
            if before != now:
                raise self._diverged(task.step, f"{what}: {before} then, {now} now")

    def _replay(self, reply: Message[Any], shape: Shape | None) -> Message[Any]:
        try:
            return self._bus.retype(reply, shape.validate(reply.body)) if shape else reply
        except ValueError as problem:
            raise self._diverged(reply.step, f"its reply no longer fits: {problem}") from None

    def _diverged(self, step: str, how: str) -> Halt:
        return self._halt(
            f"step '{step}' does not match the journal ({how}); resume with the crew that began this run, or start anew"
        )

    def _halt(self, reason: str) -> Halt:
        self._stretch.halt = Halt("failed", reason)
        self._stretch.closed = True
        return self._stretch.halt


def _passed_on(labels: set[str], shape: Shape | None, value: Any) -> set[str]:
    """A value with no room for words cannot pass on an instruction."""
    if UNTRUSTED in labels and shape and carries_no_text(shape.value_schema, plain(value)):
        return labels - {UNTRUSTED}
    return labels
