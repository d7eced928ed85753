"""`web_search`: through ddgs, which needs no key, or Tavily or SearXNG."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, StringConstraints, ValidationError, model_validator
from typing_extensions import override

from moot import Tool, ToolError, Toolkit, tool
from moot.spec import expand

from .credentials import MAX_ERROR, Secret, Secrets, Url
from .web import Response, configured_url, request

TAVILY, TAVILY_KEY = "https://api.tavily.com", "${TAVILY_API_KEY}"
MAX_BYTES = 2_000_000
MAX_SNIPPET = 1000
NOTHING = "No results. Try other words."

Query = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=400), Field(description="A few key words.")
]


class Hit(BaseModel):
    """One search result."""

    url: str | None = None
    title: str | None = None
    content: str | None = None


class Hits(BaseModel):
    """The part of a reply that Tavily and SearXNG have in common."""

    results: list[Hit]
    unresponsive_engines: list[Any] = []


class WebSearch(Toolkit):
    """Searches the web."""

    engine: Literal["ddgs", "tavily", "searxng"] = "ddgs"
    base_url: Url | None = None
    api_key: Secret | None = None
    max_results: int = Field(default=8, ge=1, le=20)

    @model_validator(mode="after")
    def _fits_the_engine(self) -> Self:
        if self.engine == "searxng" and not self.base_url:
            raise ValueError("searxng needs `base_url`, the address of your instance")
        if self.engine == "ddgs" and self.base_url:
            raise ValueError("`base_url` goes with `engine: tavily` or `engine: searxng`")
        if self.engine != "tavily" and self.api_key:
            raise ValueError("`api_key` goes with `engine: tavily`")
        return self

    @override
    def tools(self) -> Mapping[str, Tool]:
        search = tool(
            self._ask_ddgs if self.engine == "ddgs" else self._ask_server,
            name="web_search",
            description="Search the web. Gives the title, URL and a snippet of each result.",
            effect="send",
            destination=[],
            idempotent=True,
            yields=["untrusted"],
        )
        return {"": search}

    @override
    def ready(self) -> None:
        self._secrets()
        if self.base_url:
            configured_url(self.base_url)

    def _secrets(self) -> Secrets:
        key = (self.api_key or TAVILY_KEY) if self.engine == "tavily" else None
        return Secrets(self.base_url, key)

    def _ask_ddgs(self, query: Query) -> str:
        from ddgs import DDGS
        from ddgs.exceptions import DDGSException, TimeoutException

        try:
            found = DDGS().text(query, max_results=self.max_results)
        except DDGSException as error:
            if str(error) == "No results found.":  # which ddgs also says when every engine turns it away
                return f"{NOTHING} If nothing is ever found, the search engines are refusing this machine."
            kind = "timeout" if isinstance(error, TimeoutException) else "unreachable"
            raise ToolError(f"No search engine answered: {error}"[:MAX_ERROR], kind) from None
        hits = [Hit(url=each.get("href"), title=each.get("title"), content=each.get("body")) for each in found]
        return self._listed(hits, Secrets())

    async def _ask_server(self, query: Query) -> str:
        secrets = self._secrets()
        with secrets.hidden_in_errors():
            response = await self._request(query)
            if self.engine == "searxng" and response.status == 403:
                raise ToolError("SearXNG refused; add json to search.formats in its settings.yml.", "http_error")
            if not response.ok:
                raise ToolError(f"{response.summary}. {response.text}".strip(), "http_error")
            try:
                hits = Hits.model_validate_json(response.body)
            except ValidationError:
                raise ToolError(f"The reply is not {self.engine}'s; check the tool's `base_url`.") from None
            if hits.unresponsive_engines and not hits.results:
                raise ToolError(f"No results, and these engines failed: {hits.unresponsive_engines}", "unreachable")
        return self._listed(hits.results, secrets)

    async def _request(self, query: str) -> Response:
        base = configured_url(self.base_url or TAVILY)
        url = base.with_path(base.path.rstrip("/").removesuffix("/search") + "/search", keep_query=True)
        if self.engine == "searxng":
            return await request("GET", url.update_query(q=query, format="json"), max_bytes=MAX_BYTES)
        headers = {"Authorization": f"Bearer {expand(self.api_key or TAVILY_KEY).strip()}"}
        wanted = {"query": query, "max_results": self.max_results}
        return await request("POST", url, headers=headers, json=wanted, max_bytes=MAX_BYTES)

    def _listed(self, hits: list[Hit], secrets: Secrets) -> str:
        def line(text: str | None) -> str:
            return " ".join(secrets.hide(text or "").split())

        shown = [hit for hit in hits if hit.url][: self.max_results]
        entries = [f"{line(hit.title)[:200]}\n{line(hit.url)}\n{line(hit.content)[:MAX_SNIPPET]}" for hit in shown]
        return "\n\n".join(entry.strip() for entry in entries) or NOTHING
