"""Distils an agent's latest episodes into lasting insights."""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile
from typing import Annotated

from pydantic import Field

from moot.agents.loop import Loop
from moot.agents.toolwork import ToolWork
from moot.errors import StepError
from moot.journal.memories import Item
from moot.messages import Quote, Record
from moot.shapes import shape_of

REFLECT = (
    "Those are your latest tasks. Write the few lessons or facts from them that will still help in later ones: what "
    "the person prefers, what worked, what to avoid. Each must make sense by itself."
)
IMPORTANCE = 0.9
LOOK_BACK = 200


class Insights(Record):
    insights: list[Annotated[str, Field(min_length=1, max_length=1000)]] = Field(min_length=1, max_length=3)


async def reflect(work: ToolWork) -> None:
    memory, every = work.memory, work.agent.memory.reflect

    async def unreflected() -> list[Item]:
        latest = await memory.library.memories.newest(memory.own, max(LOOK_BACK, 4 * every))
        episodes = [item for item in takewhile(lambda item: item.kind != "insight", latest) if item.kind == "episode"]
        return episodes[: 2 * every][::-1] if len(episodes) >= every else []

    episodes = await memory.journalled("episodes", unreflected)
    if not episodes.body.text:
        return
    job = replace(work.job, labels={*work.job.labels, *episodes.labels})  # its own, so that the answer's are unchanged
    loop = Loop(ToolWork(work.agent, job, {}), "reflect-", brief=[Quote(id=episodes.id, heading="Your latest tasks")])
    try:
        found = await loop.reply(REFLECT, shape=shape_of(Insights))
    except StepError as error:  # the answer stands, and the next task will try again
        job.stretch.bus.warn(f"{job.agent} could not reflect: {error}")
        return
    await job.stretch.bus.commit()
    for number, text in enumerate(found.insights):
        await memory.keep(memory.own, ("insight", number), "insight", text, job.labels, IMPORTANCE)
