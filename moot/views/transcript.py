"""A run's tree as a conversation: what there is to say of each message."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from moot.core.messages import Commitment, Decision, Finding, Message, Quote, TaskList, plain
from moot.core.paths import HISTORY
from moot.views import requests
from moot.views.text import Rows, clean, count, fields, one_line, spending, visible
from moot.views.tree import Event, Tree, Turn
from moot.views.votes import how_settled

SIDE_CONVERSATIONS = {"summary": "summing up", "reflection": "reflecting", "commitment": "planning", None: ""}
REUSED = "reused from another candidate's run"


@dataclass(frozen=True)
class Speech:
    """A block of text or JSON data. `voice` is its turn's, if an agent is speaking."""

    speaker: str
    about: str
    body: Any
    voice: int | None = None
    tags: str = ""


@dataclass(frozen=True)
class Aside:
    """One line. A terminal cuts a `faint` one to its width, and wraps a `note` or a `warning`."""

    text: str
    tone: str = "faint"
    tags: str = ""


class Transcript(Tree):
    """A tree that puts the messages that were added to it into words, for a terminal or a document."""

    def progress(self, message: Message[Any]) -> Speech | Aside | None:
        """How a message is shown while its run goes on."""
        event, body = self.events[message.id], message.body
        if message.kind == "tool_result":
            intent = event.call and event.call.start
            arguments = f" {one_line(intent.body.arguments, 80)}" if intent else ""
            outcome = one_line(f"{body.error}: {body.text}" if body.error else body.text, 80)
            return Aside(f"{message.to} → {body.name}{arguments} = {outcome}", "warning" if body.error else "faint")
        if message.kind == "model_reply" and body.error:
            again = "" if body.retry_in is None else f" (trying again in {body.retry_in:.1f} s)"
            return Aside(f"{message.sender} ← {body.model}: {one_line(body.error, 200)}{again}", "warning")
        if message.kind == "approval":
            return Aside(f"waiting: {requests.title(body)}", "warning")
        return _brief_entry(event)

    def record(self, message: Message[Any], *, calls: bool) -> Iterator[Speech | Aside]:
        """How a message is shown afterwards, with its labels and the number that a fork is given."""
        event = self.events[message.id]
        if message.kind == "tool_call" and message.body.unasked:
            why = " ".join(visible(message.body.unasked).split())
            yield Aside(f"{message.sender} called {message.body.name} unasked: {why}", "note")
        entry = self._source_entry(event) if message.id in self._sources else self._entry(event, calls=calls)
        if entry:
            labels = f" [{', '.join(message.labels)}]" if message.labels else ""
            number = f" · message {message.seq}" if isinstance(entry, Speech) or message.kind == "post" else ""
            yield replace(entry, tags=labels + number)

    @cached_property
    def _sources(self) -> set[str]:
        """The ids of the messages that a request points to. Only `record` asks, once the tree is whole."""
        asked = (message.body for message in self.messages if message.kind == "approval" and message.body.found)
        return {id for request in asked for id in requests.sources(request, self.messages)}

    def _source_entry(self, event: Event) -> Speech:
        """A message that a request points to is always shown whole, and with nothing in it invisible."""
        message = event.message
        entry = self._entry(event, calls=True)
        if not isinstance(entry, Speech):
            about = f"attached {message.body.name}" if message.kind == "attachment" else message.step
            entry = Speech(message.sender, about, message.text)
        return replace(entry, body=_spelt_out(entry.body))

    def _entry(self, event: Event, *, calls: bool) -> Speech | Aside | None:
        message, body = event.message, event.message.body
        match message.kind:
            case "task" if event.turn is self.root:
                given = {"task": body.text, **body.inputs} if body.inputs else body.text
                return Speech(message.sender, f"to {message.to}", given)
            case "attachment":
                return Aside(f"attached: {body.name}")
            case "approval":
                facts = requests.facts(body, self.messages)
                return Speech(body.agent, f"{body.kind} {message.id}", facts, event.turn.voice)
            case "status" if body.fork_of:
                edit = f", with message {self.events[body.edited].message.seq} edited" if body.edited else ""
                return Aside(f"forked here from run {body.fork_of}{edit}", "warning")
            case "status" if body.status not in ("queued", "running", "waiting", "done"):
                return Aside(f"{body.status}: {one_line(body.reason or '', 200)}", "warning")
        return (self._full_entry(event) if calls else None) or _brief_entry(event)

    def _full_entry(self, event: Event) -> Speech | None:
        message, sender, body = event.message, event.message.sender, event.message.body
        match message.kind:
            case "model_call":
                prompt = [f"[{entry.role}]\n" + "\n".join(self._parts(entry.parts)) for entry in body.prompt]
                purpose = SIDE_CONVERSATIONS[event.step.side_conversation]
                notes = ["compacted" if body.fresh else "", REUSED if body.reused else ""]
                about = ", ".join(filter(None, [message.step, purpose, *notes]))
                return Speech(f"{sender} → {body.model}", about, "\n".join(prompt))
            case "model_reply":
                used = f" · {spending(event.call.usage)}" if event.call and body.usage else ""
                said = body.error or body.text or f"calls {', '.join(call.name for call in body.tool_calls)}"
                return Speech(f"{sender} ← {body.model}", f"{body.seconds:.1f} s{used}", said)
            case "tool_call":
                return Speech(f"{sender} → {body.name}", message.step, body.arguments)
            case "tool_result":
                outcome = body.traceback or body.text
                return Speech(f"{message.to} ← {body.name}", body.error or f"{body.seconds:.1f} s", outcome)
            case "recall" if body.ids:
                return Speech(f"{message.to} ← memory", message.step, body.text)
            case "history" if body.text:
                return Speech(sender, "earlier in this thread", body.text)
            case "post" if not (event.note == "quotations" or _vote_aside(event)):
                return Speech(sender, message.step, plain(body))
        return None

    def _parts(self, parts: tuple[str | Quote, ...]) -> Iterator[str]:
        """A prompt's parts. An earlier message that it quotes under a heading is only named."""
        for part in parts:
            if isinstance(part, str):
                yield part
            elif self.events[part.id].step == HISTORY:
                yield "<the conversation so far>"
            elif part.span:
                yield f"<{count(part.span[1] - part.span[0], 'earlier message')}>"
            else:
                text = self.events[part.id].message.text
                yield f"<{part.heading}: {one_line(text, 60)}>" if part.heading else text[: part.limit]
                if part.limit is not None and part.limit < len(text):
                    yield f"<cut to {part.limit:,} of {len(text):,} characters>"


def place(turn: Turn) -> str:
    """The step that a turn is shown under. A subagent's is that of the turn that it works for."""
    call = turn.step.delegating_call
    return call.turn if call else turn.step


def activity(turn: Turn) -> str:
    """What a turn that is at work is doing, if not writing its answer."""
    call = next(call for call in reversed(turn.calls) if call.start and call.kind != "approval")
    if call.start and call.kind == "tool_call":
        return f"using {call.start.to}"
    return SIDE_CONVERSATIONS[call.step.side_conversation]


def where_found(finding: Finding) -> str:
    """A finding's file and page, as far as they are known."""
    page = f"page {finding.page}" if isinstance(finding.page, int) else finding.page
    return ", ".join(filter(None, [finding.file, page]))


def _brief_entry(event: Event) -> Speech | Aside | None:
    """What is shown of a message both during its run and afterwards."""
    message, body, turn = event.message, event.message.body, event.turn
    match message.kind:
        case "reply":
            return Speech(turn.speaker, place(turn), plain(body), turn.voice)
        case "steer":
            return Speech(message.sender, "to the run", body)
        case "history" if body.task:
            before = f" (and {body.runs - 1:,} before it)" if body.runs > 1 else ""
            return Aside(f"earlier in this thread: {one_line(body.task, 80)}{before}")
        case "recall" if body.ids:
            return Aside(f"{message.to} {_recalled(event)}")
        case "model_call" if body.reused:
            return Aside(f"{message.sender} → {body.model}: {REUSED}")
        case "model_call" if event.call and event.call.follows_compaction:
            return Aside(f"{message.sender} compacted its context")
        case "post" if event.note == "quotations":
            return Speech("quotations", turn.key, plain(body))
        case "post" if aside := _vote_aside(event):
            return aside
        case "post" if message.to:
            return Speech(message.sender, f"to {message.to}", plain(body))
        case "post" if message is turn.reply:
            return Aside(f"{message.step} = {one_line(plain(body))}")
        case "plan":
            return _plan(turn, body)
        case "commitment":
            return Aside(f"{message.sender} {_planned(body)}", "note")
        case "check" if body.reason:
            what = "input" if event.cause and event.cause.message is turn.task else "reply"
            return Aside(f"{body.check} rejected the {what} of {message.to}: {one_line(body.reason, 200)}", "warning")
        case "check" if body.findings:
            return Speech("sources", place(turn), "\n".join(map(_found, body.findings)))
        case "decision":
            words = one_line(body.answer or body.reason or "", 200)
            decided = f"{message.sender} {_verdict(body)} {message.caused_by}"
            return Aside(f"{decided}: {words}" if words else decided, "warning")
    return None


def _vote_aside(event: Event) -> Aside | None:
    """A vote's note of an abstention, or of how it ended."""
    if event.note == "abstained":
        return Aside(f"{event.turn.speaker} abstained from {event.turn.step}", "warning")
    if event.note == "vote" and (words := how_settled(plain(event.message.body))):
        return Aside(f"{event.turn.step}: {words}" if event.turn.step else words, "note")
    return None


def _spelt_out(value: Any) -> Rows:
    return Rows((visible(label), visible(text.expandtabs())) for label, text in fields(value))


def _planned(plan: Commitment) -> str:
    calls = ", ".join(f"{count(times, 'call')} of {tool}" for tool, times in plan.calls.items())
    if not calls:
        return "planned no calls"
    return f"planned at most {calls}" + (", shared among its turns" if plan.shared else "")


def _found(finding: Finding) -> str:
    where = where_found(finding)
    what = f"{finding.field} = {finding.text}" if finding.field else f'"{finding.text}"'
    return f"{finding.status}{f' ({where})' if where else ''}: {one_line(what, 120)}"


def _verdict(decision: Decision) -> str:
    if decision.answer is not None:
        return "answered"
    return "approved" if decision.approve else "denied"


def _plan(turn: Turn, tasks: TaskList) -> Speech | Aside:
    """The whole list when it is made and when it is done, and between those each step as it is ticked."""
    rows = Rows((f"[{'x' if n <= tasks.done else ' '}] {n}.", clean(step)) for n, step in enumerate(tasks.steps, 1))
    if 0 < tasks.done < len(rows):
        return Aside(f"{turn.agent} {one_line(' '.join(rows[tasks.done - 1]))}")
    return Speech(turn.agent, "plan, done" if tasks.done else "plan", rows, turn.voice)


def _recalled(event: Event) -> str:
    found, sources = len(event.message.body.ids), list(dict.fromkeys(event.message.body.sources))
    names = one_line(", ".join(sources), 120)
    runs = f"runs {names}" if len(sources) > 1 else f"run {names}"
    match event.step.work_name:
        case "knowledge":
            return f"found {count(found, 'passage')} in {names}"
        case "episodes":
            return f"reflects on {count(found, 'episode')} from {runs}"
    return f"recalled {count(found, 'memory', 'memories')} from {runs}"
