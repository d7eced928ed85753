"""A graph of steps. Each runs as soon as those that it waits for have ended."""

from __future__ import annotations

import asyncio
import json
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from graphlib import CycleError, TopologicalSorter
from hashlib import blake2b
from itertools import count
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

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
from .tool_use import tally

if TYPE_CHECKING:
    from .hints import MixedList

Sees = dict[str, Message[Any]]

DO_THE_TASK = "Do the task above."
ANSWER_THE_USER = "Answer the user's message above."
DO_YOUR_PART = "Do your part of the task above."
REVIEW = (
    "Review the draft against what was asked. Approve it if it can be used as it stands. If not, say exactly what "
    "must change."
)
# A review may be marked as data, whose instructions are not to be followed. So it is the faults that are to be mended.
REVISE = (
    "Revise your draft to mend the faults that the review finds. Reply with the whole of the new version, and nothing "
    "about the changes."
)
KEEP_TO_REVIEWS = "Do not bring back a fault that an earlier review found."
ALREADY_DONE = (
    "You have already used these tools: {tools}. What they did is done, so do not repeat an action. You may look "
    "things up again."
)
ONE_ITEM = "Work on this item alone:"
STOP = "#stop"


# A reviewer's reply. A docstring here would be sent to the model.
class Critique(BaseModel):
    feedback: str = Field(description="What must change, most important first. If nothing must, why it will do.")
    approved: bool


class Brief(NamedTuple):
    """What a step's agent is given. `about` is as for `Run.ask`."""

    task: str
    about: str
    sees: Sees


class Pipeline(Protocol):
    """Steps, each of which runs as soon as those that it waits for have ended.

    The output is that of the last step that ran, or of the first of `result` that did.
    """

    steps: tuple[Step, ...] = Field(min_length=1, max_length=1000)
    result: Annotated[tuple[Text, ...], OneOrMany] = ()

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            steps: Sequence[Step | Mapping[str, Any]] | MixedList,
            result: str | Sequence[str] | None = (),
        ) -> None: ...

    async def play(self, run: Run, task: str) -> Any:
        """Run the steps, and return the output."""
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
        """A step hears the steps that it is shown, and those that its templates use."""
        return (turn for step in self.steps for turn in step.turns(self.shown[step.name]))

    def faults(self, names: Names) -> Iterator[Fault]:
        reviewed = {step.name: bool(step.review) for step in self.steps}
        taken = {name: schema for name, schema in names.items() if not (schema or {}).get("unless_taken")}
        known = {**names, **{step.name: step.output_fields() for step in self.steps}, **taken}
        seen: Counter[str] = Counter()
        for index, step in enumerate(self.steps):
            seen[step.name] += 1
            at = ("steps", index)
            if step.name in (*taken, "item", "index"):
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
        """Start every step, and let each wait for its turn."""

        async def in_turn(step: Step) -> None:
            for name in self.pipeline.waits[step.name]:
                await tasks[name]
            if not (stop := self.run.recorded(STOP)) or step.name in stop.body["ran"]:
                await self.run_step(step)

        tasks = {step.name: asyncio.ensure_future(in_turn(step)) for step in self.pipeline.steps}
        await gather(tasks.values())

    async def run_step(self, step: Step) -> None:
        """Run one step, if its `when` holds."""
        run, name = self.run, step.name
        values = {
            **run.values,
            **{other: self.outputs.get(other) for other in step.reads if other in self.pipeline.shown},
        }
        if not step.when or expressions.evaluate(step.when, values, self.approved):
            if step.for_each is None:
                message = await self.unless_skipped(step, name, partial(self.produce, step, name, values))
            else:
                message = await self.fan_out(step, name, values)
            if message:
                await self.keep(step, message, values)
        del self.missing[name]

    async def keep(self, step: Step, message: Message[Any], values: dict[str, Any]) -> None:
        """Take a step's output, save it if it is to be saved, and stop the pipeline if its `stop_when` holds."""
        run, name = self.run, step.name
        if step.save_to:
            await run.save(message, fill(step.save_to, values))
        self.messages[name] = message
        self.outputs[name] = values[name] = plain(message.body)
        if step.stop_when and not run.recorded(STOP) and expressions.evaluate(step.stop_when, values, self.approved):
            run.record(STOP, {"step": name, "output": self.outputs[name], "ran": list(self.outputs)})

    async def fan_out(self, step: Step, key: str, values: Mapping[str, Any]) -> Message[Any]:
        """Run a step for each of its items at once, and gather the outputs in a list."""
        items = (
            expressions.evaluate(step.for_each, values, self.approved)
            if isinstance(step.for_each, str)
            else step.for_each
        )
        if not isinstance(items, list | None):
            raise StepError(f"step '{key}': for_each needs a list, and '{step.for_each}' is {type(items).__name__}")
        if len(items := items or []) > step.max_items:
            raise StepError(f"step '{key}': {len(items)} items are over max_items, {step.max_items}; raise it")

        async def produce(index: int, item: Any, item_key: str) -> Message[Any] | None:
            work = partial(self.produce, step, item_key, {**values, "item": item, "index": index})
            return await self.unless_skipped(step, item_key, work)

        results = await gather(map(produce, count(1), items, self.item_keys(key, items)))
        return self.run.record(key, [plain(result.body) for result in results if result], replace=True)

    def item_keys(self, key: str, items: list[Any]) -> list[str]:
        """An item's key is its number in the list as that first was, so its answer follows it if the list is edited."""
        names = _names_of(items)
        numbers = {name: n for n, name in enumerate(self.run.record(f"{key}/#items", names).body, 1)}
        return [f"{key}/{numbers.get(name, name)}" for name in names]

    async def unless_skipped(
        self, step: Step, key: str, work: Callable[[], Awaitable[Message[Any]]]
    ) -> Message[Any] | None:
        """A skip is journalled, so that a resume does not fill a gap that later steps have built on."""
        if step.on_error == "fail":
            return await work()
        try:
            return None if self.run.recorded(f"{key}/#skipped") else await work()
        except StepError as error:
            self.run.record(f"{key}/#skipped", str(error))
            self.run.warn(f"'{key}' was skipped: {error}")
            return None

    async def produce(self, step: Step, key: str, values: Mapping[str, Any]) -> Message[Any]:
        """One output of a step: its function's, or its agent's after any review."""
        if step.call:
            return await self.call(step, key, values)
        brief = self.brief(step, values)
        draft = await self.assign(step, key, values, brief)
        return await self.review(step, key, values, brief, draft) if step.review else draft

    def brief(self, step: Step, values: Mapping[str, Any]) -> Brief:
        """A step's task, and what it sees beside it. Nothing that the task quotes whole is shown twice."""
        run, quoted = self.run, placeholders(step.task or "")
        task, about = self.fill(step, step.task, values), fill(step.task or "", values)
        sees = {name: self.messages[name] for name in self.pipeline.shown[step.name] if name in self.messages}
        sees = {name: message for name, message in sees.items() if name not in quoted}
        is_alone = len(run.agents) == 1
        is_conversation = is_alone and not task and bool(run.task.body.thread or run.task.body.history)
        if "task" not in step.hide and "task" not in quoted and run.task.text.strip():
            if task or step.agent:
                sees = {"The user" if is_conversation else "Task": run.task, **sees}
            else:
                task = run.task.text
                about = task if run.task.body.about is None else run.task.body.about
        if not task and is_alone and step.for_each is None:
            task = ANSWER_THE_USER if is_conversation else DO_THE_TASK
        task = task or DO_YOUR_PART
        if step.for_each is not None and not any(path.partition(".")[0] == "item" for path in quoted):
            task = f"{task}\n\n{ONE_ITEM}\n{self.fill(step, '{item}', values)}"
            about = f"{about}\n{fill('{item}', values)}"
        return Brief(task, about, sees)

    def fill(self, step: Step, template: str | None, values: Mapping[str, Any]) -> str:
        """Fill in one of a step's templates."""
        return self.run.fill(template or "", values, sources={"item": step.item_sources})

    async def assign(self, step: Step, key: str, values: Mapping[str, Any], brief: Brief) -> Message[Any]:
        """Give a task to the step's agent, protocol or crew."""
        how: dict[str, Any] = {
            "sees": brief.sees,
            "about": brief.about,
            "reply": step.reply or (self.run.reply if step.name in self.pipeline.last_words else None),
            "key": key,
            "attachments": "attachments" not in step.hide,
            "thread": "task" not in step.hide,
            "streams": self.gives_the_output(step),
        }
        if step.agent:
            return await self.run.ask(step.agent, brief.task, **how)
        nested = step.protocol or step.crew
        assert nested
        inputs = {name: fill_value(value, values) for name, value in step.inputs.items()}
        return await self.run.play(nested, brief.task, name=step.name, inputs=inputs, **how)

    def gives_the_output(self, step: Step) -> bool:
        """Whether it is sure by now that this step's reply will be the output, with nothing left to hold it back."""
        pipeline = self.pipeline
        ends = pipeline.result or list(pipeline.shown)[::-1]
        first_that_may_run = next((name for name in ends if name in self.missing or name in self.outputs), None)
        if first_that_may_run != step.name or step.review or step.for_each is not None:
            return False
        return not any(other.stop_when and other.name in self.missing for other in pipeline.steps if other is not step)

    async def review(
        self, step: Step, key: str, values: Mapping[str, Any], brief: Brief, draft: Message[Any]
    ) -> Message[Any]:
        """Have a draft revised until it is approved, or the rounds are used up."""
        review = step.review
        assert review
        asked = f"What was asked:\n{brief.task}"
        ask = f"{asked}\n\n{REVIEW}\n{self.fill(step, review.task, values)}".strip()
        about = f"{brief.about}\n{fill(review.task or '', values)}"
        earlier: Sees = {}
        draft_key, tools = key, []
        for number in range(1, review.rounds + 2):
            critique = await self.run.ask(
                review.by,
                ask,
                sees=brief.sees | {"The draft": draft},
                reply=Critique,
                key=f"{key}/review-{number}",
                attachments="attachments" not in step.hide,
                thread="task" not in step.hide,
                about=about,
            )
            if critique.body.approved or number > review.rounds:
                break
            tools += self.run.tools_used(draft_key)
            task = f"{asked}\n\n{_revision_request(tools, has_earlier_reviews=bool(earlier))}"
            sees = brief.sees | earlier | {"Your draft": draft, "The review": critique}
            draft_key = f"{key}/revision-{number}"
            draft = await self.assign(step, draft_key, values, Brief(task, brief.about, sees))
            earlier[f"The review of your earlier draft {number}"] = critique
        if not critique.body.approved:
            self.run.warn(f"'{key}' was never approved by {review.by}, who last said: {critique.body.feedback}")
        self.approved[step.name] = self.approved.get(step.name, True) and critique.body.approved
        return draft

    async def call(self, step: Step, key: str, values: Mapping[str, Any]) -> Message[Any]:
        """Call a step's function, with values for its parameters."""
        assert step.call
        given = {"task", "scope", "item", "index", *self.run.inputs, *self.pipeline.shown}
        # A parameter with a default keeps it, unless it has one of those names: `today=None` is the function's own.
        names = (name for name, required in step.parameters.items() if name in values and (required or name in given))
        arguments = {name: plain(values[name]) for name in names}  # copies, free to change
        if context := context_parameter(step.call):
            arguments[context] = self.run.context(key)
        await self.run.step(key, partial(step.call, **arguments), returns=step.reply, idempotent=step.idempotent)
        message = self.run.recorded(key)
        assert message
        return message


def _revision_request(tools: list[str], *, has_earlier_reviews: bool) -> str:
    """A reviser starts with a clean context, and would otherwise not know that it has acted."""
    lines = [ALREADY_DONE.format(tools=tally(tools))] if tools else []
    lines.append(f"{REVISE} {KEEP_TO_REVIEWS}" if has_earlier_reviews else REVISE)
    return "\n".join(lines)


def _names_of(items: list[Any]) -> list[str]:
    """A name for each item that depends on it alone, and for items that are alike on which of them it is."""
    seen: Counter[str] = Counter()
    names = []
    for item in items:
        text = json.dumps(plain(item), sort_keys=True)
        seen[text] += 1
        names.append("item-" + blake2b(f"{seen[text]} {text}".encode(), digest_size=6).hexdigest())
    return names
