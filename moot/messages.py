"""The vocabulary of a run. These models, as JSON, are the store format."""

from __future__ import annotations

import base64
import mimetypes
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from pydantic import VERSION, BaseModel, ConfigDict, Field
from pydantic_core import from_json, to_json, to_jsonable_python

from moot.errors import CrewError, StoreError

T = TypeVar("T")

# pydantic 2.12, which CrewAI pins, cannot serialise a model that has not been built yet.
DEFER_BUILD = not VERSION.startswith("2.12.")
READ_MORE = "read_more"
MAX_BYTES = 20_000_000
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=DEFER_BUILD)


class Message(Record, Generic[T]):
    """One entry of a run's journal. `id` is unique within the run, and `step` is its logical path."""

    id: str
    run: str
    seq: int
    kind: str
    sender: str
    to: str | None = None
    step: str
    body: T
    labels: tuple[str, ...] = ()
    caused_by: str | None = None
    at: float

    @property
    def text(self) -> str:
        """The body as a reader is shown it."""
        return self.body.text if isinstance(self.body, Textual) else as_text(self.body)


class Textual(Record):
    text: str = ""


class Usage(Record):
    """`input_tokens` includes those read from and written to a provider's cache. An unknown cost is None."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = None

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


def further_calls(reported: Usage) -> int:
    """An attempt counts as one call, unless a member from another framework reports that it made more."""
    return max(0, reported.calls - 1)


class Quote(Record):
    """An earlier message, by reference, the heading that it is shown under, and how much of it is shown."""

    id: str
    heading: str | None = None
    limit: int | None = None


class Task(Textual):
    sees: tuple[Quote, ...] = ()
    delivered: tuple[Quote, ...] = ()
    reply: str | None = None
    inputs: dict[str, Any] = Field(default_factory=dict)
    crew: str | None = None  # on a run's own task: the fingerprint of the crew that it was given to
    thread: str | None = None
    eval: str | None = None  # the eval that the run is part of, which gives it memories of its own
    simulated: bool = False  # its `act` tools do not run
    output: dict[str, Any] | None = None  # the schema of `reply`, for a process that lacks the caller's class
    deps: bool = False  # its app gave it some
    via: str | None = None  # "serve", "batch" or "interop", if it is not the operator's own


class Earlier(Textual):
    """An earlier exchange of the run's thread."""

    task: str


class Recalled(Textual):
    """The memories or passages that a search found."""

    ids: list[str] = []
    sources: list[str] = []


class Attachment(Textual):
    """A file given with a task: its text, or an image as base64."""

    name: str
    media_type: str = "text/plain"
    image: str | None = None

    @classmethod
    def read(cls, path: str | Path) -> Attachment:
        path = Path(path)
        try:
            with path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise CrewError(f"cannot attach {path}: {error.strerror}") from None
        if len(data) > MAX_BYTES:
            raise CrewError(f"cannot attach {path}: it is over the limit of 20 MB")
        media_type = mimetypes.guess_type(path.name)[0]
        if media_type in IMAGE_TYPES:
            return cls(name=path.name, media_type=media_type, image=base64.b64encode(data).decode())
        try:
            return cls(name=path.name, text=data.decode("utf-8-sig"))
        except UnicodeDecodeError:
            raise CrewError(f"cannot attach {path}: save it as UTF-8 text, or as PNG, JPEG, GIF or WebP") from None


class Entry(Record):
    """One turn of a prompt. A tag marks a reply that was `kept` through a compaction, or words that we put in."""

    role: Literal["system", "user", "assistant", "tool"]
    parts: tuple[str | Quote, ...]
    tag: Literal["kept", "digest", "reminder"] | None = None


class ModelCall(Record):
    """An attempt about to be made. Unless `fresh`, `prompt` holds only what was added since the last reply."""

    model: str
    prompt: tuple[Entry, ...]
    fresh: bool = False
    reserved: Usage


class ToolCall(Record):
    """`arguments` is the model's own text when that was not a JSON object."""

    id: str
    name: str
    arguments: dict[str, Any] | str


class ModelReply(Textual):
    """How an attempt ended. One with an `error` counts towards usage and is never replayed."""

    model: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    stop: Literal["end", "length", "refusal"] = "end"
    usage: Usage | None = None
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    native: list[dict[str, Any]] | None = None  # the provider's own form, kept when it must be sent back unchanged
    error: str | None = None
    retry_in: float | None = None  # seconds until the next attempt, if there will be one
    seconds: float = 0


class ToolResult(Textual):
    call_id: str
    name: str
    error: str | None = None
    cut: int | None = None  # how many characters of it a prompt shows, if not all
    simulated: bool = False
    seconds: float = 0


class Checked(Record):
    """What an agent's checks made of its input or a reply. With no `reason`, they passed it."""

    check: str | None = None
    reason: str | None = None


class TaskList(Record):
    """An agent's plan, and how many of its steps are done."""

    steps: list[str]
    done: int = 0


class Pending(Record):
    """What a run waits for a person to settle. `reason` is the agent's own, and `rule` is why the guard held a call."""

    id: str = ""
    kind: Literal["approval", "question", "plan", "in_doubt"]
    agent: str
    tool: str | None = None
    arguments: dict[str, Any] = {}
    reason: str
    rule: str | None = None

    def refuses(self, decision: Decision) -> str | None:
        """Why this decision does not settle it. Any request may be denied."""
        if decision.approve and self.kind != "in_doubt" and (decision.answer is not None) != (self.kind == "question"):
            return f"{self.id} " + (
                "is a question; answer it" if self.kind == "question" else "must be approved or denied"
            )
        return None


class Decision(Record):
    """A person's word on something pending. An `answer` is the reply to a question, or a doubtful call's result."""

    approve: bool = True
    reason: str | None = None
    answer: str | None = None


class Status(Record):
    """A stretch of the run began or ended."""

    status: str
    reason: str | None = None
    output: Any = None
    missing: tuple[str, ...] = ()
    budget: dict[str, float] = Field(default_factory=dict)
    fork_of: str | None = None  # the run that all earlier messages were copied from
    edited: str | None = None  # the one of those that a person changed


BODIES: dict[str, type[Record]] = {
    "task": Task,
    "attachment": Attachment,
    "model_call": ModelCall,
    "model_reply": ModelReply,
    "tool_call": ToolCall,
    "tool_result": ToolResult,
    "history": Earlier,
    "recall": Recalled,
    "check": Checked,
    "plan": TaskList,
    "approval": Pending,
    "decision": Decision,
    "status": Status,
}
KINDS = (*BODIES, "reply", "post", "warning", "delta")


def page_of(result: Message[ToolResult], offset: int, length: int) -> tuple[str, str]:
    """Part of a tool's result, and a note on what follows it."""
    text, end = result.body.text, offset + length
    more = f'{READ_MORE}(result="{result.id}", offset={end})'
    if end >= len(text):
        return text[offset:], ""
    if not length:
        return "", f"[Cleared to save room. {more} shows it again.]"
    return text[offset:end], f"\n[Cut at {end:,} of {len(text):,} characters. {more} gives the next part.]"


def dump_message(message: Message[Any]) -> str:
    # Only our own bodies leave out their defaults: a protocol's may be read back without its type.
    slim = message.kind in BODIES
    return message.model_dump_json(exclude={"run"}, exclude_defaults=slim, by_alias=True)


def load_message(run: str, data: str) -> Message[Any]:
    try:
        fields = from_json(data)
        if body_type := BODIES.get(fields["kind"]):
            fields["body"] = body_type.model_validate(fields["body"])
        return Message(**fields | {"run": run})
    except (ValueError, LookupError, TypeError):
        raise StoreError(f"the store holds a damaged message of run {run}; restore it from a backup") from None


def plain(value: Any, fallback: Callable[[Any], Any] | None = None) -> Any:
    """A value as JSON data, which is how it would come back from the store."""
    return to_jsonable_python(value, inf_nan_mode="null", fallback=fallback)


def as_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else to_json(value, fallback=str).decode()


def well_formed(text: str) -> str:
    """Join split surrogate pairs and replace lone halves, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
