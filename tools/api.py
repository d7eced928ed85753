"""`http`: a JSON API that the crew file declares, one tool for each endpoint."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic import Field
from typing_extensions import override

from moot import Context, CrewError, Tool, ToolError, Toolkit
from moot.core.secrets import Headers, Pairs
from moot.spec import expand

from .credentials import Secrets, Url
from .endpoints import Endpoint, escapes_base
from .web import MAX_REDIRECTS, Response, ResponseLost, configured_url, parse_url, request

if TYPE_CHECKING:
    from yarl import URL

GATEWAY_GAVE_UP = (502, 504)


class Http(Toolkit):
    """A JSON API."""

    base_url: Url
    headers: Headers = Field(default={})
    query: Pairs = Field(default={})
    endpoints: dict[str, Endpoint] = Field(min_length=1)
    max_bytes: int = Field(default=2_000_000, gt=0)

    @override
    def tools(self) -> Mapping[str, Tool]:
        return {name: self._tool(endpoint) for name, endpoint in self.endpoints.items()}

    @override
    def ready(self) -> None:
        self._secrets()
        configured_url(self.base_url)
        for name, value in self.headers.items():
            if not expand(value).strip().isprintable():
                raise CrewError(f"the header {name} must be one line of text; check {value}")

    def _secrets(self) -> Secrets:
        of_endpoints = [(each.path, each.query, each.headers) for each in self.endpoints.values()]
        return Secrets(self.base_url, self.headers, self.query, of_endpoints)

    def _tool(self, endpoint: Endpoint) -> Tool:
        async def call(_context: Context, **arguments: Any) -> str:
            secrets = self._secrets()
            with secrets.hidden_in_errors():
                return secrets.hide(await self._call(endpoint, arguments, _context.idempotency_key))

        description = endpoint.description or f"{endpoint.method} {endpoint.path}"
        tool = Tool.from_schema(call, endpoint.arguments, description=description, effect="act", yields=["untrusted"])
        return tool if endpoint.acts else replace(tool, effect="send", idempotent=True, destination=[])

    async def _call(self, endpoint: Endpoint, arguments: dict[str, Any], key: str) -> str:
        try:
            response = await self._follow(endpoint, arguments, key)
        except ResponseLost:
            if endpoint.acts:
                raise TimeoutError from None
            raise
        except ToolError as error:
            if endpoint.acts and error.kind == "too_large":
                raise ToolError(f"{error} The call was made, so do not repeat it.", error.kind) from None
            raise
        if response.ok or (endpoint.acts and response.status == 303):
            return response.text or response.summary
        if endpoint.acts and response.status in GATEWAY_GAVE_UP:
            raise TimeoutError
        unsure = endpoint.acts and (response.status >= 500 or response.status in (301, 302))
        caution = " It may have taken effect all the same." if unsure else ""
        raise ToolError(f"{response.summary}.{caution} {response.text}".strip(), "http_error")

    async def _follow(self, endpoint: Endpoint, arguments: dict[str, Any], key: str) -> Response:
        base, filled = configured_url(self.base_url), endpoint.fill(arguments)
        fixed = {**base.query, **{name: expand(value) for name, value in self.query.items()}}
        headers = {"Accept": "application/json"} | {name: expand(value).strip() for name, value in self.headers.items()}
        headers |= filled.headers | ({"Idempotency-Key": key} if endpoint.acts else {})
        url = base.with_path(base.raw_path.rstrip("/") + filled.path, encoded=True).with_query(filled.query)
        for _ in range(MAX_REDIRECTS + 1):
            response = await request(
                endpoint.method, url.update_query(fixed), headers=headers, json=filled.body, max_bytes=self.max_bytes
            )
            # Only 307 and 308 say that an act was not carried out, and may be sent again.
            if not response.location or (endpoint.acts and response.status < 307):
                return response
            target = parse_url(response.location, url)
            if not target or not _is_under(base, target):
                raise ToolError("The API redirected the call away from its base URL.", "not_allowed")
            url = target.with_user(base.user).with_password(base.password) if base.user else target
        raise ToolError(f"The API redirected the call more than {MAX_REDIRECTS} times.")


def _is_under(base: URL, url: URL) -> bool:
    same_server = (url.scheme, url.host, url.port) == (base.scheme, base.host, base.port)
    return (
        same_server
        and f"{url.raw_path}/".startswith(f"{base.raw_path.rstrip('/')}/")
        and not escapes_base(url.raw_path)
    )
