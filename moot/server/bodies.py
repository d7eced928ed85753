"""What the routes take and give. Nothing here can hold a definition, a path or a model's endpoint."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue, model_validator
from pydantic_core import PydanticSerializationError, to_json

from moot.core.messages import Pending, Usage
from moot.runtime.steering import LONGEST

LARGEST = 2**62  # of a number that a query may give
MOST_FILES = 100


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("expected printable text")
    return text


def _fits_a_url(id: str) -> str:
    if id in (".", ".."):
        raise ValueError("a run with this id could not be reached by URL; choose another")
    return id


Name = Annotated[str, Field(max_length=200), AfterValidator(_printable)]
RunId = Annotated[Name, Field(min_length=1, pattern="^[^/]+$"), AfterValidator(_fits_a_url)]
Status = Literal["queued", "running", "waiting", "done", "failed", "stopped", "cancelled", "interrupted"]


class Body(BaseModel):
    """A request's JSON body."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _can_be_stored(cls, data: Any) -> Any:
        if isinstance(data, bytes):
            raise ValueError("send it with the header Content-Type: application/json")
        try:
            to_json(data)
        except PydanticSerializationError:
            raise ValueError("it is nested too deeply, or holds half of a surrogate pair") from None
        return data


class Lenient(Body):
    """Part of another API's request. Its clients send settings for sampling and tools, which a crew has of its own."""

    model_config = ConfigDict(extra="ignore")


class Said(Body):
    """One message of a conversation that the caller keeps itself."""

    role: Literal["user", "assistant"]
    content: str


class File(Body):
    """A file to attach."""

    name: Annotated[Name, Field(min_length=1)] = Field(description="Its suffix says what kind of file it is.")
    content: str = Field(description="Its bytes, in base64.")


class Start(Body):
    """A run to start."""

    crew: str = Field(description="The name of a served crew.")
    task: str = ""
    inputs: dict[str, JsonValue] = {}
    scope: Name | None = None
    id: RunId | None = Field(None, description="Your own id. Sending it again starts no second run.")
    thread: Annotated[Name, Field(min_length=1)] | None = None
    history: list[Said] = []
    attachments: list[File] = Field([], max_length=MOST_FILES)


class Settle(Body):
    """A decision on what a run waits for."""

    approve: bool | None = Field(None, description="May be left out if there is an answer.")
    reason: str | None = None
    answer: str | None = None


class Steer(Body):
    """A message for the agents of a run."""

    text: str = Field(description=f"At most {LONGEST:,} characters.")


class Resume(Body):
    """How a run is to go on."""

    budget: dict[str, float] = Field({}, description="New totals, such as `calls`.")


class Fork(Resume):
    """Where a new run parts from this one."""

    at: str | int = Field(description="A message's id or `seq`, a step, or `task`.")
    edit: JsonValue = None
    model: str | None = Field(None, description="The name of a model that a served crew uses.")
    id: RunId | None = None


class Listed(BaseModel):
    """A run, as lists show it."""

    run: str
    scope: str
    crew: str
    title: str
    status: str
    usage: Usage
    created: float


class Page(BaseModel):
    """Some of the runs that match."""

    runs: list[Listed]
    next: int | None = Field(description="The `before` of the next page.")


class Waiting(Listed):
    """A run, with the requests that it waits for."""

    pending: list[Pending]
    command: str | None = Field(None, description="What continues it, if it is decided and this server will not.")


class ServedCrew(BaseModel):
    """A crew that this server runs."""

    name: str
    description: str | None
    protocol: str
    inputs: dict[str, Any] = Field(description="A JSON Schema.")
    needs_scope: bool
    models: list[str]
