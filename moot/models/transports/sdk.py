"""Through a client of the `openai` or `anthropic` SDK: an app's own, or one that holds a cloud identity."""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, urljoin, urlsplit

from typing_extensions import override

from moot.core.concurrency import call_off_loop
from moot.models.endpoint import Endpoint
from moot.models.model import sdk_of
from moot.models.transports.base import HttpError, Json, Transport, events_in
from moot.models.transports.clouds import cloud_client


class SdkTransport(Transport):
    """With no `client`, it makes that of the endpoint's cloud, from the SDK of this name, and later closes it."""

    def __init__(self, endpoint: Endpoint, sdk_name: str, client: Any = None) -> None:
        self._endpoint, self._sdk_name, self._client, self._is_ours = endpoint, sdk_name, client, client is None
        query = dict(parse_qsl(urlsplit(endpoint.url).query)) if self._is_ours else {}
        self._options = {
            "headers": dict(endpoint.headers),
            "params": query,
            "max_retries": 0,
            "follow_redirects": False,
        }

    @override
    async def open(self) -> None:
        if self._is_ours:
            self._client = await call_off_loop(cloud_client, self._endpoint, self._sdk_name)
        self._sdk = sys.modules[sdk_of(self._client) or self._sdk_name]

    @override
    async def post(self, path: str, body: Json) -> bytes:
        with self._as_http_error():
            return bytes(await self._client.post(path, body=body, cast_to=bytes, options=self._options))

    @override
    async def stream(self, path: str, body: Json) -> AsyncGenerator[Json, None]:
        with self._as_http_error():
            stream = await self._client.post(
                path,
                body=body,
                cast_to=object,
                options=self._options,
                stream=True,
                stream_cls=self._sdk.AsyncStream[object],
            )
            async with stream:
                # The SDKs hide how a stream ended, so theirs is read only where it is framed in Amazon's own way.
                is_amazons = "amazon.eventstream" in stream.response.headers.get("content-type", "")
                async for event in stream if is_amazons else events_in(stream.response.aiter_bytes()):
                    yield event

    @override
    async def get(self, path: str) -> bytes:
        with self._as_http_error():
            url = urljoin(str(self._client.base_url), path)
            return bytes(await self._client.get(url, cast_to=bytes, options=self._options))

    @override
    async def close(self) -> None:
        if self._is_ours:
            await self._client.close()

    @contextmanager
    def _as_http_error(self) -> Iterator[None]:
        try:
            yield
        except self._sdk.APIStatusError as error:
            if error.status_code < 300:
                raise
            raise HttpError(error.status_code, error.response.headers, error.response.content) from None
