"""Straight through aiohttp: the way of every request that has a key, or needs none."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from importlib import import_module
from typing import TYPE_CHECKING
from urllib.parse import urljoin, urlsplit

from pydantic_core import to_json
from typing_extensions import override

from moot.core.concurrency import call_off_loop
from moot.models.endpoint import Endpoint
from moot.models.transports.base import CONNECT_SECONDS, HttpError, Json, Transport, events_in, route_to

if TYPE_CHECKING:
    from aiohttp import ClientResponse

HEADERS = {"accept": "application/json", "content-type": "application/json", "user-agent": "moot"}


class DirectTransport(Transport):
    """`base` is the address that paths are added to. It may be changed between requests."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    @override
    async def open(self) -> None:
        endpoint = self._endpoint
        self.base, query = endpoint.base, urlsplit(endpoint.url).query
        self._query = f"?{query}" if query else ""
        self._headers = {**HEADERS, **endpoint.credentials, **endpoint.headers}
        await call_off_loop(import_module, "aiohttp")
        self._proxy, certificates = await call_off_loop(route_to, self.base)
        import aiohttp

        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=certificates),
            timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    @override
    async def post(self, path: str, body: Json) -> bytes:
        async with await self._send("POST", self.base + path, to_json(body)) as response:
            return await response.read()

    @override
    async def stream(self, path: str, body: Json) -> AsyncGenerator[Json, None]:
        async with await self._send("POST", self.base + path, to_json(body)) as response:
            async for event in events_in(response.content.iter_any()):
                yield event

    @override
    async def get(self, path: str) -> bytes:
        async with await self._send("GET", urljoin(self.base, path), None) as response:
            return await response.read()

    @override
    async def close(self) -> None:
        await self._session.close()

    async def _send(self, method: str, url: str, data: bytes | None) -> ClientResponse:
        # The headers are not the session's, since aiohttp sends those to a proxy too.
        response = await self._session.request(
            method, url + self._query, data=data, headers=self._headers, proxy=self._proxy, allow_redirects=False
        )
        if response.status < 300:
            return response
        async with response:
            raise HttpError(response.status, response.headers, await response.read())
