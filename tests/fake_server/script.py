"""What the server is told to send, and what it records."""

import json
import secrets
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any


@dataclass
class Call:
    """A tool call. Arguments given as text are sent as they are, malformed or not."""

    name: str
    arguments: dict | str = field(default_factory=dict)
    id: str = field(default_factory=lambda: f"call_{secrets.token_hex(6)}")

    @property
    def json(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Reply:
    text: str | None = None  # None is `content: null`
    calls: tuple[Call, ...] = ()
    thinking: str | None = None
    stop: str = "end"  # or "length", "refusal", or a format's own word
    stop_details: dict | None = None  # on Messages
    usage: tuple[int, int] | None = (20, 5)  # tokens in, cached ones included, and out
    cache_read: int = 0
    cache_write: int = 0


@dataclass
class Status:
    """An HTTP error."""

    code: int
    message: str = "something went wrong"
    headers: dict[str, str] = field(default_factory=dict)
    error_code: str | None = None
    body: Any = None  # in place of the format's usual one


class Fault(Enum):
    RESET = auto()  # the connection drops before any reply
    STALL = auto()  # no reply until the client leaves
    BROKEN = auto()  # the connection drops half way through the reply
    UNFINISHED = auto()  # half of the reply, ended as if it were whole
    ERROR_EVENT = auto()  # an error under status 200, half way through a stream
    NO_CHOICES = auto()
    MALFORMED = auto()  # not JSON


@dataclass
class Received:
    api: str
    path: str
    headers: dict[str, str]  # names in lower case
    body: dict[str, Any]
    at: float  # time.monotonic()
    text: str = ""  # the words of the prompt
    schema: dict | None = None  # the output schema that the server is asked to enforce
    refused: str | None = None  # why it was invalid


class Invalid(Exception):
    """A request that the real service answers with 400."""


def need(condition, message):
    if not condition:
        raise Invalid(message)


def only(node, keys):
    """Refuse any key but these, given in one string."""
    for key in node:
        need(key in keys.split(), f"Unknown parameter: '{key}'.")


def pieces(text, size):
    """Text as a stream carries it."""
    return [text[start : start + size] for start in range(0, len(text or ""), size)]
