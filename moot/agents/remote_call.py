"""One message to a remote agent, and the wait for its answer. A resume attaches to the task that it began."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby, takewhile
from typing import Any, Literal

from moot.agents.conversation import Call
from moot.agents.external import as_words
from moot.agents.remote_agent import SENDING, Connection, NotTaken, Progress, RemoteAgent, TaskLost, TooLong
from moot.core.digest import digest
from moot.core.errors import ModelError, StepError
from moot.core.labels import UNTRUSTED
from moot.core.messages import Image, Message, ModelCall, ModelReply, Pending, Usage, plain, steers_in
from moot.core.origins import Origin
from moot.core.paths import StepPath
from moot.core.records import Record
from moot.core.result import own_part
from moot.journal.journal import Outcome
from moot.models.provider import Request, UserTurn

MODEL = "a2a:remote"  # what stands in the journal where a model's name would
NOTE = "remote"  # the work of a turn that holds its `RemoteTask`
DOUBT = "doubt"  # the request about a call that may have been made already
QUESTION = [{"state": "input-required"}]  # as a reply's `native`: its text is a question for a person
FIRST_POLL, SLOWEST_POLL = 0.05, 2  # seconds between polls of a task
MISSED_POLLS = 3  # in a row, before the agent counts as unreachable
ENDINGS = {
    "failed": "its task failed",
    "rejected": "it rejected the task",
    "canceled": "its task was cancelled at its end",
}


class RemoteTask(Record):
    """The journal's note of where a turn stands with a remote agent. The latest one counts.

    | `state` | Means |
    |---|---|
    | `none` | No task is open |
    | `sent` | A message may have begun a task, whose id is not known |
    | `working` | The task `id` is under way |
    | `asking` | It waits for the answer to the question with this `stamp` |
    | `lost` | The remote agent no longer knows it |
    """

    url: str
    state: Literal["none", "sent", "working", "asking", "lost"] = "none"
    id: str = ""
    context: str = ""
    stamp: tuple[str, str] | None = None
    restarts: int = 0  # how often the run has cancelled it. The message that follows must not pass for a repeat

    @property
    def is_open(self) -> bool:
        """Whether there is a task to attach to."""
        return self.state in ("working", "asking")


class RemoteCall:
    """Makes a conversation's `Call` with a remote agent in the model's place. `shown` are the labels of its prompt."""

    def __init__(self, call: Call, remote: RemoteAgent, idempotent: bool, shown: Collection[str]) -> None:
        self._call, self._remote, self._idempotent, self._shown = call, remote, idempotent, shown
        self._job, self._journal, self._path = call.job, call.job.journal, call.step.path
        self._task = self._noted_task()
        self._has_sent = False
        self._is_retry = call.step.announced is not None  # of an attempt that a crash or an outage cut short
        self._seen: Progress | None = None  # how the task stood at the latest poll

    async def make(self) -> Outcome:
        """Its reply, its question, or as a refusal, why its task ended without either. Raises StepError."""
        while True:
            if self._task.state in ("sent", "lost") and (given := await self._settle_doubt()) is not None:
                return self._outcome(Progress("completed", given))
            if self._task.state != "working":
                await self._approve()
            await self._announce()
            if outcome := await self._attempt():
                return outcome

    def _noted_task(self) -> RemoteTask:
        """A fork leaves its source's task alone, and one for other words or at another address is of no use."""
        note = self._journal.find("post", self._job.path.work(NOTE))
        if note and self._is_own(note):
            task = RemoteTask.model_validate(note.body)
            if task.url == self._remote.url and note.caused_by == self._job.task.id:
                return task
            if task.is_open:
                self._job.warn(f"the crew has changed, so the task {task.id} at {task.url} is left as it is")
        return RemoteTask(url=self._remote.url)

    def _is_own(self, message: Message[Any]) -> bool:
        return message.seq >= own_part(self._journal.messages)[0].seq

    def _note(self, **changes: Any) -> None:
        job, self._task = self._job, self._task.model_copy(update=changes)
        self._journal.receive(
            "post", job.path.work(NOTE), plain(self._task), self._remote_origin(), caused_by=job.task.id
        )

    def _remote_origin(self) -> Origin:
        return Origin.tool(self._job.agent, given=self._job.labels, yields=[UNTRUSTED])

    @property
    def _message_id(self) -> str:
        key = self._job.session.tools.context(self._path).idempotency_key
        return f"{key}-{digest(self._job.task.id, self._task.restarts)}"

    def _parts(self) -> list[str | Image]:
        """A new task is given the whole conversation, and one that has asked a question only what has followed."""
        request = self._call.request
        if self._task.state == "asking":
            latest = list(takewhile(lambda turn: not isinstance(turn, ModelReply), reversed(request.turns)))
            request = Request(request.agent, "", latest[::-1])
        return list(_joined(_parts_of(request)))

    async def _approve(self) -> None:
        """A person is asked once in a turn, since a repair or an answer gives away nothing new."""
        job, journal = self._job, self._journal
        if not (why := self._remote.waits(self._shown)):
            return
        earlier = (job.path.work(str(number)) for number in range(1, self._call.conversation.turns))
        approved = (asked.body.arguments["to"] for path in earlier if (asked := journal.find("approval", path)))
        if self._remote.url in approved and not steers_in(self._call.prompt):
            return
        message = "\n\n".join(part if isinstance(part, str) else "[a picture]" for part in self._parts())
        arguments = {"to": self._remote.url, "message": message}
        request = Pending(
            kind="approval", agent=job.agent, tool=SENDING.name, arguments=arguments, reason=why, rule=why
        )
        if not (await journal.consult(self._path, request, job.labels, job.task.id)).approve:
            raise denial(request)

    async def _settle_doubt(self) -> str | None:
        """Whether to send what the remote agent may have worked on already. A person may give its reply instead."""
        job, task = self._job, self._task
        if task.state == "lost":
            what = f"the agent at {task.url} no longer knows its task {task.id}, and may or may not have done the work"
        else:
            what = f"a message was sent to {task.url} and no answer came, so it may or may not have begun a task"
        if self._idempotent:
            self._journal.warn(f"{job.agent} was asked again at '{job.path}': {what}", self._remote_origin().labels)
            return None
        note = self._journal.find("post", job.path.work(NOTE))
        arguments = {"to": task.url, "message_id": self._message_id, "attempt": note and note.id}
        request = Pending(kind="in_doubt", agent=job.agent, tool=SENDING.name, arguments=arguments, reason=what)
        decision = await self._journal.consult(
            self._path.request(DOUBT), request, self._remote_origin().labels, job.task.id
        )
        if decision.answer is None and not decision.approve:
            raise denial(request)
        return decision.answer

    async def _announce(self) -> None:
        """Count it as a call, unless it goes on with one that a crash or a wait cut short."""
        call, ledger, last = self._call, self._job.session.ledger, self._call.step.announced
        self._journal.supervisor.refuse_if_closed()
        announcement = ModelCall(model=MODEL, prompt=call.prompt, fresh=call.fresh, reserved=Usage())
        if last and self._is_own(last):
            if self._task.state == "working":  # nothing more is sent, whatever people have added since
                announcement = last.body
            ended = self._journal.find("model_reply", self._path)
            if announcement == last.body and not (ended and ended.caused_by == last.id):
                return
        ledger.settle(await ledger.reserve(self._job.agent, 0, 0, None, keep_half=False), Usage())
        await call.step.announce(announcement, Origin.derived(self._job.agent, self._job.labels))

    async def _attempt(self) -> Outcome | None:
        """None if the task that it came back to is gone, so that another must be begun."""
        job, ledger, remote, started = self._job, self._job.session.ledger, self._remote, time.monotonic()
        time_left, account = ledger.time_left(job.agent)
        failure: BaseException
        try:
            async with asyncio.timeout(min(remote.timeout, time_left)), remote.connect() as connection:
                progress = await self._exchange(connection)
            return self._outcome(progress, started) if progress else None
        except TooLong as error:
            return self._outcome(Progress("failed", str(error)), started)
        except asyncio.CancelledError:
            if self._journal.lease.cancelled and self._task.is_open and await remote.cancel(self._task.id):
                self._note(state="none", restarts=self._task.restarts + 1)
            raise
        except TimeoutError:
            failure = self._outage(
                f"no reply within its timeout of {remote.timeout:g} seconds{self._why_it_is_stuck()}"
            )
            if account and time_left <= remote.timeout:
                failure = account.stop("seconds")
        except ModelError as error:
            if isinstance(error, TaskLost):
                self._note(state="lost")
                if not self._has_sent:
                    return None
            failure = self._outage(str(error))
        finally:
            ledger.spend_time(job.agent, time.monotonic() - started)
        job.labels.add(UNTRUSTED)
        failed = ModelReply(model=MODEL, usage=Usage(), error=str(failure), seconds=_since(started))
        self._call.step.record(Outcome(failed, self._remote_origin()))
        raise failure

    def _why_it_is_stuck(self) -> str:
        if not self._seen or self._seen.state != "auth-required":
            return ""
        remedies = "either someone must decide there, or it needs credentials as its `token` or `headers`"
        return f", since its task waits for authorization ({_reason_in(self._seen)}); {remedies}"

    def _outage(self, problem: str) -> ModelError:
        rest = f"; a resume attaches to its task {self._task.id}" if self._task.is_open else ""
        return ModelError(f"{self._job.agent} got no reply from {self._remote.url}: {problem}{rest}")

    async def _exchange(self, connection: Connection) -> Progress | None:
        if not self._task.is_open:
            return await self._wait(connection, await self._begin(connection))
        progress = await connection.get(self._task.id)
        if progress.state == "canceled" and self._was_cancelled_here():
            self._note(state="none", restarts=self._task.restarts + 1)
            return None
        if self._task.state == "asking" and self._is_old_question(progress):
            progress = await self._send(connection, self._task.id, self._task.context)
        elif self._task.state == "asking":
            self._warn_of_unsent_answer()
            self._note(state="working")
        return await self._wait(connection, progress)

    def _warn_of_unsent_answer(self) -> None:
        fate = "may not have been sent" if self._is_retry else "was not sent"
        self._job.warn(
            f"the answer to the question from {self._job.agent} {fate}: its task at {self._remote.url} had gone on"
        )

    async def _begin(self, connection: Connection) -> Progress:
        before = self._task
        self._note(state="sent", id="", context="", stamp=None)
        try:
            await self._call.step.begin(durable=True)
        except BaseException:
            self._note(**vars(before))
            raise
        try:
            return await self._send(connection, "", "")
        except NotTaken:
            self._note(**vars(before))
            raise

    async def _send(self, connection: Connection, task: str, context: str) -> Progress:
        self._has_sent = True
        progress = await connection.send(self._message_id, self._parts(), task, context)
        if progress.task:
            self._note(state="working", id=progress.task, context=progress.context)
            await self._journal.commit(durable=True)
        return progress

    async def _wait(self, connection: Connection, progress: Progress) -> Progress:
        pause, missed = FIRST_POLL, 0
        # A2A has `auth-required` settled out of band, as by a person who approves over there. The task then goes on.
        while progress.state in ("working", "auth-required") or self._is_old_question(progress):
            self._seen = progress
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, SLOWEST_POLL)
            try:
                progress, missed = await connection.get(self._task.id), 0
            except ModelError as error:
                missed += 1
                if not error.retry or missed == MISSED_POLLS:
                    raise
        return progress

    def _is_old_question(self, progress: Progress) -> bool:
        """A task may show a question for a while after it has the answer, with or without the question's message."""
        old = self._task.stamp
        return progress.state == "input-required" and old is not None and progress.stamp in (old, (old[0], ""))

    def _was_cancelled_here(self) -> bool:
        note = self._journal.find("post", self._job.path.work(NOTE))
        later = self._journal.messages[note.seq :] if note else ()
        return any(each.kind == "status" and each.body.status == "cancelled" for each in later)

    def _outcome(self, progress: Progress, started: float | None = None) -> Outcome:
        """Nothing may be awaited after this, so that the note and the reply are committed together."""
        reply = ModelReply(model=MODEL, usage=Usage(), seconds=_since(started) if started else 0)
        if progress.state == "input-required":
            self._note(state="asking", stamp=progress.stamp)
            return Outcome(reply.model_copy(update={"text": progress.text, "native": QUESTION}), self._remote_origin())
        self._note(state="none")
        if progress.state == "completed":
            text = progress.data if self._call.request.shape and progress.data else progress.text
            return Outcome(reply.model_copy(update={"text": text}), self._remote_origin())
        why = f"{ENDINGS[progress.state]} ({_reason_in(progress)})"
        return Outcome(reply.model_copy(update={"text": why, "stop": "refusal"}), self._remote_origin())


def denial(request: Pending) -> StepError:
    """What ends a turn when a person says no to one of these requests."""
    if request.kind == "in_doubt":
        return StepError(f"{request.agent} was not asked again: {request.reason}")
    return StepError(f"a person denied the message to {request.agent} at {request.arguments['to']}")


def open_tasks(messages: Sequence[Message[Any]]) -> list[RemoteTask]:
    """The remote tasks that a run has begun itself, and has not seen the end of."""
    posts = (each for each in own_part(messages) if each.kind == "post")
    notes = {each.step: each.body for each in posts if each.step == StepPath(each.step).turn.work(NOTE)}
    return [task for task in map(RemoteTask.model_validate, notes.values()) if task.is_open]


def _reason_in(progress: Progress) -> str:
    return progress.text.strip()[:400] or "no reason given"


def _since(started: float) -> float:
    return round(time.monotonic() - started, 4)


def _parts_of(request: Request) -> Iterator[str | Image]:
    yield request.system
    for turn in request.turns:
        yield from turn.parts if isinstance(turn, UserTurn) else [as_words(turn)]


def _joined(parts: Iterable[str | Image]) -> Iterator[str | Image]:
    """Many agents read only a message's first text, so texts are split only by a picture."""
    for is_text, group in groupby(filter(None, parts), key=lambda part: isinstance(part, str)):
        alike = list(group)
        yield from ["\n\n".join(map(str, alike))] if is_text else alike
