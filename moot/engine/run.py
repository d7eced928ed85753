"""What a protocol holds. Playing it again after a crash answers each step from the journal."""

from __future__ import annotations

import asyncio
import re
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, overload

from moot.agents.member import Job, Member, Team, fitted
from moot.agents.person import PersonMember
from moot.agents.quotations import find_quotation, has_sources
from moot.agents.session import Session
from moot.core.concurrency import call_off_loop
from moot.core.digest import digest
from moot.core.errors import Halt, Mismatch, ModelError, StepError, describe, unknown
from moot.core.labels import UNTRUSTED, mark_untrusted
from moot.core.messages import Message, Quote, Task, new_task, plain
from moot.core.origins import Origin
from moot.core.paths import HISTORY, StepPath
from moot.core.records import changed
from moot.core.restoring import body_as, output_as
from moot.core.shapes import Shape, shape_of
from moot.core.templates import PLACEHOLDER, fill
from moot.engine.outline import LabelTracker, Turn, name_of, outline_of
from moot.engine.shown import Sees, Shown, ShownSoFar, tools_used
from moot.guard.functions import begin_call, make_call, name_of_function
from moot.guard.marks import mark_contents, mark_path
from moot.guard.tool import Context, ToolError
from moot.journal.intents import FunctionIntent, PostIntent, TaskIntent, TurnIntent
from moot.journal.journal import Outcome, Step

T = TypeVar("T")
Streams = bool | Callable[[Any], Any]

WORDLESS_ID = re.compile(r"[0-9a-f-]+")


class Run:
    """A protocol's way to ask agents and do other work, so that nothing is done twice after a resume.

    A `key` names a step by its place in the protocol. It must be unique, and the same each time it is played.

    Attributes:
        id: The run's id.
        scope: Whose run it is, such as `user-42`, or empty.
        task: The message that holds the protocol's task. Show it to an agent with `sees`.
        inputs: The values of the crew's inputs.
    """

    def __init__(
        self,
        session: Session,
        team: Team,
        name: str,
        task: Message[Task],
        labels: LabelTracker,
        reply: Shape | None,
        streams: Callable[[Any], Any] | None = None,
        only_calls_run: bool = False,
    ) -> None:
        self._session, self._journal, self._team = session, session.journal, team
        self._name, self._labels, self._reply, self._only_calls_run = name, labels, reply, only_calls_run
        self._path, self._player = StepPath(task.step), asyncio.current_task()
        self._given = (*session.journal.sees_of(task.body), *task.body.delivered)
        if not task.step and (history := session.journal.find("history", HISTORY)):
            self._given = (Quote(id=history.id, heading="Earlier in this conversation"), *self._given)
        self._streams = streams  # as `Job.streams`, for this protocol's output
        self._shown = ShownSoFar(session.journal)
        self._displaced: dict[tuple[str, ...], StepPath] = {}
        self._contexts: dict[str, Context] = {}
        self.id = session.journal.run
        self.scope = session.scope
        self.task = task
        self.inputs = team.inputs
        today = session.journal.today or date.fromtimestamp(session.journal.task.at).isoformat()
        self._values = {"run": self.id, "today": today, **team.inputs, "task": task.text, "scope": session.scope}

    @property
    def agents(self) -> dict[str, str]:
        """Each member's name, with a line on what it is for."""
        return {name: member.description for name, member in self._team.members.items()}

    @property
    def people(self) -> list[str]:
        """The members that are people."""
        return [name for name, member in self._team.members.items() if isinstance(member, PersonMember)]

    @property
    def reply(self) -> Any:
        """The type that the run's caller asked for, or None. Pass it to the `ask` whose reply is the output."""
        return self._reply

    @property
    def values(self) -> Mapping[str, Any]:
        """What any template may use."""
        return self._values

    def fill(
        self, template: str, values: Mapping[str, Any] | None = None, *, sources: Mapping[str, Collection[str]] = {}
    ) -> str:
        """Fill in a template for a prompt, marking untrusted values as data.

        A value has the labels of the input or the outline's turn of its name, or of those that `sources` lists for it.
        """

        def guarded(name: str, text: str) -> str:
            is_the_instruction = name == "task" and PLACEHOLDER.fullmatch(template.strip())
            untrusted = any(UNTRUSTED in self._labels.of(source) for source in sources.get(name, [name]))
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
        about: str | None = None,
        streams: Streams = False,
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
        about: str | None = None,
        streams: Streams = False,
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
        about: str | None = None,
        streams: Streams = False,
    ) -> Message[Any]:
        """Have an agent answer in a clean context, and return its reply.

        Args:
            agent: Its name in the crew.
            task: What it is asked to do.
            sees: The messages that it is shown: under their senders, or under a mapping's keys.
            reply: A type for the reply's `body`, such as a pydantic model. Without one it is text.
            key: The step's name. Without one, it is made from the agent, the task and `sees`.
            attachments: Whether it is shown the run's attachments.
            thread: Whether it is shown the earlier exchanges of the run's thread.
            about: The part of `task` that is not the protocol's standing instructions, which may be none of it ("").
                The agent's memory is searched by this, and keeps it. By default it is all of `task`.
            streams: Whether the reply is to be the protocol's output, which `stream_text` may then show as it is
                written. Or a function from the reply so far, as text or a dict, to the output so far or None.
        """
        if agent not in self._team.members:
            raise StepError(unknown("agent", agent, self._team.members))
        shown = self._show(agent, sees, attachments, thread)
        return await self._take_turn(agent, self._team.members[agent], task, about, shown, reply, key, streams)

    async def play(
        self,
        nested: Any,
        task: str,
        *,
        key: str,
        name: str | None = None,
        sees: Sees = (),
        inputs: Mapping[str, Any] | None = None,
        reply: Any = None,
        attachments: bool = True,
        thread: bool = True,
        about: str | None = None,
        streams: Streams = False,
    ) -> Message[Any]:
        """Play another protocol with these agents, or a whole crew, as one step. Every agent in it is shown `sees`."""
        member = NestedMember(nested, name or key, lambda _: inputs or {})
        shown = self._show(member.name, sees, attachments, thread)
        return await self._take_turn(member.name, member, task, about, shown, reply, key, streams)

    async def step(
        self, key: str, work: Callable[[], Any], *, returns: Any = None, idempotent: bool | None = None
    ) -> Any:
        """Do any other work once, sync or async. Its result comes back as JSON data, or as the type `returns`.

        If it began and did not finish, a resume does it again: silently if it is `idempotent`, and only on a person's
        word if it is not. If that is left unsaid, it is done again with a warning.
        """
        path, shape = self._claim(key), shape_of(returns) if returns else None
        labels = self._labels.before(None, key)
        call = partial(self._call, work, shape, idempotent, labels)
        try:
            intent = FunctionIntent(self.task.id, None)
            done = await self._journal.once(path, intent, call, supervised=True, protected=True)
        except StepError:  # its words may quote what the function read
            self._labels.after(None, key, labels)
            raise
        self._labels.after(None, key, done.labels)
        called = self._journal.find("call", path)
        if called and called.body.name != name_of_function(work):
            self._keep_outdated(path)
        if shape:
            done = self._journal.restored(done, lambda: body_as(shape, done, self._journal.messages))
        return done.body

    async def save(self, message: Message[Any], path: str) -> None:
        """Write a message, once, to a file below the working directory. The file keeps the message's labels."""

        from moot.guard.folder import Folder

        async def write() -> str:
            folder, store = Folder(Path.cwd().resolve(), hidden=False), self._journal.store
            try:
                file = folder.resolve(path)
                await mark_path(store, folder.root / file, message.labels)
                await call_off_loop(folder.write, file, message.text.encode())
                await mark_contents(store, folder.root / file, message.labels)
            except (ToolError, OSError, ValueError) as error:
                raise StepError(f"cannot write '{path}': {getattr(error, 'strerror', error)}") from None
            return path

        note = "#saved" if self._journal.first(message).id == message.id else f"#saved-{message.id}"
        await self.step(f"{StepPath(message.step).relative_to(self._path)}/{note}", write, idempotent=True)

    def record(self, key: str, body: Any, *, replace: bool = False) -> Message[Any]:
        """Journal a value as a message that agents can be shown.

        After a resume the first value stands, unless this one differs from it and is to `replace` it.
        """
        labels = self._labels.before(None, key) | self._labels.of(self._labels.head(key))
        message = self._post(self._claim(key), PostIntent(self.task.id, None, body, replace), labels)
        self._labels.after(None, key, set(message.labels) - labels)
        return message

    def recorded(self, key: str) -> Message[Any] | None:
        """What `record` or `step` has journalled under this key, also before a resume."""
        if post := self._journal.look_up(self._path.child(key)):
            self._labels.after(None, key, post.labels)
        return post

    def tools_used(self, key: str) -> list[str]:
        """The tool's name for each call that succeeded in the `ask` or `play` with this key, in alphabetical order."""
        return tools_used(self._journal, self._path.child(key))

    def last_asked(self, key: str, among: Collection[str]) -> str | None:
        """Which of these members the thread's earlier runs last asked under a key, such as `turn` for `turn/3`."""
        prefix = self._team.prefix
        member = self._session.history.last_asked(self._path.child(key), [prefix + name for name in among])
        return member.removeprefix(prefix) if member else None

    def publish(self, topic: str, body: Any) -> Message[Any]:
        """Send a message to each agent that subscribes to the topic. It is delivered at that agent's next `ask`."""
        if not isinstance(topic, str):
            raise TypeError(f"a topic is text, not {type(topic).__name__}")
        path = self._claim(None, topic, plain(body))
        message = self._post(path, PostIntent(self.task.id, topic, body), self._labels.everything())
        for name, member in self._team.members.items():
            if topic in member.subscribes:
                self._session.inboxes.setdefault(self._team.prefix + name, []).append(message)
        return message

    def has_sources(self, agents: Collection[str]) -> bool:
        """Whether there are attachments, or any of these agents has knowledge or a tool that brings labelled text."""
        attached = any(self._journal.by_id[quote.id].kind == "attachment" for quote in self._given)
        return attached or any(has_sources(self._team.members[name]) for name in agents)

    async def find_quotation(self, quotation: str, agents: Collection[str]) -> str | None:
        """The name of one of those sources that holds these words. Call it inside `step`, since files may change."""
        for name in agents:
            job = self._job(self._team.prefix + name, self.task, None)
            if found := await find_quotation(quotation, self._team.members[name], job):
                return found
        return None

    def warn(self, text: str) -> None:
        """Add to the result's warnings, once however often the run is resumed."""
        self._journal.warn(f"{self._path}: {text}" if self._path else text, self._labels.everything())

    def partial(self, value: Any, missing: Collection[str] = ()) -> None:
        """Say what the run has achieved, and what is left, in case it stops. Both are read only when it does."""
        if not self._path:
            self._session.partial = value, missing

    def context(self, key: str) -> Context:
        """What a tool is given, for the code of the `step` with this key. Labels that it adds go on the result."""
        path = self._path.child(key)
        if path not in self._contexts:
            self._contexts[path] = self._team.context(self._session, path)
            self._contexts[path].labels.update(self._labels.before(None, key))
        return self._contexts[path]

    async def _take_turn(
        self,
        name: str,
        member: Member,
        text: str,
        about: str | None,
        shown: Shown,
        reply: Any,
        key: str | None,
        streams: Streams,
    ) -> Message[Any]:
        journal, agent = self._journal, self._team.prefix + name
        if not isinstance(text, str) or not isinstance(about, str | None):
            raise TypeError("a task, and what it is `about`, are text; show any other value with run.record and `sees`")
        shape = None if reply in (None, str) else shape_of(reply)
        about, reply_name = None if about == text else about, shape.name if shape else None
        wanted = new_task(text=text, about=about, continues=shown.continues, sees=shown.quotes, reply=reply_name)
        path = self._claim(key) if key else self._claim(None, name, text, _ids(journal.sees_of(wanted)))
        if not self._labels.allows(name, key):
            problem = f"the protocol asked {agent} more often than its outline() allows, at '{path}'"
            raise journal.supervisor.abort(Halt("failed", problem))

        intent = TaskIntent(self.task.id, agent, wanted)
        task = journal.record(path, intent, partial(self._write_task, path, name, member, wanted, shown, shape, key))
        is_outdated = task.body is not wanted and intent.differs_from(journal, task)
        self._refuse_if_shifted(path, agent, text, task if is_outdated else None)
        if is_outdated and self._session.crew_changed and not journal.is_edited(task):
            self._keep_outdated(path)
        job = self._job(agent, task, shape)
        job.streams, job.template = _in_turn(streams, self._streams), self._labels.template(name, key)
        turn = TurnIntent(task.id, task.sender, shape, shares_commit=self._only_calls_run)
        try:
            answered = await journal.once(
                path, turn, partial(self._answer, member, job), supervised=True, protected=not self._only_calls_run
            )
        except StepError:  # its words may quote the model's
            self._labels.after(name, key, Origin.derived(agent, job.labels, shape).labels)
            raise
        self._labels.after(name, key, answered.labels)
        if not is_outdated:
            self._shown.answered(name, shown, task.id)
        return answered

    async def _answer(self, member: Member, job: Job, step: Step) -> Outcome:
        if self._only_calls_run and asyncio.current_task() is not self._player:
            await asyncio.sleep(0)  # tasks that are asked together are journalled together, which a fork relies on
        body = await member.answer(job)
        return Outcome(body, Origin.derived(job.agent, job.labels, job.shape, body))

    def _write_task(
        self, path: StepPath, name: str, member: Member, task: Task, shown: Shown, shape: Shape | None, key: str | None
    ) -> Outcome:
        """The task with the posts that are due to its member, and the labels of all that went into it."""
        journal = self._journal
        labels = shown.labels | self._labels.before(name, key) | self._labels.given(member.reads)
        posts = self._collect(self._team.prefix + name)
        if replaced := journal.find("task", path):
            posts = (*replaced.body.delivered, *posts)
            labels.update(replaced.labels)
        if posts:
            task = changed(task, delivered=posts)
            labels.update(label for quote in posts for label in journal.by_id[quote.id].labels)
        if shape and shape is self._reply and journal.task.body.via == "serve":  # its caller wrote the schema
            labels.update(journal.task.labels)
        return Outcome(task, Origin.derived(self._name, labels))

    def _keep_outdated(self, path: StepPath) -> None:
        self._journal.earlier.outdated.add(path)
        self._journal.warn(f"'{path}' keeps its answer from before the crew was changed; fork the run there to redo it")

    def _refuse_if_shifted(self, path: StepPath, agent: str, text: str, outdated: Message[Task] | None) -> None:
        """Steps that are keyed by number have shifted if one is given the task that another was answered for."""
        if not self._session.crew_changed or not path.keys[-1].isdecimal():
            return
        if other := self._displaced.get((*path.keys[:-1], agent, text)):
            raise self._journal.supervisor.abort(Mismatch(path, f"its task was that of '{other}'"))
        if outdated and outdated.text != text and not self._journal.is_edited(outdated):
            self._displaced[*path.keys[:-1], agent, outdated.text] = path

    async def _call(
        self, work: Callable[[], Any], shape: Shape | None, idempotent: bool | None, labels: set[str], step: Step
    ) -> Outcome:
        """`labels` grows by those that the function adds to its context."""
        given = await begin_call(step, work, idempotent, Origin.derived(self._name, labels))
        try:
            value = await make_call(step, work, labels) if given is None else fitted(given, shape)
            value = plain(shape.validate(value) if shape and given is None else value)
        except ModelError:
            raise
        except Exception as error:
            raise StepError(f"step '{step.path}' failed: {describe(error)}") from error
        finally:
            if context := self._contexts.pop(step.path, None):
                labels.update(context.labels)
            self._session.tools.forget_reads()
        return Outcome(value, Origin.derived(self._name, labels, shape, value))

    def _post(self, path: StepPath, intent: PostIntent, labels: set[str]) -> Message[Any]:
        written = Outcome(intent.value, Origin.derived(self._name, labels))
        return self._journal.as_posted(self._journal.record(path, intent, lambda: written), intent.value)

    def _job(self, agent: str, task: Message[Task], shape: Shape | None) -> Job:
        return Job(self._session, self._team, self.values, self.fill, agent, task, shape, set(task.labels))

    def _show(self, name: str, sees: Sees, attachments: bool, thread: bool) -> Shown:
        given = self._given
        if not (attachments and thread):
            wanted = {"attachment": attachments, "history": thread}
            given = tuple(quote for quote in given if wanted.get(self._journal.by_id[quote.id].kind, True))
        if not attachments and given and self._journal.by_id[given[0].id].step == HISTORY:
            given = (given[0].model_copy(update={"bare": True}), *given[1:])
        return self._shown.listed(name, given, sees)

    def _collect(self, agent: str) -> tuple[Quote, ...]:
        if not (posts := self._session.inboxes.pop(agent, None)):
            return ()
        delivered = self._session.delivered
        return tuple(Quote(id=post.id, heading=post.to) for post in posts if (agent, post.id) not in delivered)

    def _claim(self, key: str | None, name: str = "", *content: object) -> StepPath:
        """A step's path. With no key it comes from the step's content, never from the order of arrival."""
        return self._journal.claim(self._path.child(key or f"{name}~{digest(*content)[:10]}"), unique=bool(key))


def _ids(quotes: Iterable[Quote]) -> list[str]:
    return [quote.id for quote in quotes]


def _in_turn(inner: Streams, outer: Callable[[Any], Any] | None) -> Callable[[Any], Any] | None:
    """From a reply to its protocol's output, and from that to the run's."""
    if not inner or not outer:
        return None
    if inner is True:
        return outer
    return lambda reply: None if (output := inner(reply)) is None else outer(output)


class Playable(typing.Protocol):
    """What the engine needs of a `moot.Protocol`."""

    async def play(self, run: Run, task: str) -> Any: ...

    def outline(self) -> Iterable[Turn] | None: ...


def open_run(
    protocol: Playable,
    session: Session,
    team: Team,
    task: Message[Task],
    streams: Callable[[Any], Any] | None,
    reply: Shape | None = None,
) -> tuple[Run, LabelTracker]:
    """The `Run` to give a protocol, and the labels of what it comes to hear."""
    outline, given = outline_of(protocol), {**team.labels, "task": task.labels}
    # A caller may choose the run's id, and write words in it.
    if not WORDLESS_ID.fullmatch(session.journal.run) and not (outline and "run" in outline.names):
        given.setdefault("run", task.labels)
    # Whatever went into a nested protocol or crew is taken to reach all of it.
    labels = LabelTracker(outline, given, task.labels if task.step else ())
    only_calls_run = vars(type(protocol)).get("only_calls_run", False)
    return Run(session, team, name_of(protocol), task, labels, reply, streams, only_calls_run), labels


@dataclass(frozen=True)
class NestedMember:
    """A protocol or a whole crew, answering as one member. `inputs` makes its inputs from the outer run's values."""

    nested: Any
    name: str
    inputs: Callable[[Mapping[str, Any]], Mapping[str, Any]]
    description: str = ""
    subscribes: Collection[str] = ()
    reads: Collection[str] = ()

    async def answer(self, job: Job) -> Any:
        """As `Member.answer`."""
        protocol, team = job.team.nest(job.team, self.nested, self.name, self.inputs(job.values))
        run, labels = open_run(protocol, job.session, team, job.task, job.streams)
        try:
            output = await protocol.play(run, job.task.text)
        finally:
            job.labels |= labels.everything()
        try:
            return (
                output_as(job.shape, output, job.journal.messages, job.shape.validate) if job.shape else plain(output)
            )
        except ValueError as problem:
            wanted = job.task.body.reply
            raise StepError(f"the output of {job.agent} is not the {wanted} asked for: {problem}") from None
