"""Secrets stay in the environment: none in a crew file, and none in what a server says back."""

from __future__ import annotations

import os
import re
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator

from moot import ToolError
from moot.keys import SECRET_NAME
from moot.spec import Text, expand

MAX_ERROR = 2000
VARIABLE = re.compile(r"\$\{\w+\}")
REFERENCE = re.compile(r"\$?\{\w+\}")


def refuse_literal(name: str, value: str) -> None:
    """Raises ValueError if a setting's name, or a URL in it, shows that it spells out a secret."""
    found = [(name, value), *re.findall(r"[?&]([\w-]+)=([^&]*)", value)]
    found += [("password", password) for password in re.findall(r"://[^/:@]*:([^/@]*)@", value)]
    for key, text in found:
        if SECRET_NAME.search(key) and text not in ("", "true", "false") and not REFERENCE.search(text):
            raise ValueError(f"the crew is stored with each run, so give the secret `{key}` as ${{VARIABLE}}")


def _secret(value: str) -> str:
    if not VARIABLE.fullmatch(value):
        raise ValueError("the crew is stored with each run, so give this secret as ${VARIABLE}")
    return value


def _url(url: str) -> str:
    refuse_literal("", url)
    if not url.startswith(("http://", "https://", "${")):
        raise ValueError("expected a URL that starts with http:// or https://")
    return url


def _pairs(pairs: dict[str, str]) -> dict[str, str]:
    for name, value in pairs.items():
        refuse_literal(name, value)
    return pairs


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII) or not value.isprintable():
            raise ValueError(f"{name!r} is not a header: expected a name such as X-Team, and one line of text")
    return headers


Secret = Annotated[Text, AfterValidator(_secret)]
Url = Annotated[Text, AfterValidator(_url)]
Pairs = Annotated[dict[str, Text], AfterValidator(_pairs)]
Headers = Annotated[Pairs, AfterValidator(_headers)]


class Secrets:
    """What the variables in some settings hold. Raises CrewError for one that is not set."""

    def __init__(self, *settings: object) -> None:
        self._names: dict[str, str] = {}
        for variable in VARIABLE.findall(repr(settings)):
            self._note(expand(variable).strip(), variable)
            self._note_login(expand(variable))
        for setting in settings:
            if isinstance(setting, str):
                self._note_login(expand(setting))

    def hide(self, text: str) -> str:
        for secret in sorted(self._names, key=len, reverse=True):
            text = re.sub("".join(map(_spellings, secret)), self._names[secret], text)
        return text

    @contextmanager
    def hidden_in_errors(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise
        except ToolError as error:
            raise ToolError(self.hide(str(error))[:MAX_ERROR], error.kind) from None
        except Exception as error:
            raise ToolError(self.hide(f"{type(error).__name__}: {error}")[:MAX_ERROR]) from None

    def _note(self, value: str, name: str) -> None:
        # To hide a flag or a folder would garble results, and protect nothing.
        if len(value) > 3 and value not in ("true", "false") and not (value[0] == "/" and os.access(value, os.F_OK)):
            self._names.setdefault(value, name)

    def _note_login(self, text: str) -> None:
        with suppress(ValueError):
            if (url := urlsplit(text)).username:
                self._note(unquote(url.password or ""), "[password]")
                self._note(b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode(), "[password]")


def _spellings(character: str) -> str:
    """A pattern for a character as it is, and as a URL or JSON writes it."""
    if character.isascii() and character.isalnum():
        return character
    in_url = "".join(f"%{byte:02x}" for byte in character.encode(errors="surrogateescape"))
    plus = r"|\+" * (character == " ")
    return rf"(?:\\?{re.escape(character)}|(?i:{in_url}|\\u{ord(character):04x}){plus})"
