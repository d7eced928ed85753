"""How a request reaches its host: directly or through the environment's proxy, and at which addresses."""

from __future__ import annotations

import asyncio
import os
import socket
from dataclasses import dataclass
from typing import TYPE_CHECKING

from moot import CrewError, ToolError
from moot.core.proxies import proxy_for

from .addresses import is_public, is_this_machine

if TYPE_CHECKING:
    from yarl import URL

TRUST_REMEDY = "name the host in the tool's `hosts`, or set MOOT_TRUST_PROXY=1 if the proxy refuses private addresses"


@dataclass(frozen=True)
class Route:
    """The way to one host. With no `proxy` it is direct."""

    proxy: str | None = None
    address: str | None = None  # the IP address that the proxy is asked for, in place of the host's name
    public_only: bool = False
    hint: str = ""  # to add to the error if the host is not reached


def usual_route(url: URL) -> Route:
    """The route to a server that the crew's author chose. Raises ToolError if the proxy is not an HTTP one."""
    # Not aiohttp's `trust_env`, which would also send the passwords in ~/.netrc.
    try:
        proxy = None if is_this_machine(url.host) else proxy_for(str(url))
    except CrewError as error:
        raise ToolError(str(error), "unreachable") from None
    if proxy and not _is_url(proxy):  # aiohttp's own error would quote the proxy's password
        why = f"The proxy's URL is malformed; set {url.scheme.upper()}_PROXY to one such as http://proxy:3128."
        raise ToolError(why, "unreachable")
    return Route(proxy)


async def guarded_route(url: URL, *, named: bool) -> Route:
    """The route to a URL that a model chose. It reaches a private address only if the crew has `named` the host."""
    direct = Route(public_only=not named)
    proxy = usual_route(url).proxy
    if not proxy:
        return direct
    addresses = await _look_up(url)
    if not all(map(is_public, addresses)):
        return direct
    if named or url.host in addresses or os.environ.get("MOOT_TRUST_PROXY") == "1":
        return Route(proxy)
    # Given the name, the proxy would look it up again, and might get a private address. Only a tunnel can be given an
    # address instead: over plain HTTP, a proxy would then drop the name that the server needs.
    if addresses and url.scheme == "https":
        hint = f"It was asked for the address {addresses[0]}. For it to get the name, {TRUST_REMEDY}."
        return Route(proxy, addresses[0], hint=hint)
    remedy = f"use https://, {TRUST_REMEDY}" if addresses else TRUST_REMEDY
    hint = f"The proxy was not used, since it might take {url.host} to a private address; {remedy}."
    return Route(public_only=True, hint=hint)


def _is_url(text: str) -> bool:
    from yarl import URL

    try:
        return bool(URL(text).host)
    except ValueError:
        return False


async def _look_up(url: URL) -> list[str]:
    """The host's addresses, if this machine can find any. IPv4 comes first, since many proxies have nothing else."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return sorted((str(address[0]) for *_, address in found), key=lambda address: ":" in address)
