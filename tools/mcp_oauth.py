"""OAuth for an MCP server: a service's own credentials, or a person's sign-in through their browser."""

from __future__ import annotations

import os
import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import model_validator

from moot import CrewError
from moot.core.digest import digest
from moot.spec import OneOrMany, Settings, Text, expand

from .addresses import is_this_machine
from .credentials import Secret, Url
from .web import configured_url

if TYPE_CHECKING:
    from mcp.client.oauth import Challenge, OAuthError, UserAuth

SIGN_IN_SECONDS = 300
NO_TERMINAL = (
    "it needs a person to sign in, and there is no terminal here. Run the crew once in a terminal as this user, or "
    "give `oauth` a `client_id`, `client_secret` and `issuer`"
)


class McpOAuth(Settings):
    """How to get an MCP server's tokens. With a `client_secret` and no `redirect_uri`, no person is needed."""

    shorthand: ClassVar[dict[str, Any]] = {"type": "boolean"}

    client_id: Text | None = None
    client_secret: Secret | None = None
    issuer: Url | None = None
    scopes: Annotated[tuple[Text, ...], OneOrMany] = ()
    redirect_uri: Url | None = None
    resource: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _may_be_true(cls, data: Any) -> Any:
        if data is False:
            raise ValueError("expected true or a mapping; leave `oauth` out to send no token")
        return {} if data is True else data

    @model_validator(mode="after")
    def _names_its_client(self) -> Self:
        if self.client_secret and not self.client_id:
            raise ValueError("`client_secret` goes with a `client_id`")
        if (self.client_id or self.redirect_uri) and not self.issuer:
            raise ValueError(
                "give `issuer`, the URL of the authorisation server that knows this client, so that an MCP "
                "server cannot have your credentials sent elsewhere"
            )
        return self

    @property
    def needs_a_person(self) -> bool:
        """Whether tokens come from a sign-in, and not from client credentials."""
        return not self.client_secret or bool(self.redirect_uri)

    def auth(self, setting: str) -> UserAuth:
        """What gets, refreshes and sends the tokens of the server at this URL. Raises CrewError."""
        import httpx2
        from mcp.client import oauth

        url = configured_url(setting)
        if url.scheme != "https" and not is_this_machine(url.host):
            raise CrewError("`oauth` sends tokens only over HTTPS; give a `url` that starts with https://")
        issuer = expand(self.issuer).strip() if self.issuer else None
        scopes = " ".join(map(expand, self.scopes)).split()
        try:
            client = None
            if self.client_id and issuer:
                secret = expand(self.client_secret).strip() if self.client_secret else None
                client_id = expand(self.client_id).strip()
                client = oauth.RegisteredClient(issuer=issuer, client_id=client_id, client_secret=secret)
            settings = oauth.ServerSettings(
                client=client,
                issuer=issuer,
                grant=None if self.needs_a_person else oauth.client_credentials,
                scopes=(scopes or None) if self.needs_a_person else scopes,
                resource=expand(self.resource) if self.resource else None,
                redirect_uri=expand(self.redirect_uri) if self.redirect_uri else None,
                allow_fixed_redirect_uri=bool(issuer),  # with one issuer, no other's code can be taken for its own
            )
        except ValueError as error:
            raise CrewError(f"`oauth` cannot be used as it is: {error}") from None
        on_disk = oauth.FileOAuthStore(token_folder(), encryption_key=None)
        certificates = cache(httpx2.create_ssl_context)  # slow to load, and the SDK makes a client for each request
        use_proxies = not is_this_machine(url.host)
        app = oauth.OAuthApp(
            "Moot",
            store=on_disk if self.needs_a_person else oauth.InMemoryOAuthStore(),
            server_settings={str(url): settings},
            http_client_factory=lambda: httpx2.AsyncClient(verify=certificates(), trust_env=use_proxies),
        )
        # Crews that ask one server for different things each keep their own sign-in.
        account = digest(issuer or "", client.client_id if client else "", settings.resource, *sorted(scopes))
        return app.auth(str(url), user_id="local", account=account)


def token_folder() -> Path:
    """Where sign-ins are kept. It is not beside the store, which is copied, shared and served."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "moot", "oauth")


async def sign_in(auth: UserAuth, challenge: Challenge | None) -> None:
    """Have a person sign in through their browser. Raises CrewError if there is no terminal, or OAuthError."""
    from filelock import AsyncFileLock
    from mcp.client.oauth import authorize_in_browser

    if not (sys.stdin and sys.stdin.isatty() and sys.stderr and sys.stderr.isatty()):
        raise CrewError(NO_TERMINAL)
    refused = await auth.get_tokens()  # which also makes the folder, for this user alone
    # The runs of a batch start together, and one sign-in serves them all.
    async with AsyncFileLock(token_folder() / f"{digest(auth.server_url)}.lock", timeout=SIGN_IN_SECONDS):
        if await auth.get_tokens() == refused:
            await authorize_in_browser(auth, challenge, timeout=SIGN_IN_SECONDS)


def explained(error: OAuthError) -> str:
    """The SDK's error, with a remedy in the words of a crew file."""
    from mcp.client.oauth import AuthorizationRequiredError, PreRegistrationRequiredError

    if isinstance(error, PreRegistrationRequiredError):
        return (
            f"{error.issuer} does not let a client register itself. Register one there, and give `oauth` its "
            "`client_id`, `issuer` and `redirect_uri`"
        )
    if error.reason in ("insufficient_scope", "scope_not_granted"):
        challenge = getattr(error, "challenge", None)
        wanted = " ".join(challenge.scopes) if challenge else ""
        return f"{error}; add {wanted or 'them'} to `scopes` under `oauth`"
    if isinstance(error, AuthorizationRequiredError):
        return "the sign-in has ended; run the crew in a terminal to sign in again"
    if error.reason == "resource_mismatch":
        return (
            "it asks for tokens that are for another URL than its own; if that is right, give `oauth` that `resource`"
        )
    if error.error_code in ("invalid_client", "unauthorized_client"):
        return f"{error}; check `client_id` and `client_secret` under `oauth`"
    return ": ".join(str(part) for part in (error, error.description or error.__cause__) if part)
