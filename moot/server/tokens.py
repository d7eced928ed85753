"""Who a bearer token stands for. A scoped token is signed with the full one, so none is stored."""

from __future__ import annotations

import hashlib
import hmac
import math
import os
import re
import time
from dataclasses import dataclass

import jwt

from moot.core.errors import CrewError

SHORTEST_SIGNER = 16  # whoever holds a scoped token can test guesses at the full one offline
MAKE_ONE = "make one with: python -c 'import secrets; print(secrets.token_urlsafe())'"


@dataclass(frozen=True)
class Caller:
    """With no `scope`, the operator. `runs` and `usd` are its token's limits."""

    scope: str | None = None
    approves: bool = True
    runs: int | None = None
    usd: float | None = None
    expires: float | None = None  # in seconds since 1970

    @property
    def is_limited(self) -> bool:
        """Whether its token limits its runs at once or its spend."""
        return self.runs is not None or self.usd is not None


def full_token(given: str | None) -> str:
    """The operator's token: the one given, or else MOOT_TOKEN."""
    if not (token := (given or os.environ.get("MOOT_TOKEN", "")).strip()):
        raise CrewError(f"set MOOT_TOKEN to the server's token; {MAKE_ONE}")
    if not re.fullmatch(r"[!-~]+", token):
        raise CrewError(f"a token is ASCII with no spaces; {MAKE_ONE}")
    return token


def scoped_token(
    scope: str,
    *,
    approve: bool = False,
    seconds: float | None = None,
    runs: int | None = None,
    usd: float | None = None,
    token: str | None = None,
) -> str:
    """A token for one scope's runs.

    Args:
        scope: The user or tenant, such as `user-42`.
        approve: Whether it may see and settle what those runs wait for.
        seconds: How long it lasts. By default, for ever.
        runs: How many of the scope's runs may be queued or at work at once.
        usd: How many dollars the scope's runs may cost in all.
        token: The server's token, which signs it. By default MOOT_TOKEN.
    """
    if len(signer := full_token(token)) < SHORTEST_SIGNER:
        raise CrewError(f"to sign others, the server's token needs {SHORTEST_SIGNER} characters or more; {MAKE_ONE}")
    if not isinstance(scope, str) or not scope or not scope.isprintable():
        raise CrewError(f"a token's scope is printable text, such as 'user-42', not {scope!r}")
    if runs is not None and (type(runs) is not int or runs < 1):
        raise CrewError(f"a token's `runs` is a whole number, 1 or more, not {runs!r}")
    if usd is not None and (isinstance(usd, bool) or not isinstance(usd, int | float) or not 0 < usd < math.inf):
        raise CrewError(f"a token's `usd` is a number of dollars above 0, not {usd!r}")
    expiry = None if seconds is None else int(time.time() + seconds)
    claims = {"scope": scope, "approve": approve, "exp": expiry, "runs": runs, "usd": usd}
    return jwt.encode({name: value for name, value in claims.items() if value is not None}, _key(signer), "HS256")


def caller_of(bearer: str, token: str) -> Caller | None:
    """Whose token this is. None if it is not valid."""
    if hmac.compare_digest(bearer.encode(), token.encode()):
        return Caller()
    try:
        claims = jwt.decode(bearer, _key(token), ["HS256"], {"require": ["scope"]})
    except jwt.InvalidTokenError:
        return None
    expires = int(claims["exp"]) if "exp" in claims else None
    return Caller(str(claims["scope"]), claims.get("approve") is True, claims.get("runs"), claims.get("usd"), expires)


def _key(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
