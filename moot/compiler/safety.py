"""Which flows are unsafe, and which calls will wait for a person."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from moot.agents.remote_agent import RemoteAgent
from moot.agents.strategies.plan import Plan
from moot.compiler.flows import OUTSIDE, AgentNode, Flows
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
        found: dict[tuple[str, str, str | None], Unsafe | Noted] = {}
        for member in sorted(
            flows.members, key=lambda member: -len(self._labels(member))
        ):  # an agent's worst place counts
            for kind, finding in self._findings(member):
                found.setdefault((kind, finding.agent, finding.tool), finding)
        self.unsafe = [each for each in found.values() if isinstance(each, Unsafe)]
        self.waits, self.unseen, self.accepted, self.outside = (
            [each for key, each in found.items() if isinstance(each, Noted) and key[0] == kind]
            for kind in ("waits", "unseen", "accepted", "outside")
        )

    def _labels(self, member: AgentNode) -> set[str]:
        return {label for label, reached in self._reached.items() if member.node in reached}

    def _findings(self, member: AgentNode) -> Iterator[tuple[str, Unsafe | Noted]]:
        labels = self._labels(member)
        if member.agent.human:
            yield "waits", Noted(agent=member.name, tool=None, reason="this member is a person")
        if member.agent.use:
            yield "outside", Noted(agent=member.name, tool=None, reason=NO_GUARANTEE)
        if member.agent.a2a:
            for kind, reason in self._of_a_remote(member, member.agent.a2a):
                yield kind, Noted(agent=member.name, tool=None, reason=reason)
        if isinstance(member.agent.strategy, Plan) and member.agent.strategy.approval == "always":
            yield "waits", Noted(agent=member.name, tool=None, reason="its plan needs approval")
        for grant in member.grants:
            for tool in grant.tools.values():
                scope = grant.scope_for(tool)
                if scope.skips_approval and (danger := scope.danger(tool, labels, member.steerable)):
                    yield "unsafe", self._unsafe(member, tool, scope, danger)
                elif why := self._why_it_waits(member, tool, scope, labels):
                    yield "waits", Noted(agent=member.name, tool=tool.name, reason=why)
                if scope.accept_risk:
                    yield "accepted", Noted(agent=member.name, tool=tool.name, reason=scope.accept_risk)
                elif why := self._why_it_is_exposed(member, tool, scope, labels):
                    yield "unseen", Noted(agent=member.name, tool=tool.name, reason=why)

    def _of_a_remote(self, member: AgentNode, remote: RemoteAgent) -> Iterator[tuple[str, str]]:
        places = [each.node for each in self._flows.members if each.name == member.name]
        sources = self._flows.sources(PRIVATE, places)
        private = f"private data from {', '.join(sources)}" if sources else "no private data"
        yield (
            "outside",
            f"what it is shown is sent to {remote.url}, with {private}. Its words are untrusted, and {NO_GUARANTEE}",
        )
        labels = self._labels(member)
        if why := remote.waits(labels):
            yield "waits", why
        elif member.node in self._from_outside and remote.waits({*labels, UNTRUSTED}):
            yield "waits", "when the run has an attachment or an untrusted task, since it is sent private data"
        if remote.accept_risk:
            yield "accepted", remote.accept_risk

    def _why_it_waits(self, member: AgentNode, tool: Tool, scope: Scope, labels: Collection[str]) -> str | None:
        if why := scope.waits(tool, labels, member.steerable):
            return why
        cases = [f"when {scope.approval.when}"] if isinstance(scope.approval, When) else []
        if scope.otherwise:
            cases.append(f"when {_listed(scope.allow)} is outside its `allow`")
        if scope.approval == "auto":
            cases.append(self._when_auto_waits(member, tool, scope))
        if member.node in self._from_outside and scope.waits(tool, {*labels, UNTRUSTED}, member.steerable):
            cases.append("when the run has an attachment or an untrusted task")
        return "it asks a person" if tool.asks else ", and ".join(cases) or None

    def _when_auto_waits(self, member: AgentNode, tool: Tool, scope: Scope) -> str:
        held = scope.held(tool, member.steerable)
        rule = "once the agent holds untrusted text, unless the call was planned"
        if not (destinations := scope.destinations(tool)):
            return f"{rule} (it has no destination to vouch for)"
        names: dict[str, list[str]] = {}
        for name in destinations:
            limit = "`bind`" if name in scope.bind else "`allow`"
            voucher = limit if name in held else self._vouchers()
            names.setdefault(voucher, []).append(name)
        vouchers = "; ".join(f"{_listed(arguments)} by {voucher}" for voucher, arguments in names.items())
        is_undeclared = tool.destination is None and not held.issuperset(destinations)
        advice = ". Those are a guess, so declare its `destination`" if is_undeclared else ""
        return f"{rule} and its destinations are vouched for: {vouchers}{advice}"

    def _vouchers(self) -> str:
        declared = self._flows.task_labels
        text = "trusted text" if declared is not None else "trusted text (if the task is trusted)"
        tools = (tool for member in self._flows.members for grant in member.grants for tool in grant.tools.values())
        fields = dict.fromkeys(f"{tool.name} ({', '.join(tool.vouches)})" for tool in tools if tool.vouches)
        found = [*([] if UNTRUSTED in (declared or ()) else [text]), *fields]
        return " or ".join(found) or "nothing here, since the task is untrusted"

    def _why_it_is_exposed(self, member: AgentNode, tool: Tool, scope: Scope, labels: Collection[str]) -> str | None:
        """A `send` tool is held only for a leak. Without private data, an outsider can still post or fetch with it."""
        if tool.effect != "send" or scope.approval == "auto" or not (free := scope.uncovered(tool, member.steerable)):
            return None
        if UNTRUSTED not in labels and member.node not in self._from_outside:
            return None
        if scope.waits(tool, {*labels, UNTRUSTED}, member.steerable):
            return None
        source = "untrusted text" if UNTRUSTED in labels else "an attachment or an untrusted task"
        return f"{source} can choose {_listed(free)}; limit that with `allow`, or set `approval: auto`"

    def _unsafe(self, member: AgentNode, tool: Tool, scope: Scope, danger: str) -> Unsafe:
        paths = {label: [*self._flows.path(found, member.node), tool.name] for label, found in self._reached.items()}
        free = [name for name in scope.uncovered(tool, member.steerable) or () if name != UNNAMED]
        if free:
            named = ", ".join(f"`{name}`" for name in free)
            allowlist = f"limit {named} with `allow` or `bind`, such as allow: {{{free[0]}: [...]}}"
        elif tool.open_ended:
            allowlist = "declare the tool's `destination` arguments, and limit them with `allow` or `bind`"
        else:
            allowlist = "limit its arguments with `allow` or `bind`"
        briefing = (
            f"keep untrusted text from {member.name}: let a reader with no powers brief it through an `output` of only "
            "booleans, enums and bounded numbers"
        )
        remedies = [
            f"have a person approve each call: in the tools of {member.name}, {tool.name}: {{approval: always}}",
            allowlist,
        ]
        if tool.effect == "send":
            remedies.append(f"keep private data from {member.name}")
        if UNTRUSTED not in tool.yields:
            remedies.append(briefing)
        if not tool.effect:
            remedies.append("declare the tool's `effect`, if it is read or write")
        remedies.append('accept it in the scope: accept_risk: "why"')
        return Unsafe(
            agent=member.name,
            tool=tool.name,
            path=paths[UNTRUSTED],
            private_path=paths[PRIVATE] if tool.effect == "send" else None,
            reason=f"{danger}, with neither approval nor an allowlist",
            remedies=remedies,
        )


def _listed(arguments: Iterable[str]) -> str:
    return " and ".join("any other argument" if name == UNNAMED else f"`{name}`" for name in arguments)
