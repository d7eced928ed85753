"""One run's way through a pipeline's steps, or through one round of a loop's."""

from __future__ import annotations

import asyncio
import json
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from hashlib import blake2b
from itertools import count
from typing import Any, NamedTuple

from moot import Message, Run, StepError, gather
from moot.spec import context_parameter, expressions, fill, fill_value, placeholders, plain

from .briefs import Brief, Sees, brief_for
from .graph import Graph
from .loops import report_exhausted, round_note
from .progress import Progress
from .reviews import ReviewLoop
from .steps import Step

Values = Mapping[str, Any]


class Round(NamedTuple):
    """Where a flow stands in the `loop` that is a step of `outer`."""

    outer: Flow
    loop: Step
    key: str
    number: int
    before: Flow | None
    note: Sees  # what its agents are told of it
    item: Values  # `item` and `index`, if a loop around it has `for_each`


class Flow:
    """Runs each of a graph's steps once. A skipped step has no entry in `outputs`."""

    def __init__(self, graph: Graph, run: Run, progress: Progress, round: Round | None = None) -> None:
        self.graph, self.run, self.progress, self.round = graph, run, progress, round
        self.outputs: dict[str, Any] = {}
        self.messages: Sees = {}
        self.approved: dict[str, bool] = {}
        self.missing = dict.fromkeys(graph.order)

    def key_of(self, name: str) -> str:
        """A step's key: `draft`, or `fix/2/change` in the second round of the loop `fix`."""
        return f"{self.round.key}/{name}" if self.round else name

    def holder(self, name: str, step: Step | None) -> Flow | None:
        """The flow whose step `step` means by this name. With no `step`, it is meant at the end of this round."""
        if not self.round:
            return self
        if name not in self.graph.order:
            return self.round.outer.holder(name, self.round.loop)
        return self.round.before if step and self.graph.is_from_round_before(name, step) else self

    def message(self, name: str, step: Step) -> Message[Any] | None:
        """The output that a step means by this name, if there is one."""
        holder = self.holder(name, step)
        return holder.messages.get(name) if holder else None

    def values(self, names: Iterable[str], step: Step | None) -> dict[str, Any]:
        """What templates and conditions may use, with the outputs of the steps among these names."""
        holders = {name: self.holder(name, step) for name in names if name in self.graph.keys}
        outputs = {name: holder.outputs.get(name) if holder else None for name, holder in holders.items()}
        return {**self.run.values, **(self.round.item if self.round else {}), **outputs}

    def approvals(self, names: Iterable[str], step: Step | None) -> dict[str, bool]:
        """What `approved()` says of each of these names."""
        return {name: holder.approved.get(name, False) for name in names if (holder := self.holder(name, step))}

    def sees(self, step: Step) -> Sees:
        """The outputs that a step is shown, by their headings."""
        if not (round := self.round):
            return {name: self.messages[name] for name in self.graph.shown[step.name] if name in self.messages}
        if step.needs is not None:
            sees = dict(self.notes())
            for name in step.needs:
                if holder := self.holder(name, step):
                    sees |= holder.titled([name], self)
            return sees
        before = round.before.titled(self.graph.order, self) if round.before else {}
        earlier = self.titled(list(self.graph.order)[: self.graph.order[step.name]], self)
        return round.outer.sees(round.loop) | before | round.note | earlier

    def titled(self, names: Iterable[str], reader: Flow) -> Sees:
        """These steps' outputs. A heading says which round it is from, unless `reader` is still in that round."""
        when = ""
        if self.round and not reader.is_within(self):
            when = f", in round {self.round.number} of {self.round.loop.name}"
        return {name + when: self.messages[name] for name in names if name in self.messages}

    def is_within(self, other: Flow) -> bool:
        """Whether this is the other flow, or a round of a loop in it."""
        return self is other or bool(self.round and self.round.outer.is_within(other))

    def notes(self) -> Sees:
        """What is told of the round of each loop around these steps."""
        return self.round.outer.notes() | self.round.note if self.round else {}

    async def run_steps(self) -> None:
        """Start every step, and let each wait for its turn."""
        if self.graph.is_chain:
            for step in self.graph.steps:
                await self.run_step(step)
            return

        async def in_turn(step: Step) -> None:
            for name in self.graph.waits[step.name]:
                await tasks[name]
            await self.run_step(step)

        tasks = {step.name: asyncio.ensure_future(in_turn(step)) for step in self.graph.steps}
        await gather(tasks.values())

    async def run_step(self, step: Step) -> None:
        """Run one step, if the pipeline has not been stopped and its `when` holds."""
        key = self.key_of(step.name)
        if not self.progress.may_start(key):
            return
        values = self.values(step.reads, step)
        if not step.when or expressions.evaluate(step.when, values, self.approvals(step.reads, step)):
            if step.for_each is None:
                message = await self.unless_skipped(step, key, partial(self.produce, step, key, values))
            else:
                message = await self.fan_out(step, key, values)
            if message and not (step.steps and self.progress.is_cut_short(key)):
                await self.keep(step, key, message, values)
        del self.missing[step.name]

    async def keep(self, step: Step, key: str, message: Message[Any], values: dict[str, Any]) -> None:
        """Take a step's output, save it if it is to be saved, and stop the pipeline if its `stop_when` holds."""
        name, progress = step.name, self.progress
        if step.save_to:
            await self.run.save(message, fill(step.save_to, values))
        self.messages[name], progress.ran[key] = message, None
        self.outputs[name] = values[name] = progress.achieved[key] = plain(message.body)
        if step.stop_when and not progress.stop:
            approved = self.approvals(step.reads, step) | self.approvals([name], None)
            if expressions.evaluate(step.stop_when, values, approved):
                progress.stop_at(key, self.outputs[name])

    async def fan_out(self, step: Step, key: str, values: Values) -> Message[Any]:
        """Run a step for each of its items at once, and gather the outputs in a list."""
        items = (
            expressions.evaluate(step.for_each, values, self.approvals(step.reads, step))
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
        self, step: Step, key: str, work: Callable[[], Awaitable[Message[Any] | None]]
    ) -> Message[Any] | None:
        """Do the work, or under `on_error: skip` give None if it fails.

        A skip is journalled, so that a resume does not fill a gap that later steps have built on.
        """
        if step.on_error == "fail":
            return await work()
        try:
            return None if self.run.recorded(f"{key}/#skipped") else await work()
        except StepError as error:
            self.run.record(f"{key}/#skipped", str(error))
            self.run.warn(f"'{key}' was skipped: {error}")
            return None

    async def produce(self, step: Step, key: str, values: Values) -> Message[Any] | None:
        """One output of a step: its loop's, its function's, or its agent's after any review."""
        if step.steps:
            return await self.repeat(step, key, values)
        if step.call:
            return await self.call(step, key, values)
        brief = self.brief(step, values)
        draft = await self.assign(step, values, key, brief)
        if review := step.review:
            guidance, about = self.fill(step, values, review.task), f"{brief.about}\n{fill(review.task or '', values)}"
            assign = partial(self.assign, step, values)
            review_loop = ReviewLoop(self.run, self.progress, step, review, key, brief, guidance, about, assign)
            draft, is_approved = await review_loop.revise_until_approved(draft)
            self.approved[step.name] = self.approved.get(step.name, True) and is_approved
        return draft

    async def repeat(self, loop: Step, key: str, values: Values) -> Message[Any] | None:
        """Run a loop's rounds until its condition holds. None if its last round has no output."""
        progress, flow, holds = self.progress, None, False
        for number in range(1, loop.most_rounds + 1):
            if holds or not progress.may_start(f"{key}/{number}"):
                break
            flow = await self.run_round(loop, f"{key}/{number}", number, flow, values)
            holds = not progress.is_cut_short(key) and flow.until_holds(loop)
        if not flow or progress.is_cut_short(key):
            return None
        if loop.until and not holds:
            report_exhausted(self.run, loop, key)
        flow.drop_from_progress()
        progress.ran[key] = None
        if not (ran := [name for name in flow.graph.results if name in flow.outputs]):
            return None
        self.run.record(key, flow.outputs[ran[0]], replace=True)
        return self.run.recorded(key)  # reading it gives its labels to the steps that name the loop

    async def run_round(self, loop: Step, key: str, number: int, before: Flow | None, values: Values) -> Flow:
        """Run one round. Its note is journalled, so raising `max_rounds` does not change what it was asked."""
        note = self.run.record(key, round_note(loop, number))
        self.progress.ran[key] = None
        told = {f"The loop {loop.name}": note} if loop.until or loop.most_rounds > 1 else {}
        item = {name: values[name] for name in ("item", "index") if name in values}
        flow = Flow(
            self.graph.loops[loop.name], self.run, self.progress, Round(self, loop, key, number, before, told, item)
        )
        await flow.run_steps()
        if before:
            before.drop_from_progress()
        return flow

    def until_holds(self, loop: Step) -> bool:
        """Whether a loop's condition holds after this round, in which a skipped step is null."""
        values, approved = self.values(loop.until_reads, None), self.approvals(loop.until_reads, None)
        return bool(loop.until and expressions.evaluate(loop.until, values, approved))

    def drop_from_progress(self) -> None:
        """Take this round out of what the run has achieved, now that something later stands for it."""
        for name in self.outputs:
            del self.progress.achieved[self.key_of(name)]

    def brief(self, step: Step, values: Values) -> Brief:
        """A step's task, and what it sees beside it. Nothing that the task quotes whole is shown twice."""
        quoted = {message.id for name in placeholders(step.task or "") if (message := self.message(name, step))}
        sees = {heading: message for heading, message in self.sees(step).items() if message.id not in quoted}
        has_item, marked = self.graph.item_sources(step) is not None, partial(self.fill, step, values)
        return brief_for(self.run, step, sees, values, marked, has_item=has_item, in_loop=bool(self.round))

    def fill(self, step: Step, values: Values, template: str | None) -> str:
        """Fill in one of a step's templates."""
        sources = {"item": self.graph.item_sources(step) or []}
        for name in step.reads:
            if (key := self.graph.keys.get(name, name)) != name:  # another round's or item's may have other labels
                message = self.message(name, step)
                sources[name] = [key] if message and "untrusted" in message.labels else []
        return self.run.fill(template or "", values, sources=sources)

    def assign(self, step: Step, values: Values, key: str, brief: Brief) -> Awaitable[Message[Any]]:
        """Give a task to the step's agent, protocol or crew."""
        how: dict[str, Any] = {
            "sees": brief.sees,
            "about": brief.about,
            "reply": step.reply or (self.run.reply if step.name in self.graph.output_steps else None),
            "key": key,
            "attachments": "attachments" not in step.hide,
            "thread": "task" not in step.hide,
            "streams": self.gives_the_output(step),
        }
        if step.agent:
            return self.run.ask(step.agent, brief.task, **how)
        nested = step.protocol or step.crew
        assert nested
        inputs = {name: fill_value(value, values) for name, value in step.inputs.items()}
        return self.run.play(nested, brief.task, name=step.name, inputs=inputs, **how)

    def gives_the_output(self, step: Step) -> bool:
        """Whether it is sure by now that this step's reply will be the output, with nothing left to hold it back."""
        if self.round or step.review or step.for_each is not None:
            return False
        may_run = (name for name in self.graph.results if name in self.missing or name in self.outputs)
        if next(may_run, None) != step.name:
            return False
        return not any(other.stoppers and other.name in self.missing for other in self.graph.steps if other is not step)

    async def call(self, step: Step, key: str, values: Values) -> Message[Any]:
        """Call a step's function, with values for its parameters."""
        assert step.call
        given = {"task", "scope", "item", "index", *self.run.inputs, *self.graph.keys} - self.graph.enclosing
        # A parameter with a default keeps it, unless it has one of those names: `today=None` is the function's own.
        names = (name for name, required in step.parameters.items() if name in values and (required or name in given))
        arguments = {name: plain(values[name]) for name in names}  # copies, free to change
        if context := context_parameter(step.call):
            arguments[context] = self.run.context(key)
        await self.run.step(key, partial(step.call, **arguments), returns=step.reply, idempotent=step.idempotent)
        message = self.run.recorded(key)
        assert message
        return message


def _names_of(items: list[Any]) -> list[str]:
    """A name for each item that depends on it alone, and for items that are alike on which of them it is."""
    seen: Counter[str] = Counter()
    names = []
    for item in items:
        text = json.dumps(plain(item), sort_keys=True)
        seen[text] += 1
        names.append("item-" + blake2b(f"{seen[text]} {text}".encode(), digest_size=6).hexdigest())
    return names
