"""A2A's operations, on the runs of one crew."""

from __future__ import annotations

import logging
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import Any, NoReturn

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler
from a2a.types import TaskState
from a2a.utils import errors
from a2a.utils.constants import DEFAULT_LIST_TASKS_PAGE_SIZE, TERMINAL_TASK_STATES
from a2a.utils.proto_utils import validate_proto_required_fields
from a2a.utils.task import apply_history_length, validate_history_length, validate_page_size
from starlette.exceptions import HTTPException

from moot.core.concurrency import call_off_loop
from moot.core.errors import CrewError, MootError, RunError
from moot.core.messages import OutsideAnswer
from moot.runtime.crew import Crew
from moot.runtime.handle import Handle
from moot.runtime.steering import labels_of_sender
from moot.server.a2a.card import full_card
from moot.server.a2a.parts import answer_in, start_in
from moot.server.a2a.tasks import FOR_A_PERSON, STATES, TaskView
from moot.server.a2a.updates import updates
from moot.server.client_messages import attachments_in
from moot.server.refusals import error_message
from moot.server.service import Service
from moot.server.tokens import Caller
from moot.store import StoredRun
from moot.store.damage import passing_over_damage

NO_PUSH = "this server sends no push notifications; subscribe to the task, or poll it"


class CrewHandler(RequestHandler):
    """Serves one request, of one caller, to the crew at `url`. A request's `tenant` names its scope."""

    def __init__(self, service: Service, caller: Caller, crew: Crew, url: str) -> None:
        self._service, self._caller, self._crew, self._url = service, caller, crew, url

    async def on_message_send(self, params: types.SendMessageRequest, context: ServerCallContext) -> types.Task:
        """Start a task or answer its question, and by default wait until its run stops."""
        with _as_a2a_errors():
            handle = await self._receive(params)
            if not params.configuration.return_immediately:
                await handle.result()
            return apply_history_length((await self._view(handle)).task(), params.configuration)

    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        """The same, with the task first and then its updates. The run goes on if the caller leaves."""
        with _as_a2a_errors():
            handle = await self._receive(params)
            view = await self._view(handle)
            yield apply_history_length(view.task(), params.configuration)
            async with aclosing(updates(handle, view, through_waits=False)) as events:
                async for event in events:
                    yield event

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        """Follow a task until it ends, or has a question for the caller."""
        with _as_a2a_errors():
            handle = self._service.handle(await self._find(params.id, params.tenant))
            view = await self._view(handle)
            if view.state in TERMINAL_TASK_STATES:
                raise errors.UnsupportedOperationError("this task has ended; read it with GetTask")
            yield view.task()
            async with aclosing(updates(handle, view, through_waits=True)) as events:
                async for event in events:
                    yield event

    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> types.Task:
        """A task as it is now."""
        with _as_a2a_errors():
            validate_history_length(params)
            view = await self._view(self._service.handle(await self._find(params.id, params.tenant)))
            return apply_history_length(view.task(), params)

    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> types.Task:
        """Stop a task. Asking twice is no error."""
        with _as_a2a_errors():
            handle = self._service.handle(await self._find(params.id, params.tenant))
            if (await self._view(handle)).state not in TERMINAL_TASK_STATES:
                await self._service.cancel(handle)
            view = await self._view(handle)
            if view.state in TERMINAL_TASK_STATES - {TaskState.TASK_STATE_CANCELED}:
                raise errors.TaskNotCancelableError("this task has already ended")
            return view.task()

    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        """The task that began last comes first. A page's token is the key of the run before it."""
        with _as_a2a_errors():
            size = params.page_size if params.HasField("page_size") else DEFAULT_LIST_TASKS_PAGE_SIZE
            validate_page_size(size)
            validate_history_length(params)
            if (token := params.page_token) and not (token.isdecimal() and len(token) < 20):
                raise errors.InvalidParamsError("pageToken: send the nextPageToken of the page before")
            found = await self._matching(params)
            rest = [run for run in found if not token or run.key < int(token)]
            page = types.ListTasksResponse(page_size=size, total_size=len(found))
            for run in rest[:size]:
                if view := await self._view_if_readable(run):
                    task = apply_history_length(view.task(), params)
                    if not params.include_artifacts:
                        task.ClearField("artifacts")
                    page.tasks.append(task)
            if len(rest) > size:
                page.next_page_token = str(rest[size - 1].key)
            return page

    async def on_get_extended_agent_card(
        self, params: types.GetExtendedAgentCardRequest, context: ServerCallContext
    ) -> types.AgentCard:
        """The card for a caller with a token."""
        return full_card(self._crew, self._url)

    async def _refuse_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError(NO_PUSH)

    on_create_task_push_notification_config = on_get_task_push_notification_config = _refuse_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _refuse_push

    async def _receive(self, params: types.SendMessageRequest) -> Handle:
        validate_proto_required_fields(params)
        validate_history_length(params.configuration)
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError(NO_PUSH)
        if params.message.task_id:
            return await self._answer(await self._find(params.message.task_id, params.tenant), params.message)
        start = start_in(params.message, self._crew.name, self._scope(params.tenant))
        files = await call_off_loop(attachments_in, start.attachments) if start.attachments else []
        try:
            return await self._service.start(
                self._caller,
                self._crew,
                start.task,
                inputs=start.inputs,
                scope=start.scope,
                id=start.id,
                thread=start.thread,
                attachments=files,
            )
        except RunError as error:
            raise errors.InvalidParamsError(f"messageId: it names the run, and {error}") from None

    async def _answer(self, run: StoredRun, message: types.Message) -> Handle:
        """The one place where a calling agent decides anything, and it can only ever answer a question."""
        handle = self._service.handle(run)
        view = await self._view(handle)
        if message.context_id not in ("", view.context_id):
            raise errors.InvalidParamsError("contextId: this task is in another context; leave it out")
        if view.was_answered_by(message):
            return handle
        if not (question := view.question):
            raise errors.UnsupportedOperationError(_why_it_takes_no_message(view))
        labels = await labels_of_sender(handle.manager, from_outside=True)
        answer = OutsideAnswer(answer=answer_in(message), labels=labels, message_id=message.message_id)
        handle = await self._service.served_handle(self._caller, run)
        try:
            await handle.manager.settle(question.id, answer, wait=False)
        except RunError as error:  # another answer came first, or the run cannot go on here
            if not (await self._view(handle)).was_answered_by(message):
                raise errors.UnsupportedOperationError("this question no longer waits for an answer") from None
            logging.getLogger("moot").warning("run %s: %s", run.id, error)
        return handle

    async def _matching(self, params: types.ListTasksRequest) -> list[StoredRun]:
        if params.HasField("status_timestamp_after"):
            raise errors.UnsupportedOperationError("tasks cannot be listed by time; leave out statusTimestampAfter")
        runs = await self._runs(params.tenant, thread=params.context_id or None)
        if not params.status:
            return runs
        return [run for run in runs if await self._state_of(run) == params.status]

    async def _state_of(self, run: StoredRun) -> TaskState | None:
        """Only a run that waits has to be read."""
        if run.status != "waiting":
            return STATES[run.status]
        view = await self._view_if_readable(run)
        return view.state if view else None

    async def _find(self, id: str, tenant: str) -> StoredRun:
        if not (found := await self._runs(tenant, id=id)):
            raise errors.TaskNotFoundError(f"there is no task '{id[:200]}'")
        return found[0]

    async def _runs(self, tenant: str, id: str | None = None, thread: str | None = None) -> list[StoredRun]:
        scope = self._scope(tenant)
        return await self._service.store.runs(id=id, thread=thread, scope=scope, crew=self._crew.name, eval="")

    def _scope(self, tenant: str) -> str:
        return self._service.scope_for(self._caller, tenant or None) or ""

    async def _view(self, handle: Handle) -> TaskView:
        return await TaskView.read(self._caller, handle)

    async def _view_if_readable(self, run: StoredRun) -> TaskView | None:
        """None for a run that is damaged, or has just been removed."""
        with passing_over_damage(run), suppress(RunError):
            return await self._view(self._service.handle(run))
        return None


def _why_it_takes_no_message(view: TaskView) -> str:
    if view.state == TaskState.TASK_STATE_AUTH_REQUIRED:
        return FOR_A_PERSON
    stands = "has ended" if view.state in TERMINAL_TASK_STATES else "has asked no question"
    return f"this task {stands}; to go on with the conversation, send its contextId and no taskId"


@contextmanager
def _as_a2a_errors() -> Iterator[None]:
    """The SDK would send the words of any other error, which may name a path. HTTP's own, such as 429, stay."""
    try:
        yield
    except (errors.A2AError, HTTPException):
        raise
    except MootError as error:
        kind = errors.InvalidParamsError if isinstance(error, CrewError | RunError) else errors.InternalError
        raise kind(error_message(error)) from None
    except Exception:
        logging.getLogger("moot").exception("an A2A request failed")
        raise errors.InternalError("the request failed; the server's log says why") from None
