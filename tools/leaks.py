"""`no_secrets`: a check that rejects a reply with a credential in it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from moot.core.json_data import leaves_of
from moot.core.secrets import FORMATS, START, URL_PASSWORD
from moot.spec import plain

SAMPLE = re.compile(r"EXAMPLE|[xX]{8}|0{12}")
PLACEHOLDER = re.compile(
    r"[$<{\[].*|%\(?\w+\)s|%s|[*x.…]+|(?:your|my|db)?[_-]?(?:pass(?:word)?|pwd?|secret|token)", re.I
)
SECRET_NAME = re.compile(r"(?:KEY|KEY_BASE|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|_PASS|_PWD)(?:_\d+)?$")


def no_secrets(reply: Any) -> str | None:
    """Why the reply may not go out, in words that do not repeat the secret."""
    # Not as JSON, whose escapes would hide a secret with a quote or a line break in it.
    text = "\n".join(map(str, leaves_of(plain(reply, fallback=str), keys=True)))
    found = next(_secrets_in(text), None)
    return found and f"it holds {found}; leave that out, or write [redacted] in its place"


def _secrets_in(text: str) -> Iterator[str]:
    for what, pattern in FORMATS.items():
        if any(not SAMPLE.search(match[0]) for match in re.finditer(START + pattern, text, re.ASCII)):
            yield what
    if any(not PLACEHOLDER.fullmatch(password) for password in URL_PASSWORD.findall(text)):
        yield "a URL with a password"
    for name, value in os.environ.items():
        secrets = [spelling for each in URL_PASSWORD.findall(value) for spelling in (each, unquote(each))]
        if SECRET_NAME.search(name.upper()) and "PUBLIC" not in name.upper():
            secrets.append(value.strip())
        if any(secret in text and _is_distinctive(secret) for secret in secrets):
            yield f"the secret in the variable {name}"


def _is_distinctive(value: str) -> bool:
    """A short value, a plain word such as `postgres` or the path of a key file turns up in innocent replies."""
    is_word = value.isalpha() and value[1:].islower() and len(value) < 16
    return len(value) >= 8 and not is_word and not os.path.isfile(value)  # noqa: PTH113 (Path raises on a long name)
