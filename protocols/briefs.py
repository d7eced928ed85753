"""What a pipeline's step is asked, and what it sees beside that."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from moot import Message, Run
from moot.spec import fill, names_in, placeholders

from .steps import Step

Sees = dict[str, Message[Any]]

DO_THE_TASK = "Do the task above."
ANSWER_THE_USER = "Answer the user's message above."
DO_YOUR_PART = "Do your part of the task above."
DO_YOUR_STEP = "Do your part of the task above, which is the step '{name}'."  # so it knows its own earlier output
ONE_ITEM = "Work on this item alone:"


class Brief(NamedTuple):
    """What a step's agent is given. `about` is as for `Run.ask`."""

    task: str
    about: str
    sees: Sees


def brief_for(
    run: Run,
    step: Step,
    sees: Sees,
    values: Mapping[str, Any],
    marked: Callable[[str | None], str],
    *,
    has_item: bool,
    in_loop: bool,
) -> Brief:
    """Add the run's task and the step's item to a step's own. `marked` fills in a template for a prompt."""
    task, about = marked(step.task), fill(step.task or "", values)
    is_alone = len(run.agents) == 1
    is_conversation = is_alone and not task and bool(run.task.body.thread or run.task.body.history)
    if "task" not in step.hide and "task" not in placeholders(step.task or "") and run.task.text.strip():
        if task or step.agent:
            sees = {"The user" if is_conversation else "Task": run.task, **sees}
        else:
            task = run.task.text
            about = task if run.task.body.about is None else run.task.body.about
    if not task and is_alone and not has_item:
        task = ANSWER_THE_USER if is_conversation else DO_THE_TASK
    task = task or (DO_YOUR_STEP.format(name=step.name) if in_loop else DO_YOUR_PART)
    if has_item and "item" not in names_in(step.task):
        task = f"{task}\n\n{ONE_ITEM}\n{marked('{item}')}"
        about = f"{about}\n{fill('{item}', values)}"
    return Brief(task, about, sees)
