"""One HTTP request and its response, within a size limit. Redirects are left to the caller."""

from __future__ import annotations

import socket
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from moot import CrewError, ToolError
from moot.spec import expand

from .addresses import is_public, is_this_machine

if TYPE_CHECKING:
    from aiohttp import ClientHandlerType, ClientRequest, ClientResponse
    from yarl import URL

CONNECT_SECONDS = 10
MAX_REDIRECTS = 10
USER_AGENT = "Mozilla/5.0 (compatible; Moot)"

# `proxy` is the environment's, if it names one. `public` is direct, and to public addresses alone.
Route = Literal["proxy", "direct", "public"]


class Lost(ToolError):
    """The request may have arrived, but no whole response did."""


@dataclass(frozen=True)
class Response:
    status: int
    summary: str
    location: str | None  # where it redirects to
    media_type: str
    charset: str | None
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


def parse_url(text: str, base: URL | None = None) -> URL | None:
    """None for anything but an HTTP URL."""
    from yarl import URL

    try:
        url = base.join(URL(text)) if base else URL(text)
        return url if url.scheme in ("http", "https") and url.host and url.port else None
    except ValueError:
        return None


def configured_url(setting: str) -> URL:
    if url := parse_url(expand(setting).strip()):
        return url
    raise CrewError(f"{setting} must be a URL that starts with http:// or https://")


async def request(
    method: str,
    url: URL,
    *,
    max_bytes: int,
    headers: Mapping[str, str] | None = None,
    json: Any = None,
    route: Route = "proxy",
) -> Response:
    """Raises ToolError, which is `Lost` if the server may have acted."""
    import aiohttp

    refused: list[str] = []

    def open_socket(address: Any) -> socket.socket:
        # This is the very address that is dialled, so no second lookup can swap it.
        family, kind, protocol, _, (host, *_) = address
        if route == "public" and not is_public(host):
            refused.append(host)
            raise OSError("not a public address")
        return socket.socket(family, kind, protocol)

    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(socket_factory=open_socket),
        timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
        headers={"User-Agent": USER_AGENT},
        proxy=_proxy(url) if route == "proxy" else None,
        middlewares=[_only_once],
        max_field_size=65536,  # some sites' security policies outgrow the default
    )
    try:
        async with session, session.request(method, url, headers=headers, json=json, allow_redirects=False) as reply:
            return await _read(reply, max_bytes)
    except aiohttp.InvalidURL:
        raise ToolError(f"{url.host} is not a valid host.", "bad_arguments") from None
    except aiohttp.ClientHttpProxyError as error:
        raise ToolError(f"The proxy refused to reach {url.host}: HTTP {error.status}.", "unreachable") from None
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        if refused:
            why = f"{url.host} is not a public address, and the tool's `hosts` does not name it."
            raise ToolError(why, "not_allowed") from None
        raise ToolError(str(error), "unreachable") from None
    except aiohttp.ClientError as error:
        raise Lost(f"The response from {url.host} is broken ({type(error).__name__}).") from None


async def _only_once(request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
    """aiohttp would repeat a PUT or DELETE whose connection drops."""
    import aiohttp

    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):
        raise Lost(f"{request.url.host} closed the connection without an answer.") from None


async def _read(reply: ClientResponse, max_bytes: int) -> Response:
    summary = f"HTTP {reply.status} {reply.reason or ''}".strip()
    location = reply.headers.get("Location") if reply.status in (301, 302, 303, 307, 308) else None
    body = bytearray()
    while not location and (chunk := await reply.content.read(65536)):  # decompressed piece by piece
        body += chunk
        if len(body) > max_bytes:
            raise ToolError(f"The response ({summary}) is over the limit of {max_bytes:,} bytes.", "too_large")
    return Response(reply.status, summary, location, reply.content_type, reply.charset, bytes(body))


def _proxy(url: URL) -> str | None:
    # Not aiohttp's `trust_env`, which would also send the passwords in ~/.netrc.
    from urllib.request import getproxies, proxy_bypass

    return None if is_this_machine(url.host) or proxy_bypass(url.host or "") else getproxies().get(url.scheme)
