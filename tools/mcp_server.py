"""How to reach an MCP server: a command to start, or a URL."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TextIO, cast

from pydantic import Field, model_validator

from moot import CrewError
from moot.core.secrets import Headers, Pairs, refuse_literal
from moot.spec import LocalPath, OneOrMany, Settings, Text, expand

from .addresses import is_this_machine
from .credentials import Secrets, Url
from .mcp_oauth import McpOAuth
from .web import CONNECT_SECONDS, configured_url

if TYPE_CHECKING:
    from mcp.client.oauth import UserAuth

MAX_EVENT_BYTES = 30_000_000  # above the guard's limit on a result, whose error is the clearer
STDERR_BYTES = 16_000

Transport = Literal["stdio", "http", "sse"]


@dataclass
class Diagnostics:
    """What we observe of a connection for ourselves, since the SDK does not report it."""

    message: str = ""  # a program's stderr, or the status of a refusal
    statuses: list[int] = field(default_factory=list)
    has_closed: Callable[[], bool] = lambda: False  # whether the one stream of its answers has ended


class McpServer(Settings):
    """An MCP server: a `command` that speaks over stdio, or the `url` of one that speaks streamable HTTP or SSE."""

    command: Annotated[tuple[Text, ...], OneOrMany] = ()
    env: Pairs = Field(default={})
    cwd: LocalPath = Field(default=Path(), validate_default=True)
    url: Url | None = None
    headers: Headers = Field(default={})
    oauth: McpOAuth | None = None
    start_timeout: float = Field(default=60, gt=0)

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command`, such as [my-server, --stdio], or `url`")
        if (self.url and self.env) or (self.command and self.headers):
            raise ValueError("`env` goes with `command`, and `headers` with `url`")
        if self.oauth and (self.command or "authorization" in map(str.lower, self.headers)):
            raise ValueError("`oauth` goes with `url`, in place of an Authorization header")
        for before, word in pairwise(("", *self.command)):
            name, _, value = word.partition("=")
            refuse_literal(name, value)
            is_value = before.startswith("-") and "=" not in before and not word.startswith("-")
            refuse_literal(before if is_value else "", word)
        return self

    def secrets(self) -> Secrets:
        """What the variables in these settings hold."""
        return Secrets(self.command, self.env, self.url, self.headers, self.oauth and self.oauth.client_secret)

    def ready(self) -> None:
        """Raise CrewError if a variable is not set, the URL is bad or the program is missing."""
        self.secrets()
        if self.url:
            configured_url(self.url)
            self.auth()
        else:
            self._program()

    def auth(self) -> UserAuth | None:
        """What sends its OAuth tokens, if it has any. Nothing is opened yet."""
        return self.oauth.auth(self.url) if self.oauth and self.url else None

    def transports(self) -> list[Transport]:
        """The ways in which it may speak, the likeliest first."""
        if not self.url:
            return ["stdio"]
        return ["sse", "http"] if configured_url(self.url).path.rstrip("/").endswith("/sse") else ["http", "sse"]

    def open(
        self, transport: Transport, auth: UserAuth | None, secrets: Secrets, diagnostics: Diagnostics
    ) -> AbstractAsyncContextManager[Any]:
        """The SDK's streams to it. Each token that is sent joins `secrets`."""
        return (
            self._over_http(self.url, transport, auth, secrets, diagnostics)
            if self.url
            else self._over_stdio(diagnostics)
        )

    def _program(self) -> str:
        if not self.cwd.is_dir():
            raise CrewError(f"there is no folder {self.cwd}")
        name = os.path.expanduser(expand(self.command[0]))  # noqa: PTH111 (a Path would drop the leading ./)
        path = expand(self.env["PATH"]) if "PATH" in self.env else None
        if found := shutil.which(name if Path(name).name == name else self.cwd / name, path=path):
            return str(Path(found).absolute())
        remedy = "write the command as a list of words" if " " in name else "install it, or give its path"
        raise CrewError(f"cannot find the program '{self.command[0]}'; {remedy}")

    @asynccontextmanager
    async def _over_stdio(self, diagnostics: Diagnostics) -> AsyncIterator[Any]:
        from mcp import StdioServerParameters, stdio_client

        arguments, env = list(map(expand, self.command[1:])), {name: expand(text) for name, text in self.env.items()}
        child = StdioServerParameters(command=self._program(), args=arguments, env=env, cwd=self.cwd)
        with tempfile.TemporaryFile() as stderr:
            try:
                async with stdio_client(child, errlog=cast(TextIO, stderr)) as streams:
                    replies: Any = streams[0]
                    diagnostics.has_closed = lambda: not replies.statistics().open_send_streams
                    yield streams
            finally:
                stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - STDERR_BYTES))
                diagnostics.message = stderr.read().decode(errors="replace").strip()

    @asynccontextmanager
    async def _over_http(
        self, setting: str, transport: Transport, auth: UserAuth | None, secrets: Secrets, diagnostics: Diagnostics
    ) -> AsyncIterator[Any]:
        import httpx2
        from mcp.client.sse import sse_client
        from mcp.client.streamable_http import streamable_http_client

        async def note_token(request: httpx2.Request) -> None:
            if auth:
                secrets.add(request.headers.get("Authorization", "").removeprefix("Bearer "), "[token]")

        async def note_status(response: httpx2.Response) -> None:
            diagnostics.statuses.append(response.status_code)
            diagnostics.message = f"HTTP {response.status_code} {response.reason_phrase}" if response.is_error else ""
            if transport == "sse" and response.request.method == "GET":
                diagnostics.has_closed = lambda: response.is_closed
            if response.status_code == 401 and "Authorization" not in response.request.headers and not auth:
                diagnostics.message += ". To sign in, add `oauth: true`, or a token under `headers`"

        url = configured_url(setting)
        client = httpx2.AsyncClient(
            headers={name: expand(value).strip() for name, value in self.headers.items()},
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            trust_env=not is_this_machine(url.host),
            auth=auth,
            event_hooks={"request": [note_token], "response": [note_status]},
        )
        if transport == "sse":
            opening = sse_client(
                str(url), httpx_client_factory=lambda *_, **__: client, max_sse_event_size=MAX_EVENT_BYTES
            )
            async with opening as streams:
                yield streams
        else:
            opening = streamable_http_client(
                str(url), http_client=client, max_sse_event_size=MAX_EVENT_BYTES, keep_open_on_network_error=True
            )
            async with client, opening as streams:
                yield streams
