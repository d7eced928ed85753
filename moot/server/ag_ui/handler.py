"""What an AG-UI request does: it starts a run, settles one's interrupts, or repeats an earlier request."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ag_ui.core import ResumeEntry, RunAgentInput
from fastapi import HTTPException
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from sse_starlette import EventSourceResponse

from moot.core.concurrency import call_off_loop
from moot.core.errors import CrewError, Fault, RunError
from moot.core.messages import Decision, Message
from moot.core.result import run_task
from moot.runtime.crew import Crew
from moot.runtime.handle import Handle
from moot.server.ag_ui.events import Events, Followed
from moot.server.ag_ui.interrupts import decision_in, split_interrupt_id
from moot.server.client_messages import ClientMessage, Upload, run_input
from moot.server.refusals import field
from moot.server.schemas import shape_for
from moot.server.service import Service
from moot.server.tokens import Caller
from moot.store import StoredRun
from moot.store.damage import whole_run

NO_ANSWER = ClientMessage("assistant", "[This message got no answer.]")


class Handler:
    """One request to a crew. All that can be refused is refused before the first event."""

    def __init__(self, service: Service, caller: Caller, crew: Crew, body: dict[str, Any], scope: str | None) -> None:
        try:
            self._input = RunAgentInput.model_validate(body)
        except ValidationError as error:
            raise RequestValidationError([each | {"loc": ("body", *each["loc"])} for each in error.errors()]) from None
        self._service, self._caller, self._crew = service, caller, crew
        self._scope = service.scope_for(caller, scope) or ""
        self._client_messages = list(_messages_in(self._input))
        self._started: list[Handle] = []  # the runs that this request has started or resumed

    async def respond(
        self, inputs: Mapping[str, Any], output: dict[str, Any] | None, text_field: str | None
    ) -> EventSourceResponse:
        """Do what is asked, and follow the runs that it concerns. `text_field` is the output's field to show."""
        followed = []
        resumed = await self._interrupted_run() if self._input.resume else None
        has_message = not resumed or await self._has_new_message(resumed)
        if resumed:
            after, decisions = await self._decisions(resumed)
            if decisions:
                await self._settle(resumed, decisions)
            if decisions or not has_message:
                followed.append(Followed(self._service.handle(resumed), after))
        if has_message:
            followed.append(Followed(await self._repeated() or await self._start(inputs, output), 0))

        async def on_disconnect(_: object) -> None:
            for handle in self._started:  # hanging up is AG-UI's only way to cancel
                self._service.abandon(handle)

        events = Events(self._caller, self._input, text_field).encoded(followed)
        return EventSourceResponse(events, sep="\n", client_close_handler_callable=on_disconnect)

    async def _in_thread(self, id: str | None = None) -> StoredRun | None:
        """The thread's run with this id, or its latest."""
        thread, store = self._input.thread_id, self._service.store
        found = await store.runs(id=id, scope=self._scope, crew=self._crew.name, thread=thread, limit=1)
        return found[0] if found else None

    async def _journal_of(self, run: StoredRun) -> list[Message[Any]]:
        return await whole_run(self._service.store, run, brief=True)

    async def _was_asked(self, run: StoredRun) -> bool:
        """Whether a run's task is the user's latest message."""
        latest = next((message.text for message in reversed(self._client_messages) if message.role == "user"), None)
        return latest == run_task(await self._journal_of(run)).text

    async def _repeated(self) -> Handle | None:
        """The client's list may have grown since it first sent this id, so only the task is compared."""
        if not (run := await self._in_thread(self._input.run_id)):
            return None
        if not await self._was_asked(run):
            raise RunError(f"the run id '{run.id}' was used with another message; choose a new id")
        return self._service.handle(run)

    async def _start(self, inputs: Mapping[str, Any], output: dict[str, Any] | None) -> Handle:
        with field("forwardedProps.output"):
            shape = None if output is None else await call_off_loop(shape_for, output)
        messages = self._client_messages
        if await self._in_thread():  # it has the files of the earlier messages
            messages = [*(replace(message, uploads=()) for message in messages[:-1]), *messages[-1:]]
        given = await run_input(list(_each_answered(messages)), "messages")
        handle = await self._service.start(
            self._caller,
            self._crew,
            given.task,
            inputs=inputs,
            scope=self._scope,
            id=self._input.run_id,
            thread=self._input.thread_id,
            history=given.history,  # the run leaves out those that its thread has, which keep their labels there
            attachments=given.attachments,
            output=shape,
        )
        if handle.manager.has_begun:
            self._started.append(handle)
        return handle

    async def _interrupted_run(self) -> StoredRun:
        """The run that `resume` is for, which must be of this crew, scope and thread."""
        ids = {split_interrupt_id(entry.interrupt_id)[0] for entry in self._input.resume or ()}
        if len(ids) > 1:
            raise CrewError([Fault(("resume",), "these interrupts are of several runs; send each run's by itself")])
        if not (id := ids.pop()).isprintable() or not (run := await self._in_thread(id)):
            raise HTTPException(404, "this thread has no such interrupt; send the `id` that it came with")
        return run

    async def _has_new_message(self, resumed: StoredRun) -> bool:
        """Whether the user has written again. A list may still end with the message that was interrupted."""
        if not self._client_messages or self._client_messages[-1].role != "user" or await self._was_asked(resumed):
            return False
        latest = await self._in_thread() or resumed
        return latest.id == self._input.run_id or not await self._was_asked(latest)

    async def _decisions(self, run: StoredRun) -> tuple[int, dict[str, Decision]]:
        """The `seq` of the last message that the client has had, and the decisions that are yet to be recorded."""
        result = await self._service.handle(run).result(wait=False)
        requests = {each.id: each for each in result.messages if each.kind == "approval"}
        waiting, decided = {each.id for each in result.pending}, await self._service.store.decisions(run.key)
        asked_at, decisions = 0, {}
        for entry in self._input.resume or ():
            if not (request := requests.get(id := split_interrupt_id(entry.interrupt_id)[1])):
                raise HTTPException(404, f"run {run.id} has no request {id[:200]!r}")
            asked_at = max(asked_at, request.seq)
            if self._decides_nothing(entry, id in waiting):
                continue
            decision = decision_in(entry, request.body)
            if id in waiting:
                decisions[id] = decision
            elif decided.get(id) != decision:  # the same again is a retry
                raise RunError(f"{id} no longer waits; send it as `cancelled` to see what became of it")
        stops = (each.seq for each in result.messages[asked_at:] if each.kind == "status")
        return next(stops, asked_at), decisions

    def _decides_nothing(self, entry: ResumeEntry, is_waiting: bool) -> bool:
        """A client sends nothing more until it has named each interrupt, so any token may call one `cancelled`."""
        if entry.status == "cancelled":
            return not (self._caller.approves and is_waiting)
        if not self._caller.approves:
            remedy = "that takes one made with `moot token --approve`; send it as `cancelled` to leave it waiting"
            raise HTTPException(403, f"this token may not settle an interrupt: {remedy}")
        return False

    async def _settle(self, run: StoredRun, decisions: dict[str, Decision]) -> None:
        handle = await self._service.served_handle(self._caller, run)
        *others, last = decisions.items()
        for id, decision in others:
            await handle.manager.decide(id, decision)
        await handle.manager.settle(*last, wait=False)
        self._started.append(handle)


def _messages_in(given: RunAgentInput) -> Iterator[ClientMessage]:
    """Tool calls and their results are left out: the thread has the crew's own, and a client's are not offered."""
    for context in given.context or ():
        yield ClientMessage("context", f"{context.description}: {context.value}")
    for message in given.messages:
        if message.role == "user" and not isinstance(message.content, str):
            texts = [part.text for part in message.content if part.type == "text"]
            yield ClientMessage.of("user", texts, [_upload(part) for part in message.content if part.type != "text"])
        elif message.role in ("user", "assistant", "system", "developer") and isinstance(message.content, str):
            yield ClientMessage(message.role, message.content)


def _upload(part: Any) -> Upload:
    if part.type not in ("image", "document"):
        raise CrewError([Fault(("messages",), f"{part.type} is not offered; send text, images and documents")])
    about = part.metadata if isinstance(part.metadata, dict) else {}
    name, is_image = str(about.get("filename") or about.get("name") or ""), part.type == "image"
    if part.source.type == "data":
        return Upload(part.source.value, part.source.mime_type, name, is_image)
    return Upload.from_url(part.source.value, name, is_image=is_image)


def _each_answered(messages: list[ClientMessage]) -> Iterator[ClientMessage]:
    """Two of the user's messages in a row would be read as one, which the thread would not know for its own."""
    is_open = False
    for message in messages:
        if message.role == "user" and is_open:
            yield NO_ANSWER
        if message.role in ("user", "assistant") and message.text.strip():
            is_open = message.role == "user"
        yield message
