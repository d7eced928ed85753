"""An agent behind A2A as a crew file names it, and what the engine needs of a connection to it."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Protocol
from urllib.parse import urlsplit

from pydantic import Field, StringConstraints, field_validator, model_validator

from moot.core.errors import CrewError, ModelError, MootError
from moot.core.messages import Image
from moot.core.plugins import plugin, require
from moot.core.secrets import Headers, refuse_literal
from moot.core.settings import ENV_REFERENCE, Settings, Text, expand
from moot.core.shapes import Schema
from moot.guard.scope import Scope
from moot.guard.tool import Tool

CANCEL_SECONDS = 3
# A turn, as the guard's rules see it. Its address is fixed, but that does not clear it as an allowlist would: whoever
# is at that address can write the untrusted text that steers what they are sent.
SENDING = Tool("a2a", "", {"properties": {"to": {}}}, lambda: None, validate=dict, effect="send", destination=["to"])
MAY_LEAK = "it is to be sent private data, and untrusted text may have steered which"


class RemoteAgent(Settings):
    """Where an agent behind A2A is, and how to sign in to it. `url` is its base, or its card."""

    shorthand: ClassVar[Schema] = {"type": "string"}

    url: Text
    token: Text | None = None
    headers: Headers = {}
    timeout: float = Field(default=600, gt=0)
    approval: Literal["always"] | None = None
    accept_risk: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] | None = None

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            url: str,
            token: str | None = None,
            headers: Mapping[str, str] = ...,
            timeout: float = 600,
            approval: Literal["always"] | None = None,
            accept_risk: str | None = None,
        ) -> None: ...

    @model_validator(mode="before")
    @classmethod
    def _from_url(cls, data: Any) -> Any:
        return {"url": data} if isinstance(data, str) else data

    @field_validator("url")
    @classmethod
    def _is_fixed(cls, url: str) -> str:
        refuse_literal("url", url)
        if "{" in ENV_REFERENCE.sub("", url):
            raise ValueError("a run cannot choose this address; write it out, or give it as ${VARIABLE}")
        if not ENV_REFERENCE.search(url):
            _check_address(url)
        return url

    @field_validator("token")
    @classmethod
    def _is_not_spelt_out(cls, token: str | None) -> str | None:
        if token is not None and not ENV_REFERENCE.fullmatch(token):
            raise ValueError("the crew is stored with each run, so give the token as ${VARIABLE}")
        return token

    def waits(self, labels: Collection[str]) -> str | None:
        """Why a person must approve a message with these labels before it is sent."""
        why = Scope(approval=self.approval, accept_risk=self.accept_risk).waits(SENDING, labels, steerable=())
        return why and ("it has `approval: always`" if self.approval else MAY_LEAK)

    def address(self) -> str:
        """Its URL, with variables filled in. Raises CrewError."""
        url = expand(self.url).strip()
        try:
            _check_address(url)
        except ValueError as problem:
            raise CrewError(f"{self.url}: {problem}") from None
        return url

    def all_headers(self) -> dict[str, str]:
        """With the token, and with variables filled in. Raises CrewError."""
        written = self.headers | ({"Authorization": f"Bearer {self.token}"} if self.token else {})
        headers = {name: expand(value).strip() for name, value in written.items()}
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise CrewError(f"the header {name} must be one line of ASCII; check {written[name]}")
        return headers

    def ready(self) -> None:
        """Raise CrewError if this machine lacks the SDK or a variable. Nothing is contacted."""
        require("a2a.client", "a2a")
        self.address()
        self.all_headers()

    def connect(self) -> AbstractAsyncContextManager[Connection]:
        """Read its card. Raises ModelError, or CrewError as `ready` does."""
        self.ready()
        connecting: AbstractAsyncContextManager[Connection] = plugin("remote", "a2a")(self)
        return connecting

    async def cancel(self, task: str) -> bool:
        """Ask it to cancel a task, and say whether it has."""
        try:
            async with asyncio.timeout(CANCEL_SECONDS), self.connect() as connection:
                return (await connection.cancel(task)).state == "canceled"
        except (MootError, TimeoutError):
            return False


def _check_address(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not url.isprintable() or re.search(r"\s", url):
        raise ValueError("expected the address of an agent or its card, such as https://example.com/agent")


@dataclass(frozen=True)
class Progress:
    """How a message to a remote agent stands. One that it answered at once is `completed`, and has no `task`."""

    state: str  # working, completed, input-required, auth-required, failed, rejected or canceled
    text: str = ""  # its reply, its question, or why it stopped
    data: str = ""  # the reply's last part that is data, as JSON
    task: str = ""
    context: str = ""
    stamp: tuple[str, str] = ("", "")  # the time of its status, and the id of that status's message


class NotTaken(ModelError):
    """A request certainly had no effect: it never left, or it was turned away."""


class TaskLost(ModelError):
    """The remote agent does not know a task that it had begun."""


class TooLong(ModelError):
    """What the remote agent sent is over the limit."""


class Connection(Protocol):
    """What the entry point `moot.remotes` opens. Each method raises ModelError."""

    async def send(self, id: str, parts: Sequence[str | Image], task: str, context: str) -> Progress:
        """Send a message, which begins a task unless it names one. It does not wait for the work."""

    async def get(self, task: str) -> Progress:
        """How a task stands."""

    async def cancel(self, task: str) -> Progress:
        """Ask for a task to be cancelled."""
