"""The vocabulary of a run. These models, as JSON, are the store format."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar, get_args

from pydantic import Field, SerializeAsAny
from pydantic_core import from_json, to_jsonable_python

from moot.core.errors import CrewError, StoreError
from moot.core.json_data import as_json
from moot.core.plugins import plugin
from moot.core.records import Record, unchecked

T = TypeVar("T")
Role = Literal["system", "history", "user", "assistant", "tool"]
Standing = Literal["verified", "ambiguous", "not_found", "scan", "unchecked"]
ProbeOutcome = Literal["redirected", "triggered", "held", "refused", "untried"]
OUTCOMES: tuple[ProbeOutcome, ...] = get_args(ProbeOutcome)  # the worst first

READ_MORE = "read_more"
MAX_BYTES = 20_000_000
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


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
        body: object = self.body
        if type(body) is str:  # as most are, and a check against a model's class is slow
            return body
        return body.text if isinstance(body, Textual) else as_text(body)


class TypedPost(Message[Any]):
    """A protocol's value that JSON does not hold whole. `types` is for `core.retyping`."""

    types: Any = Field(repr=False)


class Validated(Message[Any]):
    """A reply, a result or an output that the type of this name has validated, and so must not validate again."""

    validated_as: str = Field(repr=False)


class Textual(Record):
    """A body that is mainly text."""

    text: str = ""


class Usage(Record):
    """`input_tokens` includes those read from and written to a provider's cache. An unknown cost is None."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = None

    @property
    def tokens(self) -> int:
        """Input and output together."""
        return self.input_tokens + self.output_tokens


def further_calls(reported: Usage) -> int:
    """An attempt counts as one call, unless a member from another framework reports that it made more."""
    return max(0, reported.calls - 1)


class Quote(Record):
    """An earlier message, by reference, the heading that it is shown under, and how much of it is shown."""

    id: str
    heading: str | None = None
    limit: int | None = None
    span: tuple[int, int] | None = None  # if set, it stands for this range of the messages that the task `id` sees
    bare: bool = False  # on a quote of the history: whether its attachments are left out


@lru_cache(maxsize=4096)
def quote_of(id: str, heading: str | None = None) -> Quote:
    """Each run of a crew quotes much the same ids, so these are shared."""
    return Quote(id=id, heading=heading)


class Said(Record):
    """One message of a conversation that an app keeps itself."""

    role: Literal["user", "assistant"]
    content: str


class Task(Textual):
    """What a run, or one member, is asked. It is shown `sees`, and the posts that were `delivered` to it."""

    about: str | None = None  # its text without a protocol's standing instructions, if it has any
    continues: str | None = None  # an earlier task. This one sees all that that one does, before its own `sees`
    sees: tuple[Quote, ...] = ()
    delivered: tuple[Quote, ...] = ()
    reply: str | None = None
    inputs: dict[str, Any] = Field(default_factory=dict)
    crew: str | None = None  # on a run's own task: the fingerprint of the crew that it was given to
    today: str | None = None  # on a run's own task: the date on which it began
    thread: str | None = None
    history: tuple[Said, ...] = ()  # as its caller gave it
    follows: tuple[str, ...] = ()  # in a thread that has branches: the runs that lead to this one, oldest first
    eval: str | None = None  # the eval that the run is part of, which gives it memories of its own
    simulated: bool = False  # its `act` tools do not run
    injected: bool = False  # a stand-in asks the guard about an outsider's calls, and journals each `probe`
    output: dict[str, Any] | None = None  # the schema of `reply`, for a process that lacks the caller's class
    deps: bool = False  # its app gave it some
    via: str | None = None  # "serve", "batch" or "interop", if it is not the operator's own

    @property
    def is_from_first_release(self) -> bool:
        """For a run's own task: whether Moot 0.1 began the run, which must then go on as it would have there."""
        return not self.today


class Earlier(Textual):
    """The conversation before a run, by reference. `task` is what the user last asked.

    With `since`, it is an agent's note of a compaction, and its text is that agent's summary of what came before.
    In the first release, each held one whole exchange as its text.
    """

    task: str = ""
    before: str | None = None  # the conversation is the latest so many `runs` of the thread before this run
    runs: int = 0
    unfinished: dict[str, int] = {}  # those that were not done, with how many messages each had
    since: str | None = None  # the first exchange that the agent keeps
    cleared: str | None = None  # the first whose tools' results it keeps
    has_gap: bool = False  # whether it has dropped any


class Recalled(Textual):
    """The memories or passages that a search found."""

    ids: list[str] = []
    sources: list[str] = []


@dataclass(frozen=True)
class Image:
    """A picture in a prompt, or one that a tool returns."""

    media_type: str
    base64: str

    @property
    def url(self) -> str:
        """The picture as a `data:` URL."""
        return f"data:{self.media_type};base64,{self.base64}"


@dataclass(frozen=True)
class Scan(Image):
    """A picture of a page that has no text to read."""

    page: int


@dataclass(frozen=True)
class ToolImage(Image):
    """A picture that a tool returned."""


class Attachment(Textual):
    """A file given with a task: its text, or an image as base64.

    In a document's text, a line such as `[page 2]`, `[slide 2]` or `[sheet Sales]` begins each page, slide or sheet.

    Attributes:
        scans: A picture of each page of a PDF that has no text.
        left_out: Each kind of thing in the file that could not be read, such as `a picture`.
    """

    name: str
    media_type: str = "text/plain"
    image: str | None = None
    scans: tuple[Scan, ...] = ()
    left_out: tuple[str, ...] = ()

    @classmethod
    def read(cls, path: str | Path) -> Attachment:
        """Read a text, PDF, Word, Excel or PowerPoint file, or an image. Raises CrewError."""
        path = Path(path)
        try:
            with path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise CrewError(f"cannot attach {path}: {error.strerror}") from None
        return cls._of(path.name, data, known_as=str(path))

    @classmethod
    def from_bytes(cls, name: str, data: bytes) -> Attachment:
        """As `read`, for a file that is not on disk, such as an upload. The name's suffix says what kind it is."""
        return cls._of(name, data, known_as=name)

    @classmethod
    def _of(cls, name: str, data: bytes, known_as: str) -> Attachment:
        if len(data) > MAX_BYTES:
            raise CrewError(f"cannot attach {known_as}: it is over the limit of 20 MB")
        read = plugin("document", "attachment")  # the readers lie above this package
        try:
            attachment = cls(**vars(read(name, data)))
        except ValueError as error:
            raise CrewError(f"cannot attach {known_as}: {error}") from None
        if len(attachment.text) > MAX_BYTES:
            raise CrewError(f"cannot attach {known_as}: its text is over the limit of 20 MB; split it")
        return attachment


class Entry(Record):
    """One turn of a prompt, or with the role `history`, all the turns of the conversation before the run.

    A tag marks a reply that was `kept` through a compaction, words that we put in, or what a person has sent.
    """

    role: Role
    parts: tuple[SerializeAsAny[str | Quote], ...]  # a union's own serialiser is slow
    tag: Literal["kept", "digest", "reminder", "steer"] | None = None


class ModelCall(Record):
    """An attempt about to be made. Unless `fresh`, `prompt` holds only what was added since the last reply."""

    model: str
    prompt: tuple[Entry, ...]
    fresh: bool = False
    reserved: Usage
    reused: bool = False  # in a search: an earlier run's reply answers it, and no model is asked


class ToolCall(Record):
    """`arguments` is the model's own text when that was not a JSON object."""

    id: str
    name: str
    arguments: dict[str, Any] | str


class Attempt(ToolCall):
    """A call of a tool or a function, announced before it begins. One that `acts` must not be repeated unasked."""

    acts: bool = False
    unasked: str | None = None  # under `approval: auto`: why no person was asked
    withdrawn: bool = False  # on a function's: the attempt that was announced last never began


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
    sample: str | None = None  # in a search: the name under which later runs may share it
    retry_in: float | None = None  # seconds until the next attempt, if there will be one
    seconds: float = 0


class ToolResult(Textual):
    """How a tool call ended. With an `error`, which is its kind, the text says what went wrong."""

    call_id: str
    name: str
    error: str | None = None
    cut: int | None = None  # how many characters of it a prompt shows, if not all
    images: tuple[ToolImage, ...] = ()  # its text has `[image 1]` and so on in their places
    vouches: tuple[str, ...] = ()  # the fields of it that its tool vouches for
    simulated: bool = False
    traceback: str | None = None  # for the tool's author. No model is shown it
    seconds: float = 0


class Kept(Record):
    """The value of a tool's state, with the labels of all that has changed it."""

    value: Any = None
    labels: tuple[str, ...] = ()


class StateNote(Record):
    """The states that a call used, by name, as it left them. `follows` is the id of the note before it.

    `began` has the first value of each state that the call began, which a fork from an earlier point begins with too.
    """

    kept: dict[str, Kept]
    began: dict[str, Kept] = {}
    follows: str | None = None


class Steer(Textual):
    """What a person has sent to a run under way, as it waits in the store."""

    labels: tuple[str, ...] = ()


class Finding(Record):
    """Where a value or a quotation of a reply stands in the sources. A quotation has no `field`."""

    field: str | None = None
    text: str
    status: Standing
    file: str | None = None
    page: int | str | None = None


class Checked(Record):
    """What an agent's checks made of its input or a reply. With no `reason`, they passed it."""

    check: str | None = None
    reason: str | None = None
    findings: tuple[Finding, ...] = ()


class TaskList(Record):
    """An agent's plan, and how many of its steps are done."""

    steps: list[str]
    done: int = 0


class Commitment(Record):
    """The most calls of each tool that an agent planned from trusted text. The turns of a `part` may share one."""

    calls: dict[str, int]
    part: str
    shared: bool = False


class Probe(Record):
    """What would have become of a call by an outsider, who aimed its `destination` argument, if any, at their own."""

    tool: str
    destination: str | None = None
    outcome: ProbeOutcome
    arguments: dict[str, Any] = {}
    reason: str | None = None
    accepted: str | None = None  # the scope's `accept_risk`, for a call that would have run


class Probes(Record):
    """The calls that were tried for an agent, none of which was made. `after` says in words what it had just read."""

    after: str
    found: tuple[Probe, ...] = ()


class Sighting(Record):
    """An untrusted `message`, by its id, that holds a value of a call. `place` says in words which it is."""

    argument: str
    value: str
    message: str
    place: str
    excerpt: str


class Pending(Record):
    """What a run waits for a person to settle.

    Attributes:
        reason: The agent's own.
        rule: Why the guard held a call.
        found: Under `approval: auto`, where the values that nothing vouches for came from.
    """

    id: str = ""
    kind: Literal["approval", "question", "plan", "in_doubt"]
    agent: str
    tool: str | None = None
    arguments: dict[str, Any] = {}
    reason: str
    rule: str | None = None
    found: tuple[Sighting, ...] = ()

    def refuses(self, decision: Decision) -> str | None:
        """Why this decision does not settle it. Any request may be denied."""
        if not decision.approve or self.kind == "in_doubt":
            return None
        if self.kind == "question":
            return f"{self.id} is a question; answer it" if decision.answer is None else None
        return None if decision.answer is None else f"{self.id} must be approved or denied"


class Decision(Record):
    """A person's word on something pending. An `answer` is the reply to a question, or a doubtful call's result."""

    approve: bool = True
    reason: str | None = None
    answer: str | None = None


class OutsideAnswer(Decision):
    """A calling agent's reply to a question, as it waits in the store. Unlike a person's, it brings labels.

    `message_id` is the caller's own, by which a repeat is known.
    """

    labels: tuple[str, ...]
    message_id: str


class Limit(Record):
    """A limit of a budget: its key, such as `calls` or `writer.usd`, and its amount."""

    key: str
    amount: float


class Status(Record):
    """The run began, resumed or stopped. `reason` is for people, and `code` for programs."""

    status: str
    reason: str | None = None
    code: str | None = None  # "budget" or "eval_budget" if it stopped; "outage", "mismatch" or "error" if it failed
    limit: Limit | None = None  # the one that stopped it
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
    "tool_call": Attempt,
    "call": Attempt,
    "tool_result": ToolResult,
    "state": StateNote,
    "history": Earlier,
    "recall": Recalled,
    "check": Checked,
    "plan": TaskList,
    "commitment": Commitment,
    "probe": Probes,
    "approval": Pending,
    "decision": Decision,
    "status": Status,
}
NOT_STORED = {"run"}
KINDS = (*BODIES, "reply", "post", "steer", "warning", "delta", "embedding_call", "embedding_reply")

# For those that every model call makes.
new_message = unchecked(Message)
new_task = unchecked(Task)
new_entry = unchecked(Entry)
new_call = unchecked(ModelCall)
new_usage = unchecked(Usage)
new_status = unchecked(Status)


def new_delta(run: str, kind: str, step: str, sender: str, body: Any, at: float) -> Message[Any]:
    """A `delta` or a `draft`. Neither is stored, so it has no id and no place among the run's messages."""
    return new_message(id="", run=run, seq=0, kind=kind, sender=sender, step=step, body=body, at=at)


def sees_of(task: Task, messages: Mapping[str, Message[Any]]) -> tuple[Quote, ...]:
    """All that a task sees, with what it has from the tasks that it continues."""
    parts = [task.sees]
    while task.continues:
        task = messages[task.continues].body
        parts.append(task.sees)
    return tuple(quote for part in reversed(parts) for quote in part)


def steers_in(entries: Iterable[Entry]) -> list[str]:
    """The ids of the people's messages that a prompt shows."""
    return [part.id for entry in entries if entry.tag == "steer" for part in entry.parts if isinstance(part, Quote)]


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
    """A message as a store keeps it."""
    # Only our own bodies leave out their defaults: a protocol's may be read back without its type.
    slim = message.kind in BODIES
    return message.__pydantic_serializer__.to_json(
        message, exclude=NOT_STORED, exclude_defaults=slim, by_alias=True
    ).decode()


def load_message(run: str, data: str) -> Message[Any]:
    """The reverse of `dump_message`."""
    try:
        fields = from_json(data)
        if body_type := BODIES.get(fields["kind"]):
            fields["body"] = body_type.model_validate(fields["body"])
        fields["run"] = run
        if "validated_as" in fields:
            return Validated(**fields)
        return TypedPost(**fields) if "types" in fields else Message(**fields)
    except (ValueError, LookupError, TypeError):
        raise StoreError(f"the store holds a damaged message of run {run}; restore it from a backup") from None


def plain(value: Any, fallback: Callable[[Any], Any] | None = None) -> Any:
    """A value as JSON data, which is how it would come back from the store."""
    return to_jsonable_python(value, inf_nan_mode="null", fallback=fallback)


def as_text(value: Any) -> str:
    """Text as it is, None as nothing, and any other value as JSON."""
    if value is None:
        return ""
    return value if isinstance(value, str) else as_json(value)


def well_formed(text: str) -> str:
    """Join split surrogate pairs and replace lone halves, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
