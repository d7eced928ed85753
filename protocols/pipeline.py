"""A graph of steps. Each runs as soon as those that it waits for have ended."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import cached_property, partial
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any

from pydantic import BaseModel, Field

from moot import Message, Protocol, Run, StepError, Turn, gather
from moot.spec import (
    Fault,
    Names,
    OneOrMany,
    Text,
    context_parameter,
    expressions,
    fill,
    fill_value,
    placeholders,
    plain,
    unknown,
)

from .steps import Step

Sees = dict[str, Message[Any]]

DO_YOUR_PART = "Do your part of the task above."
REVIEW = (
    "Review the draft against what was asked. Approve it if it can be used as it stands. If not, say exactly what "
    "must change."
)
REVISE = "Revise your draft to meet the review. Reply with the whole of the new version, and nothing about the changes."
STOP = "#stop"


class Critique(BaseModel):
    feedback: str = Field(description="What must change, most important first. If nothing must, why it will do.")
    approved: bool


class Pipeline(Protocol):
    steps: tuple[Step, ...] = Field(min_length=1, max_length=1000)
    result: Annotated[tuple[Text, ...], OneOrMany] = ()

    async def play(self, run: Run, task: str) -> Any:
        flow = Flow(self, run)
        await flow.run_steps()
        if stop := run.recorded(STOP):
            return stop.body["output"]
        ran = [name for name in self.result or list(self.shown)[::-1] if name in flow.outputs]
        if not ran:
            run.warn("there is no result, since every step that could give one was skipped")
        return flow.outputs[ran[0]] if ran else None

    @cached_property
    def shown(self) -> dict[str, tuple[str, ...]]:
        """The steps that each step sees."""
        names = tuple(step.name for step in self.steps)
        return {step.name: names[:n] if step.needs is None else step.needs for n, step in enumerate(self.steps)}

    @cached_property
    def waits(self) -> dict[str, list[str]]:
        """The steps that each step waits for: those it sees, comes after or mentions."""
        waits: dict[str, list[str]] = {}
        ends: list[str] = []  # waiting for these is waiting for all so far
        for step in self.steps:
            named = dict.fromkeys([*(ends if step.needs is None else step.needs), *step.after, *sorted(step.reads)])
            waits[step.name] = [name for name in named if name in self.shown]
            ends = [step.name] if step.needs is None else [*ends, step.name]
        return waits

    @cached_property
    def last_words(self) -> set[str]:
        """The steps whose reply is the output and nothing else, so that the run's caller may choose its type."""
        read, ends = {name for step in self.steps for name in step.reads}, self.result or [self.steps[-1].name]
        plain_steps = (step for step in self.steps if step.agent and step.for_each is None and not step.stop_when)
        return {step.name for step in plain_steps if step.name in ends and step.name not in read}

    def outline(self) -> Iterator[Turn]:
        return (turn for step in self.steps for turn in step.turns(self.shown[step.name]))

    def faults(self, names: Names) -> Iterator[Fault]:
        reviewed = {step.name: bool(step.review) for step in self.steps}
        known = {**{step.name: step.output_fields() for step in self.steps}, **names}
        seen: Counter[str] = Counter()
        for index, step in enumerate(self.steps):
            seen[step.name] += 1
            at = ("steps", index)
            if step.name in (*names, "item", "index"):
                yield Fault((*at, "name"), f"this clashes with the input or built-in name '{step.name}'; rename it")
            elif seen[step.name] > 1:
                yield Fault((*at, "name"), f"duplicate step name '{step.name}'; rename one")
            elif "." in step.name or placeholders(f"{{{step.name}}}") != [step.name]:
                yield Fault((*at, "name"), "a name starts with a letter, and holds letters, digits, _ and -")
            yield from (
                fault._replace(location=(*at, *fault.location)) for fault in step.faults(names, known, reviewed)
            )
        for index, name in enumerate(self.result):
            if name not in reviewed:
                yield Fault(("result", index), unknown("step", name, reviewed))
        try:
            TopologicalSorter(self.waits if len(seen) == len(self.steps) else {}).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            problem = f"a cycle: {' waits for '.join(cycle)} (a step with no `needs` waits for all before it)"
            yield Fault(("steps", min(map(list(reviewed).index, cycle)), "needs"), problem)

    def output_fields(self) -> dict[str, Any] | None:
        last = self.result or [self.steps[-1].name]
        ends = [step for step in self.steps if step.stop_when or step.name in last]
        schemas = [step.output_fields() for step in ends]
        certain = (self.result or not self.steps[-1].when) and all(schema == schemas[0] for schema in schemas)
        return schemas[0] if schemas and certain else None

    def needs_task(self) -> bool:
        def needs(step: Step) -> bool:
            if step.task or step.call or step.for_each or self.shown[step.name] or "task" in step.hide:
                return "task" in placeholders(step.task or "")
            nested = step.protocol or (step.crew and step.crew.protocol)
            return not nested or nested.needs_task()

        return any(map(needs, self.steps))


class Flow:
    """One run's way through a pipeline. A skipped step has no entry in `outputs`."""

    def __init__(self, pipeline: Pipeline, run: Run) -> None:
        self.pipeline, self.run = pipeline, run
        self.outputs: dict[str, Any] = {}
        self.messages: Sees = {}
        self.approved: dict[str, bool] = {}
        self.missing = dict.fromkeys(pipeline.shown)
        run.partial(self.outputs, self.missing)

    async def run_steps(self) -> None:
        async def in_turn(step: Step) -> None:
            for name in self.pipeline.waits[step.name]:
                await tasks[name]
            if not (stop := self.run.recorded(STOP)) or step.name in stop.body["ran"]:
                await self.run_step(step)

        tasks = {step.name: asyncio.ensure_future(in_turn(step)) for step in self.pipeline.steps}
        await gather(tasks.values())

    async def run_step(self, step: Step) -> None:
        run, name = self.run, step.name
        values = {
            **run.values,
            **{other: self.outputs.get(other) for other in step.reads if other in self.pipeline.shown},
        }
        if not step.when or expressions.evaluate(step.when, values, self.approved):
            produce = self.produce if step.for_each is None else self.fan_out
            if message := await self.unless_skipped(
                step, name, partial(produce, step, name, values), step.for_each is None
            ):
                if step.save_to:
                    await run.save(message, fill(step.save_to, values))
                self.messages[name] = message
                self.outputs[name] = values[name] = plain(message.body)
                if (
                    step.stop_when
                    and not run.recorded(STOP)
                    and expressions.evaluate(step.stop_when, values, self.approved)
                ):
                    run.record(STOP, {"step": name, "output": self.outputs[name], "ran": list(self.outputs)})
        del self.missing[name]

    async def fan_out(self, step: Step, key: str, values: Mapping[str, Any]) -> Message[Any]:
        items = (
            expressions.evaluate(step.for_each, values, self.approved)
            if isinstance(step.for_each, str)
            else step.for_each
        )
        if not isinstance(items, list | None):
            raise StepError(f"step '{key}': for_each needs a list, and '{step.for_each}' is {type(items).__name__}")
        if len(items := items or []) > step.max_items:
            raise StepError(f"step '{key}': {len(items)} items are over max_items, {step.max_items}; raise it")
        results = await gather(
            self.unless_skipped(
                step, f"{key}/{n}", partial(self.produce, step, f"{key}/{n}", {**values, "item": item, "index": n})
            )
            for n, item in enumerate(items, 1)
        )
        return self.run.record(key, [plain(result.body) for result in results if result])

    async def unless_skipped(
        self, step: Step, key: str, work: Callable[[], Awaitable[Message[Any]]], may_skip: bool = True
    ) -> Message[Any] | None:
        """A skip is journalled, so that a resume does not fill a gap that later steps have built on."""
        if step.on_error == "fail" or not may_skip:
            return await work()
        try:
            return None if self.run.recorded(f"{key}/#skipped") else await work()
        except StepError as error:
            self.run.record(f"{key}/#skipped", str(error))
            self.run.warn(f"'{key}' was skipped: {error}")
            return None

    async def produce(self, step: Step, key: str, values: Mapping[str, Any]) -> Message[Any]:
        if step.call:
            return await self.call(step, key, values)
        task, sees = self.brief(step, values)
        draft = await self.assign(step, key, values, task, sees)
        return await self.review(step, key, values, task, sees, draft) if step.review else draft

    def brief(self, step: Step, values: Mapping[str, Any]) -> tuple[str, Sees]:
        """A step's task, and what it sees beside it. Nothing that the task quotes whole is shown twice."""
        run, quoted = self.run, placeholders(step.task or "")
        task = self.fill(step, step.task, values)
        sees = {name: self.messages[name] for name in self.pipeline.shown[step.name] if name in self.messages}
        sees = {name: message for name, message in sees.items() if name not in quoted}
        if "task" not in step.hide and "task" not in quoted and run.task.text.strip():
            if task or step.agent:
                sees = {"Task": run.task, **sees}
            else:
                task = run.task.text
        if step.for_each is not None and not any(path.partition(".")[0] == "item" for path in quoted):
            task = f"{task or DO_YOUR_PART}\n\nWork on this item alone:\n{self.fill(step, '{item}', values)}"
        return task or DO_YOUR_PART, sees

    def fill(self, step: Step, template: str | None, values: Mapping[str, Any]) -> str:
        return self.run.fill(template or "", values, sources={"item": step.item_sources})

    async def assign(self, step: Step, key: str, values: Mapping[str, Any], task: str, sees: Sees) -> Message[Any]:
        how: dict[str, Any] = {
            "sees": sees,
            "reply": step.reply or (self.run.reply if step.name in self.pipeline.last_words else None),
            "key": key,
            "attachments": "attachments" not in step.hide,
            "thread": "task" not in step.hide,
        }
        if step.agent:
            return await self.run.ask(step.agent, task, **how)
        nested = step.protocol or step.crew
        assert nested
        inputs = {name: fill_value(value, values) for name, value in step.inputs.items()}
        return await self.run.play(nested, task, name=step.name, inputs=inputs, **how)

    async def review(
        self, step: Step, key: str, values: Mapping[str, Any], task: str, sees: Sees, draft: Message[Any]
    ) -> Message[Any]:
        review = step.review
        assert review
        ask = f"What was asked:\n{task}\n\n{REVIEW}\n{self.fill(step, review.task, values)}".strip()
        for number in range(1, review.rounds + 2):
            critique = await self.run.ask(
                review.by,
                ask,
                sees=sees | {"The draft": draft},
                reply=Critique,
                key=f"{key}/review-{number}",
                attachments="attachments" not in step.hide,
                thread="task" not in step.hide,
            )
            if critique.body.approved or number > review.rounds:
                break
            again = sees | {"Your draft": draft, "The review": critique}
            draft = await self.assign(step, f"{key}/revision-{number}", values, f"{task}\n\n{REVISE}", again)
        if not critique.body.approved:
            self.run.warn(f"'{key}' was never approved by {review.by}, who last said: {critique.body.feedback}")
        self.approved[step.name] = self.approved.get(step.name, True) and critique.body.approved
        return draft

    async def call(self, step: Step, key: str, values: Mapping[str, Any]) -> Message[Any]:
        assert step.call
        arguments = {name: plain(values[name]) for name in step.parameters if name in values}  # copies, free to change
        if context := context_parameter(step.call):
            arguments[context] = self.run.context(key)
        await self.run.step(key, partial(step.call, **arguments), returns=step.reply)
        message = self.run.recorded(key)
        assert message
        return message
