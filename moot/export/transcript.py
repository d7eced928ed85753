"""Reads a run's messages as a conversation: what there is to show, and who is at work."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from moot.export import requests
from moot.export.text import Rows, clean, count, one_line, spending
from moot.messages import Message, Quote, Recalled, TaskList, plain

QUOTATIONS = re.compile(r"(?:^|/)#quotations/(.+)")  # also in a nested debate
SUMMING_UP = re.compile(r"#[^#/]*summary-\w+-\d+$")


@dataclass(frozen=True)
class Speech:
    """A block of text or JSON data. `voice` numbers the agents in the order of their first tasks."""

    speaker: str
    about: str
    body: Any
    voice: int | None = None
    tags: str = ""


@dataclass(frozen=True)
class Aside:
    """One line."""

    text: str
    tone: str = "faint"
    tags: str = ""


@dataclass
class Draft:
    """What an agent has written so far in its current attempt."""

    speaker: str
    step: str
    voice: int
    typed: bool
    text: str = ""
    doing: str | None = None


class Transcript:
    def __init__(self) -> None:
        self.messages: list[Message[Any]] = []
        self.drafts: dict[str, Draft] = {}  # by step
        self._by_id: dict[str | None, Message[Any]] = {}
        self._typed: set[str] = set()
        self._voices: dict[str | None, int] = {}

    def add(self, message: Message[Any]) -> None:
        kind, step = message.kind, message.step
        if kind == "delta":
            if step in self.drafts:
                self.drafts[step].text += message.body
            return
        self.messages.append(message)
        self._by_id[message.id] = message
        task = step.rpartition("#")[0]
        if kind == "task" and step:
            self._voices.setdefault(message.to, len(self._voices))
            if message.body.reply:
                self._typed.add(step)
        elif kind in ("model_call", "tool_call"):
            doing = f"using {message.to}" if kind == "tool_call" else _chore(step)
            voice = self._voices.get(message.sender, 0)
            self.drafts[task] = Draft(*_who(message.sender, task), voice, task in self._typed, doing=doing)
        elif kind == "tool_result":
            self.drafts.pop(f"{step}/subagent", None)  # one that failed has left no reply
        elif kind == "reply" or (kind == "model_reply" and (message.body.error or _chore(step))):
            self.drafts.pop(step if kind == "reply" else task, None)
        elif kind == "status":
            self.drafts.clear()

    def progress(self, message: Message[Any]) -> Speech | Aside | None:
        """How a message is shown while its run goes on."""
        body = message.body
        if message.kind == "tool_result":
            intent = self._by_id[message.caused_by]
            arguments = f" {one_line(intent.body.arguments, 80)}" if intent.kind == "tool_call" else ""
            outcome = one_line(f"{body.error}: {body.text}" if body.error else body.text, 80)
            return Aside(f"{message.to} → {body.name}{arguments} = {outcome}", "warning" if body.error else "faint")
        if message.kind == "model_reply" and body.error:
            again = "" if body.retry_in is None else f" (trying again in {body.retry_in:.1f} s)"
            return Aside(f"{message.sender} ← {body.model}: {one_line(body.error, 200)}{again}", "warning")
        if message.kind == "approval":
            return Aside(f"waiting: {requests.title(body)}", "warning")
        return self._said(message)

    def record(self, message: Message[Any], *, calls: bool) -> Speech | Aside | None:
        """How a message is shown afterwards, with its labels and the number that a fork is given."""
        entry = self._recorded(message, calls=calls)
        labels = f" [{', '.join(message.labels)}]" if message.labels else ""
        number = f" · message {message.seq}" if isinstance(entry, Speech) or message.kind == "post" else ""
        return entry and replace(entry, tags=labels + number)

    def _recorded(self, message: Message[Any], *, calls: bool) -> Speech | Aside | None:
        kind, body = message.kind, message.body
        if kind == "task" and not message.step:
            given = {"task": body.text, **body.inputs} if body.inputs else body.text
            return Speech(message.sender, f"to {message.to}", given)
        if kind == "attachment":
            return Aside(f"attached: {body.name}")
        if kind == "approval":
            return Speech(body.agent, f"{body.kind} {message.id}", requests.facts(body), self._voices.get(body.agent))
        if kind == "status" and body.fork_of:
            edit = f", with message {self._by_id[body.edited].seq} edited" if body.edited else ""
            return Aside(f"forked here from run {body.fork_of}{edit}", "warning")
        if kind == "status" and body.status not in ("queued", "running", "waiting", "done"):
            return Aside(f"{body.status}: {one_line(body.reason or '', 200)}", "warning")
        return (self._call(message) if calls else None) or self._said(message)

    def _said(self, message: Message[Any]) -> Speech | Aside | None:
        body = message.body
        if message.kind == "reply":
            return Speech(*_who(message.sender, message.step), plain(body), self._voices.get(message.sender))
        if message.kind == "history":
            return Aside(f"earlier in this thread: {one_line(body.task, 80)}")
        if message.kind == "recall" and body.ids:
            return Aside(f"{message.to} {_recalled(message)}")
        if message.kind == "model_call" and self._follows_compaction(message):
            return Aside(f"{message.sender} compacted its context")
        if message.kind == "post" and (speech := QUOTATIONS.search(message.step)):
            return Speech("quotations", speech[1], plain(body))
        if message.kind == "post" and message.to:
            return Speech(message.sender, f"to {message.to}", plain(body))
        if message.kind == "post" and "#" not in message.step:
            return Aside(f"{message.step} = {one_line(plain(body))}")
        if message.kind == "plan":
            return self._plan(message.sender, body)
        if message.kind == "check" and body.reason:
            what = "input" if self._by_id[message.caused_by].kind == "task" else "reply"
            return Aside(f"{body.check} rejected the {what} of {message.to}: {one_line(body.reason, 200)}", "warning")
        if message.kind == "decision":
            verdict = "answered" if body.answer is not None else "approved" if body.approve else "denied"
            words = one_line(body.answer or body.reason or "", 200)
            return Aside(f"{message.sender} {verdict} {message.caused_by}" + (words and f": {words}"), "warning")
        return None

    def _follows_compaction(self, call: Message[Any]) -> bool:
        """A retry repeats the prompt of the attempt before it, and is no new compaction."""
        if not call.body.fresh:
            return False
        earlier = (m for m in reversed(self.messages) if m.seq < call.seq and m.kind == "model_call")
        return all(m.body.prompt != call.body.prompt for m in earlier if m.step == call.step)

    def _plan(self, agent: str, tasks: TaskList) -> Speech | Aside:
        """The whole list when it is made and when it is done, and between those each step as it is ticked."""
        rows = Rows((f"[{'x' if n <= tasks.done else ' '}] {n}.", clean(step)) for n, step in enumerate(tasks.steps, 1))
        if 0 < tasks.done < len(rows):
            return Aside(f"{agent} {one_line(' '.join(rows[tasks.done - 1]))}")
        return Speech(agent, "plan, done" if tasks.done else "plan", rows, self._voices.get(agent))

    def _call(self, message: Message[Any]) -> Speech | None:
        sender, body = message.sender, message.body
        match message.kind:
            case "model_call":
                prompt = [f"[{entry.role}]\n" + "\n".join(self._parts(entry.parts)) for entry in body.prompt]
                about = ", ".join(filter(None, [message.step, _chore(message.step), "compacted" * body.fresh]))
                return Speech(f"{sender} → {body.model}", about, "\n".join(prompt))
            case "model_reply":
                about = f"{body.seconds:.1f} s" + (f" · {spending(body.usage)}" if body.usage else "")
                said = body.error or body.text or f"calls {', '.join(call.name for call in body.tool_calls)}"
                return Speech(f"{sender} ← {body.model}", about, said)
            case "tool_call":
                return Speech(f"{sender} → {body.name}", message.step, body.arguments)
            case "tool_result":
                return Speech(f"{message.to} ← {body.name}", body.error or f"{body.seconds:.1f} s", body.text)
            case "recall" if body.ids:
                return Speech(f"{message.to} ← memory", message.step, body.text)
            case "history":
                return Speech(sender, "earlier in this thread", body.text)
            case "post" if not QUOTATIONS.search(message.step):
                return Speech(sender, message.step, plain(body))
        return None

    def _parts(self, parts: tuple[str | Quote, ...]) -> Iterator[str]:
        """A prompt's parts. An earlier message that it quotes under a heading is only named."""
        for part in parts:
            if isinstance(part, str):
                yield part
            else:
                text = self._by_id[part.id].text
                yield f"<{part.heading}: {one_line(text, 60)}>" if part.heading else text[: part.limit]
                if part.limit is not None and part.limit < len(text):
                    yield f"<cut to {part.limit:,} of {len(text):,} characters>"


def _who(agent: str, step: str) -> tuple[str, str]:
    """A speaker, and the step that it is at."""
    delegated = re.fullmatch(r"(.+)#[^/]+/subagent", step)
    return (f"{agent}'s subagent", delegated[1]) if delegated else (agent, step)


def _chore(step: str) -> str | None:
    """What a model call is for, if not for its task's answer."""
    return "summing up" if SUMMING_UP.search(step) else "reflecting" if re.search(r"#reflect-\d+$", step) else None


def _recalled(message: Message[Recalled]) -> str:
    found, search = len(message.body.ids), message.step.rpartition("#")[2]
    sources = list(dict.fromkeys(message.body.sources))
    if search == "knowledge":
        return f"found {count(found, 'passage')} in {one_line(', '.join(sources), 120)}"
    what = (
        f"reflects on {count(found, 'episode')}"
        if search == "episodes"
        else f"recalled {count(found, 'memory', 'memories')}"
    )
    return f"{what} from {'runs' if sources[1:] else 'run'} {one_line(', '.join(sources), 120)}"
