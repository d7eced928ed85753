"""How the steps of a pipeline, or of a loop in one, depend on each other. All of it is known before a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from moot import Turn
from moot.spec import Fault, Names, expressions, placeholders

from .loops import describe_loop
from .steps import Step


class Graph:
    """A list of steps: a pipeline's own, or those of the `loop` that is a step of `outer`."""

    def __init__(
        self, steps: Sequence[Step], *, result: Sequence[str] = (), loop: Step | None = None, outer: Graph | None = None
    ) -> None:
        self.steps, self.result, self.loop, self.outer = steps, result, loop, outer
        self.order = {step.name: n for n, step in enumerate(steps)}
        # The steps that these can name, each with its key in the outline: `fix/*/change` for `fix/2/change`.
        self.keys: dict[str, str] = {name: name for name in self.order}
        self.enclosing: set[str] = set()  # the loops around these steps, which have no output yet
        if loop and outer:
            self.enclosing = {loop.name, *outer.enclosing}
            self.keys = outer.keys | {name: f"{outer.item_key(loop)}/*/{name}" for name in self.order}
        self.loops = {step.name: Graph(step.steps, loop=step, outer=self) for step in steps if step.steps}

    def item_key(self, step: Step) -> str:
        """A step's key in the outline, with room for the number of an item if it has `for_each`."""
        return self.keys[step.name] + ("" if step.for_each is None else "/*")

    def is_from_round_before(self, name: str, step: Step) -> bool:
        """In a loop, a step that names itself or a later one means that of the round before."""
        return bool(self.loop) and name in self.order and self.order[name] >= self.order[step.name]

    def comes_too_late(self, name: str, step: Step) -> bool:
        """Whether a step cannot wait for this one, which is later in its own loop or in one around that."""
        if name not in self.order and self.loop and self.outer:
            return self.outer.comes_too_late(name, self.loop)
        return self.is_from_round_before(name, step)

    @cached_property
    def shown(self) -> dict[str, tuple[str, ...]]:
        """The steps that each step sees. In a loop that is by default all of them, in this round or the one before."""
        names = tuple(step.name for step in self.steps)
        if self.loop and self.outer:
            names = (*self.outer.shown[self.loop.name], *names)
            return {step.name: names if step.needs is None else step.needs for step in self.steps}
        return {step.name: names[:n] if step.needs is None else step.needs for n, step in enumerate(self.steps)}

    @cached_property
    def waits(self) -> dict[str, list[str]]:
        """The steps that each step waits for: those it sees, comes after or mentions."""
        waits: dict[str, list[str]] = {}
        ends: list[str] = []  # waiting for these is waiting for all so far
        for step in self.steps:
            named = dict.fromkeys([*(ends if step.needs is None else step.needs), *step.after, *sorted(step.reads)])
            waits[step.name] = [n for n in named if n in self.order and not self.is_from_round_before(n, step)]
            ends = [step.name] if step.needs is None else [*ends, step.name]
        return waits

    @cached_property
    def is_chain(self) -> bool:
        """Whether each step waits for the one listed before it, so that no two ever run at once."""
        return all(before.name in self.waits[step.name] for before, step in pairwise(self.steps))

    @cached_property
    def results(self) -> Sequence[str]:
        """The steps that may give the output. The first of them that ran does."""
        return self.result or list(self.order)[::-1]

    @cached_property
    def output_steps(self) -> set[str]:
        """The steps whose reply is the output and nothing else, so that the run's caller may choose its type."""
        if self.loop:
            return set()
        read, ends = {name for step in self.steps for name in step.reads}, self.result or [self.steps[-1].name]
        plain_steps = (step for step in self.steps if step.agent and step.for_each is None and not step.stop_when)
        return {step.name for step in plain_steps if step.name in ends and step.name not in read}

    def item_sources(self, step: Step) -> list[str] | None:
        """The turns and inputs that a step's item comes from, which may be that of a loop. None if it has no item."""
        inherited = self.outer.item_sources(self.loop) if self.loop and self.outer else None
        if step.for_each is None:
            return inherited
        own = [self.keys.get(name, name) for name in step.item_sources]
        return [*own, *(inherited or ())] if "item" in own else own

    def turns(self) -> Iterator[Turn]:
        """The outline of one pass through these steps."""
        for step in self.steps:
            if step.steps:
                yield from self._loop_turns(step)
            elif self.loop:
                yield from (self._in_loop(turn, step) for turn in step.turns(self.shown[step.name]))
            else:
                yield from step.turns(self.shown[step.name])

    def _in_loop(self, turn: Turn, step: Step) -> Turn:
        """Two loops may have steps of the same name, so the outline knows them by their whole keys."""

        def whole(name: str) -> str:
            of_step, mark, rest = name.partition("#")
            return self.keys.get(of_step, of_step) + mark + rest

        has_item = not step.call or step.for_each is not None or "item" in step.parameters
        items = (self.item_sources(step) or []) if has_item else []
        return replace(
            turn,
            key=whole(step.name),
            name=turn.name and whole(turn.name),
            hears=(*map(whole, turn.hears), *items),
            reads={*map(whole, turn.reads or ()), *items},
        )

    def _loop_turns(self, loop: Step) -> Iterator[Turn]:
        inner, (usual, most) = self.loops[loop.name], loop.item_counts
        usual, most = usual * (1 if loop.until else loop.most_rounds), most * loop.most_rounds
        turns = [replace(turn, times=turn.times * usual, most=turn.limit * most) for turn in inner.turns()]
        yield Turn(None, key=f"{self.item_key(loop)}/*", reads=())  # the note that opens a round has only our words
        yield from turns
        if loop.on_error == "skip":  # the error may quote any of them
            yield Turn(None, key=f"{self.item_key(loop)}/#skipped", hears=[n for t in turns for n in t.heard_as])
        ends = [inner.keys[step.name] for step in loop.last_steps]
        yield Turn(None, key=self.keys[loop.name], hears=ends, reads=(), saves=loop.save_to, loop=describe_loop(loop))

    def needs_task(self) -> bool:
        """Whether a step would have nothing to work on in a run with no task."""

        def needs(step: Step) -> bool:
            if step.steps:
                return self.loops[step.name].needs_task()
            has_material = self.item_sources(step) is not None or self._sees_any_at_first(step)
            if step.task or step.call or has_material or "task" in step.hide:
                return "task" in placeholders(step.task or "")
            nested = step.protocol or (step.crew and step.crew.protocol)
            return not nested or nested.needs_task()

        return any(map(needs, self.steps))

    def _sees_any_at_first(self, step: Step) -> bool:
        return any(not self.is_from_round_before(name, step) for name in self.shown[step.name])

    def faults(self, inputs: Names, names: Names, reviewed: Mapping[str, bool]) -> Iterator[Fault]:
        """`inputs` are the crew's own names. `names` adds the steps outside, which `reviewed` lists too."""
        reviewed = {**reviewed, **{step.name: bool(step.review) for step in self.steps}}
        taken = {name: schema for name, schema in inputs.items() if not (schema or {}).get("unless_taken")}
        known = {**names, **{step.name: step.output_fields() for step in self.steps}, **taken}
        seen = Counter(self.outer.keys.keys() if self.outer else ())
        for index, step in enumerate(self.steps):
            seen[step.name] += 1
            at = ("steps", index)
            if step.name in (*taken, "item", "index"):
                yield Fault((*at, "name"), f"this clashes with the input or built-in name '{step.name}'; rename it")
            elif seen[step.name] > 1:
                yield Fault((*at, "name"), f"duplicate step name '{step.name}'; rename one")
            elif "." in step.name or placeholders(f"{{{step.name}}}") != [step.name]:
                yield Fault((*at, "name"), "a name starts with a letter, and holds letters, digits, _ and -")
            for place, other in enumerate(step.after):
                if self.comes_too_late(other, step):
                    yield Fault(
                        (*at, "after", place), f"in a loop, a step waits only for earlier ones; move '{other}' up"
                    )
            faults = [*step.faults(inputs, known, reviewed), *self._faults_within(step, inputs, known, reviewed)]
            yield from (fault._replace(location=(*at, *fault.location)) for fault in faults)
        if self.loop and self.loop.until and self.loop.until.strip():
            yield from (Fault(("until",), each) for each in expressions.problems(self.loop.until, known, reviewed))

    def _faults_within(self, step: Step, inputs: Names, names: Names, reviewed: Mapping[str, bool]) -> Iterator[Fault]:
        """A loop has no output until it ends, so nothing in it may name it."""
        if step.steps:
            names = {name: schema for name, schema in step.with_item(names).items() if name != step.name}
            reviewed = {name: has_review for name, has_review in reviewed.items() if name != step.name}
            yield from Graph(step.steps, loop=step, outer=self).faults(inputs, names, reviewed)

    def cycle_faults(self) -> Iterator[Fault]:
        """Steps that wait for each other. Those of a loop cannot, since they wait only for earlier ones."""
        if len(self.order) < len(self.steps):  # two have one name, which is a fault already
            return
        try:
            TopologicalSorter(self.waits).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            problem = f"a cycle: {' waits for '.join(cycle)} (a step with no `needs` waits for all before it)"
            yield Fault(("steps", min(self.order[name] for name in cycle), "needs"), problem)
