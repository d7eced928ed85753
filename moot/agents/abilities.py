"""The tools that work on an agent's own task and memory. They pass through the guard like any other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from moot.agents.agent import AgentContext, Assignment
from moot.agents.member import Member
from moot.agents.memory import NOTED, listed, notes_of
from moot.core.errors import ModelError, StepError, unknown
from moot.core.messages import Task, as_text, page_of
from moot.core.origins import Origin
from moot.core.paths import StepPath
from moot.guard.tool import NO_TIME_LIMIT, Context, ToolError, tool
from moot.journal.intents import TaskIntent, TurnIntent
from moot.journal.journal import Outcome, Step
from moot.store.memories import Item

LONGEST_NOTES = 4000
Short = Annotated[str, Field(min_length=1, max_length=LONGEST_NOTES)]
Limit = Annotated[int, Field(ge=1, le=20)]


@tool(effect="read", cache=False, retries=0)
async def read_more(result: str, offset: Annotated[int, Field(ge=0)], context: Context) -> str:
    """Read on in a result that was cut, as its note says."""
    work = assignment_of(context)
    found = work.job.journal.by_id.get(result)
    if not found or found.kind != "tool_result" or StepPath(found.step).turn != work.job.path:
        raise ToolError("No result of yours has that id. Copy it from the note where a result was cut.", "not_found")
    context.labels.update(found.labels)
    return "".join(page_of(found, offset, work.agent.max_result_chars))


@tool(effect="read", cache=False, retries=0)
async def notes(text: Short, context: Context, replace: bool = False) -> str:
    """Write in your scratchpad. Older turns of a long task are dropped, but your notes stay, so put facts here.

    Args:
        replace: Rewrite the whole scratchpad instead of adding to it.
    """
    if not replace and len(notes_of(assignment_of(context).job)) + len(text) > LONGEST_NOTES:
        raise ToolError(f"Notes hold {LONGEST_NOTES:,} characters. Write them all shorter, with replace.", "too_large")
    return NOTED


@tool(effect="read", cache=False, retries=0, timeout=NO_TIME_LIMIT)
async def delegate(task: Annotated[str, Field(min_length=1)], context: Context) -> str:
    """Hand a self-contained job to a fresh copy of yourself, with your tools, and get back only its conclusion.

    Args:
        task: All that it needs to know, and what to hand back. It sees nothing of this conversation.
    """
    return await hand_over(assignment_of(context).agent.as_subagent(), task, context)


@tool(effect="read", cache=False, retries=0, timeout=NO_TIME_LIMIT)
async def ask_coworker(coworker: str, task: Annotated[str, Field(min_length=1)], context: Context) -> str:
    """Hand a job or a question to one of your coworkers, and get back its answer.

    Args:
        coworker: Its name.
        task: All that it needs to know, and what to hand back. It sees nothing of this conversation.
    """
    if coworker not in (coworkers := assignment_of(context).agent.coworkers):
        raise ToolError(unknown("coworker", coworker, coworkers), "bad_arguments")
    return await hand_over(coworkers[coworker](), task, context, to=coworker)


async def hand_over(member: Member, task: str, context: Context, to: str | None = None) -> str:
    """Have a member do a task within a tool call. With no name `to` go by, it works as the caller."""
    job = assignment_of(context).job
    path, name = StepPath(context.step).subagent(), job.team.prefix + to if to else job.agent
    written = Outcome(Task(text=task), Origin.derived(job.agent, context.labels))
    given = job.journal.record(path, TaskIntent(job.task.id, name, written.body), lambda: written)

    async def answer(step: Step) -> Outcome:
        child = replace(job, agent=name, task=given, shape=None, labels=set(given.labels), streams=None)
        try:
            conclusion = as_text(await member.answer(child))
        except ModelError:
            raise
        except StepError as error:
            raise ToolError(str(error)) from None
        finally:
            context.labels.update(child.labels)
        return Outcome(conclusion, Origin.derived(name, child.labels))

    reply = await job.journal.once(path, TurnIntent(given.id, job.agent), answer)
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
    memory = assignment_of(context).memory
    if shared and shared not in memory.shared:
        raise ToolError(unknown("shared memory", shared, memory.shared), "bad_arguments")
    namespace = memory.shared[shared] if shared else memory.own
    item = await memory.keep(namespace, context.step, "fact", text, context.labels, importance / 10)
    return f"Remembered as {item.id}."


@tool(effect="read", cache=False, retries=0)
async def recall(query: Short, context: Context, limit: Limit = 5) -> str:
    """Search your own and your shared memories."""
    return _found(await assignment_of(context).memory.recall([query], limit), context)


@tool(effect="write", idempotent=True)
async def forget(id: str, context: Context) -> str:
    """Remove a memory that is wrong or out of date, by the id that it was shown with."""
    memory = assignment_of(context).memory
    removed = [await memory.searcher.memories.remove(namespace, [id.strip()]) for namespace in memory.namespaces]
    return "Forgotten." if any(removed) else "You have no memory with that id."


@tool(effect="read", cache=False, retries=0)
async def search_knowledge(query: Short, context: Context, limit: Limit = 5) -> str:
    """Search your sources. Each passage comes with the source to cite."""
    return _found(await assignment_of(context).memory.look_up([query], limit), context)


def _found(items: Sequence[Item], context: Context) -> str:
    context.labels.update(Origin.memory(item.labels for item in items).labels)
    return listed(items) or "Nothing was found. Try other words."


def assignment_of(context: Context) -> Assignment:
    """The work of the agent that made a tool call."""
    assert isinstance(context, AgentContext), "this tool works only when an agent calls it"
    return context.assignment
