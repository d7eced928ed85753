"""`approval: auto`: a call runs unasked if its agent planned it, and no outsider chose where it goes."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from moot.core.json_data import as_json
from moot.core.labels import UNTRUSTED
from moot.core.messages import Commitment, Sighting, ToolResult, as_text
from moot.core.paths import COMMITMENT, StepPath
from moot.guard.admission import Admitted
from moot.guard.allowlist import permits
from moot.guard.mentions import Value, is_plainly_a_link, links_in, values_in
from moot.guard.scope import EMPTY
from moot.guard.session import ToolSession
from moot.guard.sources import Place, words_in
from moot.guard.tool import UNNAMED, Tool

NOTHING_UNTRUSTED = "the agent holds nothing untrusted"
MOST_OBJECTIONS, MOST_SIGHTINGS = 5, 3
LONGEST_VALUE, AROUND = 200, 120  # characters


@dataclass(frozen=True)
class Provenance:
    """Rules on the calls of one turn.

    Attributes:
        trusted: Text that is no message of the run, such as its crew's own, or an input.
        untrusted: The rest of such text.
        earlier: The results of the tools that were called earlier in the run's thread.
        values: As for `ToolGuard`, and so is `steerable`.
    """

    session: ToolSession
    turn: StepPath
    plan: Commitment
    trusted: Sequence[Place]
    untrusted: Sequence[Place]
    earlier: Sequence[ToolResult]
    values: Mapping[str, Any]
    steerable: Collection[str]

    def rule_on(self, path: StepPath, call: Admitted, labels: Collection[str]) -> Admitted:
        """The call, with why it waits or why it need not. One that need not is counted at once."""
        if asked := self.session.journal.find("approval", path):  # what is learned later does not overrule a person
            return replace(call, waits=asked.body.rule, found=asked.body.found)
        if UNTRUSTED in labels:
            call = self._judged(path, call)
        elif not call.waits:
            call = replace(call, unasked=NOTHING_UNTRUSTED)
        if not call.waits:
            self.session.cleared[path] = call.tool.name
        return call

    def _judged(self, path: StepPath, call: Admitted) -> Admitted:
        tool = call.tool
        planned, number = self.plan.calls.get(tool.name, 0), self._calls_made(tool.name, but=path) + 1
        objections = [call.waits] if call.waits else []
        if not planned:
            objections.append(f"the agent did not plan to call `{tool.name}`")
        elif number > planned:
            objections.append(f"the agent planned {planned} call(s) of `{tool.name}`, and this is call {number}")
        grounds = [f"it is call {number} of the {planned} that the agent planned"]
        unvouched: list[tuple[str, str, Value]] = []
        for argument, value, ground in self._destinations(call):
            if ground:
                grounds.append(f"`{_shown(argument)}` {ground}")
            else:
                unvouched.append((argument, "is", value))
        unvouched += [(argument, "holds", link) for argument, link in self._unvouched_links(call)]
        if not objections and not unvouched:
            return replace(call, unasked="; ".join(dict.fromkeys(grounds)))
        found = []
        for argument, verb, value in unvouched[:MOST_OBJECTIONS]:
            places = self.session.sources.untrusted_places(value, self.untrusted)
            objections.append(f"`{_shown(argument)}` {verb} {_shown(value)}, which {self._where_found(value, places)}")
            found += [_sighting(argument, value, place) for place in places[:MOST_SIGHTINGS]]
        if more := unvouched[MOST_OBJECTIONS:]:
            objections.append(f"nothing vouches for {len(more)} more value(s)")
        return replace(call, waits="; ".join(objections), found=tuple(found))

    def _calls_made(self, tool: str, but: StepPath) -> int:
        """Those that use up this turn's plan, whether or not a person was asked."""
        journal = self.session.journal
        steps = {each.step for each in journal.messages if each.kind == "tool_call" and each.to == tool}
        steps |= {step for step, name in self.session.cleared.items() if name == tool}

        def counts(step: StepPath) -> bool:
            plan = journal.find("commitment", step.turn.work(COMMITMENT))
            if not plan or plan.body.part != self.plan.part:
                return False
            return self.plan.shared or step.is_within(self.turn)

        return sum(counts(StepPath(step)) for step in steps - {but})

    def _destinations(self, call: Admitted) -> Iterator[tuple[str, Value, str | None]]:
        """Each value that says where the call goes, with its argument and what vouches for it."""
        tool, scope = call.tool, call.scope
        held = scope.held(tool, self.steerable)
        for given, data in call.shown.items():
            name = tool.argument_for(given)
            if not _is_destination(call, name) or _is_as_if_left_out(tool, name, data):
                continue
            if name in held:
                yield name, "", "is fixed by `bind`" if name in scope.bind else "passes `allow`"
            else:
                values = [*values_in(data), *_free_keys(data, tool)] or [""]  # which may mean "all" to the tool
                yield from ((name, value, self._voucher(value, by_text=self._trusts_task)) for value in values)

    def _unvouched_links(self, call: Admitted) -> Iterator[tuple[str, str]]:
        """Those in its other arguments. A plain link counts though it appears nowhere, since words can spell it out."""
        tool, scope = call.tool, call.scope
        held = scope.held(tool, self.steerable)
        rules = [rule for name, rule in scope.rules(tool) if name in held and _is_destination(call, name)]
        bound = {name: data for name, data in call.shown.items() if name in held and name in scope.bind}
        fixed = words_in(bound)
        for name, data in call.shown.items():
            if name in bound or _is_destination(call, tool.argument_for(name)):
                continue
            for link in links_in(words_in(data).text):
                is_allowed = fixed.mentions(link) or any(permits(rule, link, self.values) for rule in rules)
                if is_allowed or self._voucher(link, by_text=True):
                    continue
                if is_plainly_a_link(link) or self.session.sources.untrusted_places(link, self.untrusted):
                    yield name, link

    @property
    def _trusts_task(self) -> bool:
        """If not, an outsider could ask for any address that the crew's text and files happen to hold."""
        return UNTRUSTED not in self.session.journal.task.labels

    def _voucher(self, value: Value, *, by_text: bool) -> str | None:
        if by_text and (place := self._trusted_place(value)):
            return f"stands in {place.name}"
        tool = self.session.sources.vouching_tool(value, self.earlier)
        return tool and f"is vouched for by `{tool}`"

    def _trusted_place(self, value: Value) -> Place | None:
        own = (place for place in self.trusted if place.words.mentions(value))
        return next(own, None) or self.session.sources.trusted_place(value)

    def _where_found(self, value: Value, places: Sequence[Place]) -> str:
        if place := self._trusted_place(value):
            return f"stands in {place.name}, but with an untrusted task only `bind`, `allow` and a tool can vouch"
        if not places:
            return "no trusted text or tool vouches for"
        names = list(dict.fromkeys(place.name for place in places))
        others = [f"{len(names) - MOST_SIGHTINGS} more"] if names[MOST_SIGHTINGS:] else []
        return f"appears only in {' and '.join([*names[:MOST_SIGHTINGS], *others])}"


def _sighting(argument: str, value: Value, place: Place) -> Sighting:
    text, wanted = place.words.text, as_text(value)[:LONGEST_VALUE]
    match = re.search(re.escape(wanted), text, re.IGNORECASE)
    start, end = place.words.span_of(value) or (match.span() if match else (0, 0))
    start, end = max(0, start - AROUND), min(end, start + LONGEST_VALUE) + AROUND
    excerpt = ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")
    return Sighting(argument=argument, value=wanted, message=place.message, place=place.name, excerpt=excerpt)


def _is_destination(call: Admitted, argument: str) -> bool:
    """An argument that its schema does not name may be another name for one that is."""
    tool, destinations = call.tool, call.scope.destinations(call.tool)
    if argument in tool.arguments or argument in destinations:
        return argument in destinations
    return UNNAMED in destinations or (bool(destinations) and not tool.open_ended)


def _is_as_if_left_out(tool: Tool, argument: str, data: Any) -> bool:
    if argument in tool.parameters.get("required", ()):
        return False
    default = tool.arguments.get(argument, {}).get("default")
    return bool(data == default or (data in EMPTY and default in EMPTY))


def _free_keys(data: Any, tool: Tool) -> Iterator[str]:
    """In a mapping such as `{"ann": 20}`, a key that the schema does not name is a value too."""
    if isinstance(data, dict):
        yield from sorted(data.keys() - _field_names(tool.parameters))
    if isinstance(data, dict | list):
        for part in data.values() if isinstance(data, dict) else data:
            yield from _free_keys(part, tool)


def _field_names(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from schema.get("properties") or ()
    if isinstance(schema, dict | list):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from _field_names(part)


def _shown(value: Value) -> str:
    """In quotation marks, unless it is one word: a model's words must not pass for the guard's."""
    text = as_text(value)
    text = text if len(text) <= LONGEST_VALUE else text[:LONGEST_VALUE] + "…"
    return text if re.fullmatch(r"[^\s`\"]+", text) else as_json(text)
