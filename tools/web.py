"""One HTTP request and its response, within a size limit. Redirects are left to the caller."""

from __future__ import annotations

import socket
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from moot import CrewError, ToolError
from moot.spec import expand

from .addresses import is_public
from .routes import Route, usual_route

if TYPE_CHECKING:
    from aiohttp import ClientHandlerType, ClientRequest, ClientResponse
    from yarl import URL

CONNECT_SECONDS = 10
MAX_REDIRECTS = 10
USER_AGENT = "Mozilla/5.0 (compatible; Moot)"


class ResponseLost(ToolError):
    """The request may have arrived, but no whole response did."""


@dataclass(frozen=True)
class Response:
    """An HTTP response, read whole. `summary` is its status in words."""

    status: int
    summary: str
    location: str | None  # where it redirects to
    media_type: str
    charset: str | None
    body: bytes

    @property
    def text(self) -> str:
        """The body as UTF-8."""
        return self.body.decode(errors="replace")

    @property
    def ok(self) -> bool:
        """Whether the status is 2xx."""
        return 200 <= self.status < 300


def parse_url(text: str, base: URL | None = None) -> URL | None:
    """An HTTP URL, which may be relative to `base`. None for any other text."""
    from yarl import URL

    try:
        url = base.join(URL(text)) if base else URL(text)
        return url if url.scheme in ("http", "https") and url.host and url.port else None
    except ValueError:
        return None


def configured_url(setting: str) -> URL:
    """The URL in a setting, with its variables filled in. Raises CrewError if it is not an HTTP one."""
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
    route: Route | None = None,
) -> Response:
    """Send one request. Raises ToolError, which is `ResponseLost` if the server may have acted."""
    import aiohttp

    route = route or usual_route(url)
    refused: list[str] = []
    target, options = url, dict[str, Any]()
    if route.address:  # the server is still asked for the name, and its certificate must be for that
        target, options = url.with_host(route.address), {"server_hostname": url.raw_host}
        headers = {**(headers or {}), "Host": url.host_port_subcomponent or ""}

    def open_socket(address: Any) -> socket.socket:
        # This is the very address that is dialled, so no second lookup can swap it.
        family, kind, protocol, _, (host, *_) = address
        if route.public_only and not is_public(host):
            refused.append(host)
            raise OSError("not a public address")
        return socket.socket(family, kind, protocol)

    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(socket_factory=open_socket),
        timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
        headers={"User-Agent": USER_AGENT},
        proxy=route.proxy,
        middlewares=[_only_once],
        max_field_size=65536,  # some sites' security policies outgrow the default
    )
    try:
        async with (
            session,
            session.request(method, target, headers=headers, json=json, allow_redirects=False, **options) as reply,
        ):
            return await _read(reply, max_bytes)
    except aiohttp.InvalidURL:
        raise ToolError(f"{url.host} is not a valid host.", "bad_arguments") from None
    except aiohttp.ClientHttpProxyError as error:
        hint = "Put its login in the proxy's URL." if error.status == 407 else route.hint
        why = f"The proxy refused to reach {url.host}: HTTP {error.status}. {hint}"
        raise ToolError(why.strip(), "unreachable") from None
    except aiohttp.ClientProxyConnectionError as error:
        why = f"The proxy at {error.host}:{error.port} cannot be reached; check it, or add {url.host} to NO_PROXY."
        raise ToolError(why, "unreachable") from None
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        if refused:
            why = f"{url.host} is not a public address, and the tool's `hosts` does not name it."
            raise ToolError(why, "not_allowed") from None
        why = f"{error}. {route.hint}" if route.hint and not route.proxy else str(error)
        raise ToolError(why, "unreachable") from None
    except aiohttp.ClientError as error:
        raise ResponseLost(f"The response from {url.host} is broken ({type(error).__name__}).") from None


async def _only_once(request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
    """aiohttp would repeat a PUT or DELETE whose connection drops."""
    import aiohttp

    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):
        raise ResponseLost(f"{request.url.host} closed the connection without an answer.") from None


async def _read(reply: ClientResponse, max_bytes: int) -> Response:
    summary = f"HTTP {reply.status} {reply.reason or ''}".strip()
    location = reply.headers.get("Location") if reply.status in (301, 302, 303, 307, 308) else None
    body = bytearray()
    while not location and (chunk := await reply.content.read(65536)):  # decompressed piece by piece
        body += chunk
        if len(body) > max_bytes:
            raise ToolError(f"The response ({summary}) is over the limit of {max_bytes:,} bytes.", "too_large")
    return Response(reply.status, summary, location, reply.content_type, reply.charset, bytes(body))
