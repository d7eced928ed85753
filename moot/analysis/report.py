"""What `moot check` says of a crew."""

from __future__ import annotations

from pydantic import PrivateAttr

from moot.analysis.costs import Bound, costs_of
from moot.analysis.drawing import mermaid
from moot.analysis.flows import Flows
from moot.analysis.safety import Noted, Safety, Unsafe
from moot.messages import Record
from moot.spec.casting import cast_of
from moot.spec.definition import Definition


class Report(Record):
    """`expected_calls` is for a run in which all goes well. It is None if a protocol has no outline."""

    expected_calls: int | None
    bound: Bound
    unsafe: list[Unsafe]
    waits: list[Noted]
    accepted: list[Noted]
    outside: list[Noted]  # members from other frameworks, with whom no bound on tokens or dollars holds
    warnings: list[str]  # what a run on this machine would lack
    _flows: Flows = PrivateAttr()

    def mermaid(self) -> str:
        return mermaid(self._flows, {(flow.agent, flow.tool) for flow in self.unsafe})


def report_on(crew: Definition) -> Report:
    crew = cast_of(crew).ready_if_possible().crew  # with no model at all, calls can still be counted
    flows = Flows(crew)
    expected, bound = costs_of(crew)
    safety = Safety(flows)
    report = Report(
        expected_calls=expected,
        bound=Bound(calls=bound.calls, tokens=None, usd=None) if safety.outside else bound,
        unsafe=safety.unsafe,
        waits=safety.waits,
        accepted=safety.accepted,
        outside=safety.outside,
        warnings=list(cast_of(crew).lacks()),
    )
    report._flows = flows
    return report
