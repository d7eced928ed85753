"""A run's progress as a stream of A2A events."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing

from a2a import types
from a2a.helpers import new_text_part
from a2a.types import TaskState

from moot.core.result import LIVE
from moot.runtime.handle import Handle
from moot.runtime.text import Withdrawn
from moot.runtime.watcher import LONGEST_PAUSE
from moot.server.a2a.tasks import TaskView, answer_artifact

Update = types.TaskStatusUpdateEvent | types.TaskArtifactUpdateEvent
DUE_TO_GO_ON = (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_AUTH_REQUIRED)  # with no word from the caller


async def updates(handle: Handle, view: TaskView, *, through_waits: bool) -> AsyncGenerator[Update, None]:
    """What follows this view of the task, until its run stops.

    With `through_waits`, it also waits for a person's decision, and for an interrupted run to be taken up again.
    """
    shown = ""
    while view.result.status in LIVE or (through_waits and view.state in DUE_TO_GO_ON):
        if view.result.status == "running":
            async with aclosing(handle.stream_text()) as pieces:
                async for piece in pieces:
                    if isinstance(piece, Withdrawn):  # a piece that is not appended replaces the artifact
                        shown = ""
                        yield _piece(view, new_text_part(""), append=False)
                    else:
                        yield _piece(view, new_text_part(piece), append=bool(shown))
                        shown += piece
        else:
            await _until_it_changes(handle, view)
        before, view = view, await TaskView.read(view.caller, handle)
        if view.result.status == "done":
            yield _last_piece(view, shown)
        if view.state != before.state or view.result.status not in LIVE:
            yield types.TaskStatusUpdateEvent(task_id=handle.id, context_id=view.context_id, status=view.status())


async def _until_it_changes(handle: Handle, view: TaskView) -> None:
    """For a run that nobody works on. Whoever takes it up, or ends it, adds a message."""
    if view.result.status == "queued":
        if view.last_status.body.status == "queued":  # or else it has begun, between the two readings of the view
            # Asking for deltas has a worker stream the run's first reply.
            async with aclosing(handle.stream(view.last_status.seq, deltas=True)) as messages:
                await anext(messages, None)  # which comes at once, if it begins in this process
        return
    store, seen = handle.manager.store, view.result.messages[-1].seq
    while (stored := await handle.manager.stored()).status == view.result.status:
        if await store.messages(stored, seen, brief=True):
            return
        await store.changed(stored, seen, LONGEST_PAUSE)


def _last_piece(view: TaskView, shown: str) -> types.TaskArtifactUpdateEvent:
    if shown and shown == view.words:
        return _piece(view, *(view.data or [new_text_part("")]), append=True, last=True)
    return _piece(view, new_text_part(view.words), *view.data, append=False, last=True)


def _piece(view: TaskView, *parts: types.Part, append: bool, last: bool = False) -> types.TaskArtifactUpdateEvent:
    return types.TaskArtifactUpdateEvent(
        task_id=view.result.run,
        context_id=view.context_id,
        artifact=answer_artifact(*parts),
        append=append,
        last_chunk=last,
    )
