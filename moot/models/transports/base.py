"""What a wire format asks of a transport, and what both transports share."""

from __future__ import annotations

import json
import os
import re
import ssl
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterable, Mapping
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import from_json

from moot.core.errors import CrewError
from moot.core.messages import well_formed
from moot.core.proxies import proxy_for

Json = dict[str, Any]

CONNECT_SECONDS = 10
THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
DONE = "[DONE]"  # the `type` of the event with which a stream says that it is whole
LINE_END = re.compile(rb"\r\n|\n|\r(?!\Z)")


class HttpError(Exception):
    """A response whose status is not a success."""

    def __init__(self, status: int, headers: Mapping[str, str], content: bytes) -> None:
        super().__init__(status)
        self.status, self.headers, self.text = status, headers, content.decode(errors="replace")


class Transport(ABC):
    """Carries JSON to one server, on one event loop. It makes one attempt, and follows no redirect."""

    @abstractmethod
    async def open(self) -> None:
        """Get ready. Raises CrewError."""

    @abstractmethod
    async def post(self, path: str, body: Json) -> bytes:
        """The body of the response. Raises HttpError, or whatever the connection failed with."""

    @abstractmethod
    def stream(self, path: str, body: Json) -> AsyncGenerator[Json, None]:
        """The response's events. It raises as `post` does."""

    @abstractmethod
    async def get(self, path: str) -> bytes:
        """As `post`, for a path from the server's root."""

    @abstractmethod
    async def close(self) -> None:
        """Close its connections."""


async def events_in(chunks: AsyncIterable[bytes]) -> AsyncGenerator[Json, None]:
    """Each server-sent event's data. Its `type` is the event's name if it has none of its own."""
    name, data = b"", list[bytes]()
    async for line in _lines(chunks):
        field, _, value = line.partition(b":")
        if field == b"data":
            data.append(value.strip())
        elif field == b"event":
            name = value.strip()
        elif not line:
            if text := b"\n".join(data):
                event = {"type": DONE} if text == DONE.encode() else json.loads(text)
                yield {"type": name.decode(), **event} if name else event
            name, data = b"", []


async def _lines(chunks: AsyncIterable[bytes]) -> AsyncGenerator[bytes, None]:
    rest = b""
    async for chunk in chunks:
        *lines, rest = LINE_END.split(rest + chunk)
        for line in lines:
            yield line
    yield rest.strip()
    yield b""  # the last event may lack its blank line


def parsed(text: str | bytes) -> Any:
    """JSON can hold half a surrogate pair anywhere, and the journal cannot."""
    try:
        return from_json(text)
    except ValueError:
        return from_json(well_formed(json.dumps(json.loads(text), ensure_ascii=False)))


def route_to(url: str) -> tuple[str | None, ssl.SSLContext]:
    """The proxy for an address, and the certificates to trust on the way there. Raises CrewError."""
    address = urlsplit(url)
    if address.scheme == "http" and address.hostname in THIS_MACHINE:
        return None, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # no time is spent on loading certificates
    return proxy_for(url), _trusted_certificates()


def _trusted_certificates() -> ssl.SSLContext:
    file, folder = os.environ.get("SSL_CERT_FILE") or None, os.environ.get("SSL_CERT_DIR") or None
    if not file and not folder and sys.platform in ("darwin", "win32"):
        import truststore  # there, OpenSSL does not see the system's own

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return ssl.create_default_context(cafile=file, capath=folder)
    except OSError as error:
        raise CrewError(f"SSL_CERT_FILE names {file}, which is no file of PEM certificates ({error})") from None
