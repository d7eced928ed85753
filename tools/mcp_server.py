"""How to reach an MCP server: a command to start, or a URL."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Self, TextIO, cast

from pydantic import Field, model_validator

from moot import CrewError
from moot.spec import LocalPath, OneOrMany, Settings, Text, expand

from .addresses import is_this_machine
from .credentials import Headers, Pairs, Secrets, Url, refuse_literal
from .web import CONNECT_SECONDS, configured_url

MAX_EVENT_BYTES = 30_000_000  # above the guard's limit on a result, whose error is the clearer
STDERR_BYTES = 16_000


class McpServer(Settings):
    command: Annotated[tuple[Text, ...], OneOrMany] = ()
    env: Pairs = Field(default={})
    cwd: LocalPath = Field(default=Path(), validate_default=True)
    url: Url | None = None
    headers: Headers = Field(default={})
    start_timeout: float = Field(default=60, gt=0)

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command`, such as [my-server, --stdio], or `url`")
        if self.env if self.url else self.headers:
            raise ValueError("`env` goes with `command`, and `headers` with `url`")
        for before, word in pairwise(("", *self.command)):
            name, _, value = word.partition("=")
            refuse_literal(name, value)
            is_value = before.startswith("-") and "=" not in before and not word.startswith("-")
            refuse_literal(before if is_value else "", word)
        return self

    def secrets(self) -> Secrets:
        return Secrets(self.command, self.env, self.url, self.headers)

    def ready(self) -> None:
        self.secrets()
        if self.url:
            configured_url(self.url)
        else:
            self._program()

    def transport(self, clues: list[str]) -> AbstractAsyncContextManager[Any]:
        """What might explain a failure is added to `clues`."""
        return self._over_http(self.url, clues) if self.url else self._over_stdio(clues)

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
    async def _over_stdio(self, clues: list[str]) -> AsyncIterator[Any]:
        from mcp import StdioServerParameters, stdio_client

        arguments, env = list(map(expand, self.command[1:])), {name: expand(text) for name, text in self.env.items()}
        child = StdioServerParameters(command=self._program(), args=arguments, env=env, cwd=self.cwd)
        with tempfile.TemporaryFile() as stderr:
            try:
                async with stdio_client(child, errlog=cast(TextIO, stderr)) as streams:
                    yield streams
            finally:
                stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - STDERR_BYTES))
                clues.append(stderr.read().decode(errors="replace").strip())

    @asynccontextmanager
    async def _over_http(self, setting: str, clues: list[str]) -> AsyncIterator[Any]:
        import httpx2
        from mcp.client.streamable_http import streamable_http_client

        async def note_refusal(response: httpx2.Response) -> None:  # the SDK's error leaves the status out
            clues[:] = [f"HTTP {response.status_code} {response.reason_phrase}"] if response.is_error else []

        url = configured_url(setting)
        client = httpx2.AsyncClient(
            headers={name: expand(value).strip() for name, value in self.headers.items()},
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            trust_env=not is_this_machine(url.host),
            event_hooks={"response": [note_refusal]},
        )
        transport = streamable_http_client(
            str(url), http_client=client, max_sse_event_size=MAX_EVENT_BYTES, keep_open_on_network_error=True
        )
        async with client, transport as streams:
            yield streams
