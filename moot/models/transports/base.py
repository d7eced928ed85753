"""What a wire format asks of a transport, and what both transports share."""

from __future__ import annotations

import json
import os
import re
import ssl
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterable, Iterator, Mapping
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
    reader = _EventReader()
    async for chunk in chunks:
        for event in reader.feed(chunk):
            yield event
    for event in reader.end():
        yield event


class _EventReader:
    def __init__(self) -> None:
        self._rest = self._name = b""
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> Iterator[Json]:
        """The events that this chunk completes."""
        text = self._rest + chunk
        *lines, self._rest = LINE_END.split(text) if b"\r" in text else text.split(b"\n")
        for line in lines:
            field, _, value = line.partition(b":")
            if field == b"data":
                self._data.append(value.strip())
            elif field == b"event":
                self._name = value.strip()
            elif not line:
                name, data = self._name, b"\n".join(self._data)
                self._name, self._data = b"", []
                if data:
                    yield {"type": name.decode(), **_event(data)} if name else _event(data)

    def end(self) -> Iterator[Json]:
        """The last event, which may lack its blank line."""
        self._rest = self._rest.strip()
        return self.feed(b"\n\n")


def _event(data: bytes) -> Any:
    try:
        return from_json(data)
    except ValueError:  # perhaps for half of a surrogate pair, whose other half comes next
        return {"type": DONE} if data == DONE.encode() else json.loads(data)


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
