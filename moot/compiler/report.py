"""What `moot check` says of a crew."""

from __future__ import annotations

from pydantic import PrivateAttr

from moot.compiler.compiled import compile_crew
from moot.compiler.costs import Bound, costs_of
from moot.compiler.flows import Flows
from moot.compiler.mermaid import mermaid
from moot.compiler.roster import hosted_embeddings_of
from moot.compiler.safety import Noted, Safety, Unsafe
from moot.core.records import Record
from moot.memory.meter import unpriced_warning
from moot.models.prices import price_of
from moot.spec.definition import Definition


class Report(Record):
    """`expected_calls` is for a run in which all goes well. It is None if a protocol has no outline."""

    expected_calls: int | None
    bound: Bound
    unsafe: list[Unsafe]
    waits: list[Noted]
    unseen: list[Noted] = []  # `send` tools that an outsider can aim, with no person asked
    accepted: list[Noted]
    outside: list[Noted]  # members from other frameworks, with whom no bound on tokens or dollars holds
    warnings: list[str]  # what a run on this machine would lack, and what the bound leaves out
    _flows: Flows = PrivateAttr()

    @classmethod
    def of(cls, crew: Definition) -> Report:
        """As `Crew.check`."""
        compiled = compile_crew(crew).ready_if_possible()  # with no model at all, calls can still be counted
        flows = Flows(compiled.crew)
        expected, bound = costs_of(compiled.crew)
        safety = Safety(flows)
        unpriced = [model for model in hosted_embeddings_of(crew) if not price_of(model)]
        report = cls(
            expected_calls=expected,
            bound=Bound(calls=bound.calls, tokens=None, usd=None) if safety.outside else bound,
            unsafe=safety.unsafe,
            waits=safety.waits,
            unseen=safety.unseen,
            accepted=safety.accepted,
            outside=safety.outside,
            warnings=[*compiled.missing_requirements(), *map(unpriced_warning, unpriced)],
        )
        report._flows = flows
        return report

    def mermaid(self) -> str:
        """The crew's flow graph as a Mermaid diagram, with unsafe calls marked."""
        return mermaid(self._flows, {(flow.agent, flow.tool) for flow in self.unsafe})
