"""Where requests go, and with which credentials."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from moot.models.quirks import Quirks


@dataclass(frozen=True)
class Endpoint:
    """A server's address and key, and what it is known to support."""

    url: str = field(repr=False)
    key: str = field(default="", repr=False)
    key_env: str = ""
    key_header: str = "authorization"
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)  # names in lower case
    cloud: str = ""  # the provider whose identity is used in place of a key
    max_tokens: int = 4096  # the limit on a reply, where one is needed and the crew gives none
    native: bool = False  # it can enforce an output schema, show it to the model, and still call tools
    quirks: Quirks = frozenset()
    secrets: tuple[str, ...] = field(default=(), repr=False)  # what variables put into the URL and the headers

    @property
    def base(self) -> str:
        """The URL without its password and query."""
        url = urlsplit(self.url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"

    @property
    def credentials(self) -> dict[str, str]:
        """The header that says who is calling."""
        url = urlsplit(self.url)
        if url.username:
            login = b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
            return {"authorization": f"Basic {login}"}
        if self.key_header != "authorization":
            return {self.key_header: self.key}
        if not self.key and any("key" in name for name in self.headers):
            return {}
        return {"authorization": f"Bearer {self.key or 'none'}"}  # some servers want one, though they check none

    def redact(self, text: str) -> str:
        """Errors are stored, and servers echo what they were sent."""
        url = urlsplit(self.url)
        for secret in (self.key, *self.secrets, url.password or "", url.query):
            if len(secret) > 3:
                text = text.replace(secret, "[key]")
        return text
