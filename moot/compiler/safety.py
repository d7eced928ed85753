"""Which flows are unsafe, and which calls will wait for a person."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from moot.agents.remote_agent import RemoteAgent
from moot.agents.strategies.plan import Plan
from moot.compiler.flows import OUTSIDE, Flows, Seat
from moot.core.labels import PRIVATE, UNTRUSTED
from moot.core.records import Record
from moot.guard.scope import Scope, When
from moot.guard.tool import UNNAMED, Tool

NO_GUARANTEE = "its tools and its spending are outside Moot's guarantees; each of its turns counts as one call here"


class Unsafe(Record):
    """`path` leads from where untrusted text starts to the tool. For a leak, `private_path` does so for the data."""

    agent: str
    tool: str
    path: list[str]
    private_path: list[str] | None = None
    reason: str
    remedies: list[str]

    def __str__(self) -> str:
        private = f" (private data: {' → '.join(self.private_path)})" if self.private_path else ""
        remedies = "".join(f"\n  - {remedy}" for remedy in self.remedies)
        return f"unsafe flow: {' → '.join(self.path)}{private}: {self.reason}. Do one of these:{remedies}"


class Noted(Record):
    """A call that will wait, that runs unseen, or whose risk was accepted. A plan or a whole member has no `tool`."""

    agent: str
    tool: str | None
    reason: str


class Safety:
    """Sorts a crew's tool calls into unsafe ones, and those that wait, run unseen or have their risk accepted."""

    def __init__(self, flows: Flows) -> None:
        self._flows = flows
        self._reached = {label: flows.reach(label) for label in (UNTRUSTED, PRIVATE)}
        self._from_outside = flows.reach(UNTRUSTED, OUTSIDE)
        found: dict[tuple[type | str, str, str | None], Unsafe | Noted] = {}
        for seat in sorted(flows.seats, key=lambda seat: -len(self._labels(seat))):  # an agent's worst place counts
            for kind, finding in self._findings(seat):
                found.setdefault((kind, finding.agent, finding.tool), finding)
        self.unsafe = [each for each in found.values() if isinstance(each, Unsafe)]
        self.waits, self.unseen, self.accepted, self.outside = (
            [each for key, each in found.items() if isinstance(each, Noted) and key[0] == kind]
            for kind in ("waits", "unseen", "accepted", "outside")
        )

    def _labels(self, seat: Seat) -> set[str]:
        return {label for label, reached in self._reached.items() if seat.node in reached}

    def _findings(self, seat: Seat) -> Iterator[tuple[str, Unsafe | Noted]]:
        labels = self._labels(seat)
        if seat.agent.human:
            yield "waits", Noted(agent=seat.name, tool=None, reason="this member is a person")
        if seat.agent.use:
            yield "outside", Noted(agent=seat.name, tool=None, reason=NO_GUARANTEE)
        if seat.agent.a2a:
            for kind, reason in self._of_a_remote(seat, seat.agent.a2a):
                yield kind, Noted(agent=seat.name, tool=None, reason=reason)
        if isinstance(seat.agent.strategy, Plan) and seat.agent.strategy.approval == "always":
            yield "waits", Noted(agent=seat.name, tool=None, reason="its plan needs approval")
        for grant in seat.grants:
            for tool in grant.tools.values():
                scope = grant.scope_for(tool)
                if scope.skips_approval and (danger := scope.danger(tool, labels, seat.steerable)):
                    yield "unsafe", self._unsafe(seat, tool, scope, danger)
                elif why := self._why_it_waits(seat, tool, scope, labels):
                    yield "waits", Noted(agent=seat.name, tool=tool.name, reason=why)
                if scope.accept_risk:
                    yield "accepted", Noted(agent=seat.name, tool=tool.name, reason=scope.accept_risk)
                elif why := self._why_it_is_exposed(seat, tool, scope, labels):
                    yield "unseen", Noted(agent=seat.name, tool=tool.name, reason=why)

    def _of_a_remote(self, seat: Seat, remote: RemoteAgent) -> Iterator[tuple[str, str]]:
        places = [each.node for each in self._flows.seats if each.name == seat.name]
        sources = self._flows.sources(PRIVATE, places)
        private = f"private data from {', '.join(sources)}" if sources else "no private data"
        yield (
            "outside",
            f"what it is shown is sent to {remote.url}, with {private}. Its words are untrusted, and {NO_GUARANTEE}",
        )
        labels = self._labels(seat)
        if why := remote.waits(labels):
            yield "waits", why
        elif seat.node in self._from_outside and remote.waits({*labels, UNTRUSTED}):
            yield "waits", "when the run has an attachment or an untrusted task, since it is sent private data"
        if remote.accept_risk:
            yield "accepted", remote.accept_risk

    def _why_it_waits(self, seat: Seat, tool: Tool, scope: Scope, labels: Collection[str]) -> str | None:
        if why := scope.waits(tool, labels, seat.steerable):
            return why
        cases = [f"when {scope.approval.when}"] if isinstance(scope.approval, When) else []
        if scope.otherwise:
            cases.append(f"when {_listed(scope.allow)} is outside its `allow`")
        if scope.approval == "auto":
            cases.append(self._when_auto_waits(seat, tool, scope))
        if seat.node in self._from_outside and scope.waits(tool, {*labels, UNTRUSTED}, seat.steerable):
            cases.append("when the run has an attachment or an untrusted task")
        return "it asks a person" if tool.asks else ", and ".join(cases) or None

    def _when_auto_waits(self, seat: Seat, tool: Tool, scope: Scope) -> str:
        held, rule = (
            scope.held(tool, seat.steerable),
            "once the agent holds untrusted text, unless the call was planned",
        )
        if not (destinations := scope.destinations(tool)):
            return f"{rule} (it has no destination to vouch for)"
        names: dict[str, list[str]] = {}
        for name in destinations:
            voucher = self._vouchers() if name not in held else "`bind`" if name in scope.bind else "`allow`"
            names.setdefault(voucher, []).append(name)
        vouchers = "; ".join(f"{_listed(arguments)} by {voucher}" for voucher, arguments in names.items())
        is_undeclared = tool.destination is None and not held.issuperset(destinations)
        advice = ". Those are a guess, so declare its `destination`" if is_undeclared else ""
        return f"{rule} and its destinations are vouched for: {vouchers}{advice}"

    def _vouchers(self) -> str:
        declared = self._flows.task_labels
        text = "trusted text" if declared is not None else "trusted text (if the task is trusted)"
        tools = (tool for seat in self._flows.seats for grant in seat.grants for tool in grant.tools.values())
        fields = dict.fromkeys(f"{tool.name} ({', '.join(tool.vouches)})" for tool in tools if tool.vouches)
        found = [*([] if UNTRUSTED in (declared or ()) else [text]), *fields]
        return " or ".join(found) or "nothing here, since the task is untrusted"

    def _why_it_is_exposed(self, seat: Seat, tool: Tool, scope: Scope, labels: Collection[str]) -> str | None:
        """A `send` tool is held only for a leak. Without private data, an outsider can still post or fetch with it."""
        if tool.effect != "send" or scope.approval == "auto" or not (free := scope.uncovered(tool, seat.steerable)):
            return None
        if UNTRUSTED not in labels and seat.node not in self._from_outside:
            return None
        if scope.waits(tool, {*labels, UNTRUSTED}, seat.steerable):
            return None
        source = "untrusted text" if UNTRUSTED in labels else "an attachment or an untrusted task"
        return f"{source} can choose {_listed(free)}; limit that with `allow`, or set `approval: auto`"

    def _unsafe(self, seat: Seat, tool: Tool, scope: Scope, danger: str) -> Unsafe:
        paths = {label: [*self._flows.path(found, seat.node), tool.name] for label, found in self._reached.items()}
        free = [name for name in scope.uncovered(tool, seat.steerable) or () if name != UNNAMED]
        if free:
            named = ", ".join(f"`{name}`" for name in free)
            allowlist = f"limit {named} with `allow` or `bind`, such as allow: {{{free[0]}: [...]}}"
        elif tool.open_ended:
            allowlist = "declare the tool's `destination` arguments, and limit them with `allow` or `bind`"
        else:
            allowlist = "limit its arguments with `allow` or `bind`"
        briefing = (
            f"keep untrusted text from {seat.name}: let a reader with no powers brief it through an `output` of only "
            "booleans, enums and bounded numbers"
        )
        remedies = [
            f"have a person approve each call: in the tools of {seat.name}, {tool.name}: {{approval: always}}",
            allowlist,
            *([f"keep private data from {seat.name}"] if tool.effect == "send" else []),
            *([briefing] if UNTRUSTED not in tool.yields else []),
            *([] if tool.effect else ["declare the tool's `effect`, if it is read or write"]),
            'accept it in the scope: accept_risk: "why"',
        ]
        return Unsafe(
            agent=seat.name,
            tool=tool.name,
            path=paths[UNTRUSTED],
            private_path=paths[PRIVATE] if tool.effect == "send" else None,
            reason=f"{danger}, with neither approval nor an allowlist",
            remedies=remedies,
        )


def _listed(arguments: Iterable[str]) -> str:
    return " and ".join("any other argument" if name == UNNAMED else f"`{name}`" for name in arguments)
