"""A graph of steps. Each runs as soon as those that it waits for have ended."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from moot import Protocol, Run, Turn
from moot.spec import Fault, Names, OneOrMany, Text, unknown

from .flow import Flow
from .graph import Graph
from .progress import Progress
from .reviews import Critique as Critique
from .steps import Step as Step

if TYPE_CHECKING:
    from .hints import MixedList


class Pipeline(Protocol):
    """Steps, each of which runs as soon as those that it waits for have ended.

    The output is that of the last step that ran, or of the first of `result` that did.
    """

    only_calls_run = True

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
        flow = Flow(self.graph, run, Progress(run))
        run.partial(flow.progress.achieved, flow.missing)
        await flow.run_steps()
        if stop := flow.progress.stop:
            return stop["output"]
        ran = [name for name in self.graph.results if name in flow.outputs]
        if not ran:
            run.warn("there is no result, since every step that could give one was skipped")
        return flow.outputs[ran[0]] if ran else None

    @property
    def graph(self) -> Graph:
        """How its steps depend on each other, worked out once."""
        graph: Graph | None = self.__dict__.get("_graph")
        if not graph or graph.steps is not self.steps or graph.result != self.result:  # a copy carries the original's
            graph = self.__dict__["_graph"] = Graph(self.steps, result=self.result)
        return graph

    @property
    def waits(self) -> dict[str, list[str]]:
        """The steps that each step waits for."""
        return self.graph.waits

    def outline(self) -> Iterator[Turn]:
        """A step hears the steps that it is shown, and those that its templates use."""
        return self.graph.turns()

    def faults(self, names: Names) -> Iterator[Fault]:
        yield from self.graph.faults(names, names, {})
        for index, name in enumerate(self.result):
            if name not in self.graph.order:
                yield Fault(("result", index), unknown("step", name, self.graph.order))
        yield from self.graph.cycle_faults()

    def output_fields(self) -> dict[str, Any] | None:
        last = self.result or [self.steps[-1].name]
        ends = [step for step in self.steps if step.name in last]
        ends += [stopper for step in self.steps for stopper in step.stoppers]
        schemas = [step.output_fields() for step in ends]
        certain = (self.result or not self.steps[-1].when) and all(schema == schemas[0] for schema in schemas)
        return schemas[0] if schemas and certain else None

    def needs_task(self) -> bool:
        return self.graph.needs_task()
