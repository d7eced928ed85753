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
from moot.core.secrets import refuse_literal
from moot.spec import Text, expand

MAX_ERROR = 2000
SHORTEST_LINE = 20  # of a secret, that is hidden by itself. Shorter ones, such as a brace, are in any text
VARIABLE = re.compile(r"\$\{\w+\}")


def _secret(value: str) -> str:
    if not VARIABLE.fullmatch(value):
        raise ValueError("the crew is stored with each run, so give this secret as ${VARIABLE}")
    return value


def _url(url: str) -> str:
    refuse_literal("", url)
    if not url.startswith(("http://", "https://", "${")):
        raise ValueError("expected a URL that starts with http:// or https://")
    return url


Secret = Annotated[Text, AfterValidator(_secret)]
Url = Annotated[Text, AfterValidator(_url)]


class Secrets:
    """Hides the values of each `${VARIABLE}` in some settings. Raises CrewError for one that is not set."""

    def __init__(self, *settings: object) -> None:
        self._names: dict[str, str] = {}
        for variable in VARIABLE.findall(repr(settings)):
            self.add(expand(variable).strip(), variable)
            self._add_login(expand(variable))
        for setting in settings:
            if isinstance(setting, str):
                self._add_login(expand(setting))

    def add(self, value: str, name: str) -> None:
        """Hide one more secret behind a name. One of several lines, such as a private key, may be shown by the line."""
        # To hide a flag or a folder would garble results, and protect nothing.
        is_path = value.startswith("/") and os.access(value, os.F_OK)
        if len(value) > 3 and value not in ("true", "false") and not is_path:
            long_lines = (line for line in map(str.strip, value.splitlines()) if len(line) >= SHORTEST_LINE)
            for secret in (value, *long_lines):
                self._names.setdefault(secret, name)

    def hide(self, text: str) -> str:
        """The text with each secret, however it is spelt, replaced by its variable's name."""
        for secret in sorted(self._names, key=len, reverse=True):
            text = re.sub("".join(map(_spellings, secret)), self._names[secret], text)
        return text

    @contextmanager
    def hidden_in_errors(self) -> Iterator[None]:
        """Turn any error but a timeout into a ToolError that holds no secret."""
        try:
            yield
        except TimeoutError:
            raise
        except ToolError as error:
            raise ToolError(self.hide(str(error))[:MAX_ERROR], error.kind) from None
        except Exception as error:
            raise ToolError(self.hide(f"{type(error).__name__}: {error}")[:MAX_ERROR]) from None

    def _add_login(self, text: str) -> None:
        with suppress(ValueError):
            if (url := urlsplit(text)).username:
                self.add(unquote(url.password or ""), "[password]")
                self.add(b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode(), "[password]")


def _spellings(character: str) -> str:
    """A pattern for a character as it is, and as a URL or JSON writes it."""
    if character.isascii() and character.isalnum():
        return character
    in_url = "".join(f"%{byte:02x}" for byte in character.encode(errors="surrogateescape"))
    plus = r"|\+" if character == " " else ""
    return rf"(?:\\?{re.escape(character)}|(?i:{in_url}|\\u{ord(character):04x}){plus})"
