"""Who a bearer token stands for. A scoped token is signed with the full one, so none is stored."""

from __future__ import annotations

import hashlib
import hmac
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
    """With no `scope`, the operator."""

    scope: str | None = None
    approves: bool = True


def full_token(given: str | None) -> str:
    """The operator's token: the one given, or else MOOT_TOKEN."""
    if not (token := (given or os.environ.get("MOOT_TOKEN", "")).strip()):
        raise CrewError(f"set MOOT_TOKEN to the server's token; {MAKE_ONE}")
    if not re.fullmatch(r"[!-~]+", token):
        raise CrewError(f"a token is ASCII with no spaces; {MAKE_ONE}")
    return token


def scoped_token(scope: str, *, approve: bool = False, seconds: float | None = None, token: str | None = None) -> str:
    """A token for one scope's runs, which expires after `seconds`. `token` is the server's, by default MOOT_TOKEN."""
    if len(signer := full_token(token)) < SHORTEST_SIGNER:
        raise CrewError(f"to sign others, the server's token needs {SHORTEST_SIGNER} characters or more; {MAKE_ONE}")
    if not isinstance(scope, str) or not scope or not scope.isprintable():
        raise CrewError(f"a token's scope is printable text, such as 'user-42', not {scope!r}")
    expiry = {} if seconds is None else {"exp": int(time.time() + seconds)}
    return jwt.encode({"scope": scope, "approve": approve, **expiry}, _key(signer), "HS256")


def caller_of(bearer: str, token: str) -> Caller | None:
    """Whose token this is. None if it is not valid."""
    if hmac.compare_digest(bearer.encode(), token.encode()):
        return Caller()
    try:
        claims = jwt.decode(bearer, _key(token), ["HS256"], {"require": ["scope"]})
    except jwt.InvalidTokenError:
        return None
    return Caller(str(claims["scope"]), claims.get("approve") is True)


def _key(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
