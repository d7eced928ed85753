"""`fetch_url`: the readable text of a web page."""

from __future__ import annotations

import asyncio
import html
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, Field
from typing_extensions import override

from moot import Context, Tool, ToolError, Toolkit, tool
from moot.core.charsets import page_charset
from moot.core.messages import MAX_BYTES
from moot.documents.document import Unreadable
from moot.documents.text import text_of
from moot.spec import OneOrMany, Text

from .routes import guarded_route
from .web import MAX_REDIRECTS, Response, parse_url, request

if TYPE_CHECKING:
    from yarl import URL

HOST = re.compile(r"\*|((\*\.)?[a-z\d_-]+(\.[a-z\d_-]+)*|\[[a-f\d:.]+\])(:\d{1,5})?", re.ASCII)
TITLE = re.compile(rb"<title\b[^<>]{0,200}>([^<]{1,1000})", re.IGNORECASE)


def _host(pattern: str) -> str:
    if not HOST.fullmatch(pattern.lower()):
        raise ValueError('expected a host, such as example.com, "*.example.com", localhost:8000, "[::1]" or "*"')
    return pattern.lower()


class FetchUrl(Toolkit):
    """Reads web pages."""

    hosts: Annotated[tuple[Annotated[Text, AfterValidator(_host)], ...], Field(min_length=1), OneOrMany] | None = None
    max_bytes: int = Field(default=5_000_000, gt=0, le=MAX_BYTES)

    @override
    def tools(self) -> Mapping[str, Tool]:
        fetch = tool(
            self._fetch,
            name="fetch_url",
            effect="send",
            destination=["url"],
            allow={"url": self.hosts} if self.hosts and "*" not in self.hosts else {},
            idempotent=True,
            yields=["untrusted"],
            timeout=30,
        )
        return {"": fetch}

    async def _fetch(self, url: Annotated[str, Field(max_length=8000)], context: Context) -> str:
        """Read a web page or document as text.

        Args:
            url: Its whole URL, starting with https:// or http://.
        """
        address = parse_url(url)
        if not address or address.user or address.password:
            raise ToolError("Give a whole URL that starts with https:// or http://, with no login.", "bad_arguments")
        for _ in range(MAX_REDIRECTS + 1):
            route = await guarded_route(address, named=self._lists_host(address))
            response = await request("GET", address, max_bytes=self.max_bytes, route=route)
            if not response.location:
                return await asyncio.to_thread(_page, address, response)
            address = parse_url(response.location, address)
            if not address or address.user or address.password or not context.permits("url", str(address)):
                raise ToolError(f"It redirects to {response.location[:200]}, which you may not read.", "not_allowed")
        raise ToolError(f"It redirects more than {MAX_REDIRECTS} times.")

    def _lists_host(self, url: URL) -> bool:
        """Whether `hosts` has this very host, and not just a pattern that fits it."""
        host = url.host_subcomponent or ""
        return "*" not in host and not {host, f"{host}:{url.port}"}.isdisjoint(self.hosts or ())


def _page(url: URL, response: Response) -> str:
    if not response.ok:
        raise ToolError(f"{url} answered {response.summary}.", "http_error")
    try:
        kind = url.suffix if response.media_type.endswith("/octet-stream") else response.media_type
        text = text_of(response.body, kind, response.charset, str(url))
    except Unreadable as error:  # its remedy is for someone who has the file
        raise ToolError(f"{url} cannot be read: {error.problem}.", "unreadable") from None
    found = TITLE.search(response.body) if "html" in response.media_type else None
    written = found[1].decode(response.charset or page_charset(response.body) or "utf-8", "replace") if found else ""
    title = " ".join(html.unescape(written).split())
    page = f"URL: {url}\n\n{text or '[The page has no text.]'}"
    return f"Title: {title}\n{page}" if title else page
