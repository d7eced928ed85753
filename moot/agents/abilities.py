"""The tools that work on an agent's own task and memory. They pass through the guard like any other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from moot.agents.member import Job, Member
from moot.agents.remembering import listed
from moot.errors import ModelError, StepError, unknown
from moot.guard.tool import Context, ToolError, tool
from moot.journal.memories import Item
from moot.messages import Task, as_text, page_of

if TYPE_CHECKING:
    from moot.agents.toolwork import ToolWork

LONGEST_NOTES = 4000
Short = Annotated[str, Field(min_length=1, max_length=LONGEST_NOTES)]
Limit = Annotated[int, Field(ge=1, le=20)]


@tool(effect="read", cache=False, retries=0)
async def read_more(result: str, offset: Annotated[int, Field(ge=0)], context: Context) -> str:
    """Read on in a result that was cut, as its note says."""
    work = _work(context)
    found = work.job.stretch.bus.by_id.get(result)
    if not found or found.kind != "tool_result" or found.step.rpartition("#")[0] != work.job.task.step:
        raise ToolError("No result of yours has that id. Copy it from the note where a result was cut.", "not_found")
    context.labels.update(found.labels)
    return "".join(page_of(found, offset, work.agent.max_result_chars))


@tool(effect="read", cache=False, retries=0)
async def notes(text: Short, context: Context, replace: bool = False) -> str:
    """Write in your scratchpad. Older turns of a long task are dropped, but your notes stay, so put facts here.

    Args:
        replace: Rewrite the whole scratchpad instead of adding to it.
    """
    if not replace and len(notes_of(_work(context).job)) + len(text) > LONGEST_NOTES:
        raise ToolError(f"Notes hold {LONGEST_NOTES:,} characters. Write them all shorter, with replace.", "too_large")
    return "Noted."


def notes_of(job: Job) -> str:
    """The scratchpad is a reading of the journal: the task's successful calls of `notes`."""

    def calls() -> Iterator[dict[str, object]]:
        bus = job.stretch.bus
        for message in bus.messages[job.task.seq :]:
            ours = message.kind == "tool_result" and message.step.rpartition("#")[0] == job.task.step
            if ours and (message.body.name, message.body.text) == ("notes", "Noted.") and message.caused_by:
                yield notes.validate(bus.by_id[message.caused_by].body.arguments)

    lines: list[object] = []
    for call in calls():
        lines = [call["text"]] if call["replace"] else [*lines, call["text"]]
    return "\n".join(map(str, lines))


@tool(effect="read", cache=False, retries=0, timeout=10**9)
async def delegate(task: Annotated[str, Field(min_length=1)], context: Context) -> str:
    """Hand a self-contained job to a fresh copy of yourself, with your tools, and get back only its conclusion.

    Args:
        task: All that it needs to know, and what to hand back. It sees nothing of this conversation.
    """
    return await hand_over(_work(context).agent.as_subagent(), task, context)


@tool(effect="read", cache=False, retries=0, timeout=10**9)
async def ask_coworker(coworker: str, task: Annotated[str, Field(min_length=1)], context: Context) -> str:
    """Hand a job or a question to one of your coworkers, and get back its answer.

    Args:
        coworker: Its name.
        task: All that it needs to know, and what to hand back. It sees nothing of this conversation.
    """
    if coworker not in (coworkers := _work(context).agent.coworkers):
        raise ToolError(unknown("coworker", coworker, coworkers), "bad_arguments")
    return await hand_over(coworkers[coworker](), task, context, to=coworker)


async def hand_over(member: Member, task: str, context: Context, to: str | None = None) -> str:
    """Have a member do a task within a tool call. With no name `to` go by, it works as the caller."""
    job = _work(context).job
    bus, step = job.stretch.bus, f"{context.step}/subagent"
    name = job.run._stage.prefix + to if to else job.agent
    given = bus.find("task", step) or bus.post(
        "task", step, Task(text=task), sender=job.agent, to=name, labels=context.labels, caused_by=job.task.id
    )
    if not (reply := bus.find("reply", step)):
        child = replace(job, agent=name, task=given, shape=None, labels=set(given.labels))
        try:
            conclusion = as_text(await member.answer(child))
        except ModelError:
            raise
        except StepError as error:
            raise ToolError(str(error)) from None
        finally:
            context.labels.update(child.labels)
        reply = bus.post("reply", step, conclusion, sender=name, to=job.agent, labels=child.labels, caused_by=given.id)
    context.labels.update(reply.labels)
    return reply.text


@tool(effect="write", idempotent=True)
async def remember(
    text: Short, context: Context, importance: Annotated[int, Field(ge=1, le=10)] = 7, shared: str | None = None
) -> str:
    """Keep a fact for later tasks and runs. Write it so that it makes sense by itself.

    Args:
        shared: The name of a shared memory to put it in. Leave it out for your own.
    """
    memory = _work(context).memory
    if shared and shared not in memory.shared:
        raise ToolError(unknown("shared memory", shared, memory.shared), "bad_arguments")
    shelf = memory.shared[shared] if shared else memory.own
    item = await memory.keep(shelf, context.step, "fact", text, context.labels, importance / 10)
    return f"Remembered as {item.id}."


@tool(effect="read", cache=False, retries=0)
async def recall(query: Short, context: Context, limit: Limit = 5) -> str:
    """Search your own and your shared memories."""
    return _found(await _work(context).memory.recall([query], limit), context)


@tool(effect="write", idempotent=True)
async def forget(id: str, context: Context) -> str:
    """Remove a memory that is wrong or out of date, by the id that it was shown with."""
    memory = _work(context).memory
    removed = [await memory.library.memories.remove(shelf, [id.strip()]) for shelf in memory.shelves]
    return "Forgotten." if any(removed) else "You have no memory with that id."


@tool(effect="read", cache=False, retries=0)
async def search_knowledge(query: Short, context: Context, limit: Limit = 5) -> str:
    """Search your sources. Each passage comes with the source to cite."""
    return _found(await _work(context).memory.look_up([query], limit), context)


def _found(items: Sequence[Item], context: Context) -> str:
    context.labels.update(label for item in items for label in item.labels)
    return listed(items) or "Nothing was found. Try other words."


def _work(context: Context) -> ToolWork:
    work: ToolWork = context._work
    return work
