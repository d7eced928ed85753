"""Where requests go, and with which credentials."""

from __future__ import annotations

import os
import ssl
from base64 import b64encode
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

CONNECT_SECONDS = 10
# The SDKs' reports on this machine, which no server needs and each of which costs time on every call.
PLATFORM_HEADERS = [
    f"X-Stainless-{name}" for name in ("Lang", "Package-Version", "OS", "Arch", "Runtime", "Runtime-Version", "Async")
]
THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)
    key: str = field(default="", repr=False)
    key_env: str = ""
    hosted: bool = False  # a vendor's own service, where models allow long replies
    native: bool = False  # it can enforce an output schema and still call tools
    own_sdk: bool = False  # the SDK's other settings in the environment are meant for it
    secrets: tuple[str, ...] = field(default=(), repr=False)  # what variables put into the URL

    @property
    def base(self) -> str:
        """The URL without its password and query."""
        url = urlsplit(self.url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"

    def client_options(self, sdk: Any) -> dict[str, Any]:
        """What both SDKs' clients take."""
        url = urlsplit(self.url)
        key = self.key or "none"  # the SDKs insist on one, and would take it from the environment
        ambient = "" if self.own_sdk else os.environ.get(f"{sdk.__name__.upper()}_CUSTOM_HEADERS", "")
        names = [line.partition(":")[0].strip() for line in ambient.splitlines()]
        headers = {name: f"Bearer {key}" if name.lower() == "authorization" else sdk.Omit() for name in names}
        headers |= dict.fromkeys(PLATFORM_HEADERS, sdk.Omit())
        if url.username:
            login = b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
            headers["Authorization"] = f"Basic {login}"
        http: dict[str, Any] = {"follow_redirects": False}
        if url.scheme == "http" and url.hostname in THIS_MACHINE:
            # No proxy, and no time spent loading certificates.
            http |= {"trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}
        return {
            "api_key": key,
            "base_url": self.base,
            "max_retries": 0,
            "timeout": sdk.Timeout(None, connect=CONNECT_SECONDS),
            "default_headers": headers,
            "default_query": dict(parse_qsl(url.query)),
            "http_client": sdk.DefaultAioHttpClient(**http),
        }

    def redact(self, text: str) -> str:
        """Errors are stored, and servers echo what they were sent."""
        url = urlsplit(self.url)
        for secret in (self.key, *self.secrets, url.password or "", url.query):
            if len(secret) > 3:
                text = text.replace(secret, "[key]")
        return text
