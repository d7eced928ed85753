"""Whether a text mentions a value: by its type, and whole. `joann@example.com` does not mention `ann@example.com`."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import Any

from moot.core.json_data import leaves_of
from moot.core.messages import as_text
from moot.core.templates import MARKS
from moot.guard.allowlist import MAILBOX, PORTS, URL, has_dot_dot, mailboxes

Value = str | int | float
Span = tuple[int, int]
Form = tuple[object, ...]  # a value's type, and what stays the same however it is written

UNSPACED = "\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af"  # Thai, Japanese, Chinese and Korean run on into a Latin word
LETTER = rf"(?![{UNSPACED}])[\w{MARKS}\u00ad\u200b-\u200d]"
JOINER = r"[-./\\@+%&#~!$*^]|:(?=[\d/\\])|(?<=\d),(?=\d)|['’](?!s(?:[\s,;:!?)]|\.(?!\w)|$))"
GAP = "[ \u00a0\u202f]"
ENDS = rf"(?!(?:{JOINER})*+{LETTER})"
REST_OF_LINK = r"""[^\s<>"`|()\[\]，。]*[^\s<>"`|()\[\]，。.,;:!?'’”*]"""
# What a reader takes as one thing, so that no part of it counts as mentioned.
TOKEN = re.compile(
    "|".join(
        [
            rf"[A-Za-z][A-Za-z\d+]{{0,20}}://(?:{REST_OF_LINK})?",
            rf"[A-Z]{{2}}\d\d(?:{GAP}[A-Z\d]{{4}}){{2,7}}(?:{GAP}(?![A-Z]+\b)[A-Z\d]{{1,3}})?{ENDS}",  # an IBAN
            rf"(?:\+\d{{1,3}}|\(\d{{2,5}}\))(?:(?:{GAP}|-)?(?:\d{{1,6}}+|\(\d{{1,5}}\))){{2,8}}{ENDS}",  # a phone's
            rf"(?=(?:\d{GAP}?){{8}})\d{{1,6}}(?:{GAP}\d{{1,6}}){{1,15}}{ENDS}",  # an account number
            rf"\d{{1,3}}(?:{GAP}\d{{3}}){{1,2}}{ENDS}",  # 1 200
            rf"[-+/\\~.]{{0,3}}(?:{LETTER})++(?:(?:{JOINER})++(?:{LETTER})++)*+/?(?:\?(?=\w){REST_OF_LINK})?",
            rf"[{UNSPACED}]+",
        ]
    )
)
NUMBER = re.compile(r"-?(0|[1-9]\d{0,2}(,\d{3})+|[1-9]\d*)(\.\d+)?", re.ASCII)
ACCOUNT = re.compile(r"[A-Z]{2}\d\d[A-Z\d]{8,30}|\+?\d{8,}", re.ASCII | re.IGNORECASE)
GROUPING = re.compile(rf"{GAP}|[()]|(?<=.)-")
PLAIN_PATH = re.compile(r"[\w/.~-]*")
# Whether `report.zip`, `user.name` or `Thanks.Best` is a host, only its writer knows.
DOTTED = re.compile(r"\w\.([^\W\d_]{2}\w*+)(?=[/?#:]|$)")
PLAINLY_A_LINK = re.compile(
    r"://|\w@\w|\bwww\.|\d\.\d{1,3}\.\d{1,3}\.\d|\w\.[^\W\d_]{2,}+/\w|\w\.(com|edu|gov|io|net|org|test|example)\b", re.I
)
FILE_TYPES = re.compile(r"csv|docx?|gif|html?|jpe?g|js|json|log|md|pdf|png|pptx?|py|sql|svg|txt|xlsx?|xml|ya?ml", re.I)


class Words:
    """A text in which values are looked for."""

    def __init__(self, text: str) -> None:
        self.text = text

    def mentions(self, value: Value) -> bool:
        """Whether the value stands here as it is written, or in another way of writing the same."""
        return self.span_of(value) is not None

    def span_of(self, value: Value) -> Span | None:
        """Where it is mentioned."""
        as_written = self._whole_span(value) if isinstance(value, str) else None
        return as_written or next((self._forms[form] for form in _forms_wanted(value) if form in self._forms), None)

    def _whole_span(self, value: str) -> Span | None:
        start = self.text.find(value) if re.search(r"\w", value) else -1
        while start >= 0 and (self._is_inside_a_token(start) or self._is_inside_a_token(start + len(value))):
            start = self.text.find(value, start + 1)
        return (start, start + len(value)) if start >= 0 else None

    def _is_inside_a_token(self, place: int) -> bool:
        earlier = bisect_left(self._spans, (place, 0))
        return earlier > 0 and place < self._spans[earlier - 1][1]

    @cached_property
    def _spans(self) -> list[Span]:
        return [token.span() for token in TOKEN.finditer(self.text)]

    @cached_property
    def _forms(self) -> dict[Form, Span]:
        tokens = {self.text[start:end]: (start, end) for start, end in reversed(self._spans)}
        return {form: span for token, span in tokens.items() if not token.isalpha() for form in _forms_given(token)}


def is_same(known: Value, value: Value) -> bool:
    """Whether a field that holds `known` and nothing else holds the value."""
    text = as_text(known)
    is_alike = bool(text) and text == as_text(value)
    return is_alike or not set(_forms_wanted(value)).isdisjoint(_forms_given(text))


def values_in(data: Any) -> Iterator[Value]:
    """The texts and numbers in JSON data. A list of addresses in one text gives each of them."""
    for leaf in leaves_of(data):
        if isinstance(leaf, bool):
            yield as_text(leaf)
        elif isinstance(leaf, str) and leaf.isprintable() and (addresses := mailboxes(leaf)):
            yield from addresses
        elif isinstance(leaf, str | int | float):
            yield leaf


def links_in(text: str) -> list[str]:
    """Whatever a mail or chat program might turn into a link or an address."""
    return list(dict.fromkeys(token for token in TOKEN.findall(text) if _may_be_a_link(token)))


def is_plainly_a_link(token: str) -> bool:
    """Whether it can hardly be anything but a link or an address."""
    return bool(PLAINLY_A_LINK.search(token))


def _may_be_a_link(token: str) -> bool:
    return is_plainly_a_link(token) or not all(map(FILE_TYPES.fullmatch, DOTTED.findall(token)))


def _forms_given(token: str) -> Iterator[Form]:
    """A link also gives its host, and a host that stands alone gives its pages."""
    if link := _link(token):
        site, rest = link
        yield from [("page", site, rest), ("page", site, "/")]
        if rest == "/" and is_plainly_a_link(token):
            yield "site", site
    elif NUMBER.fullmatch(digits := re.sub(GAP, "", token)):
        yield "number", Decimal(digits.replace(",", ""))
    yield from _address_or_account(token)


def _forms_wanted(value: Value) -> Iterator[Form]:
    if not isinstance(value, str):
        yield "number", Decimal(str(value))
        return
    if link := _link(value):
        site, rest = link
        yield "page", site, rest
        if PLAIN_PATH.fullmatch(rest) and not has_dot_dot(rest):
            yield "site", site
    elif value.isdecimal() and NUMBER.fullmatch(value):
        yield "number", Decimal(value)
    yield from _address_or_account(value)


def _address_or_account(text: str) -> Iterator[Form]:
    if re.fullmatch(MAILBOX, text):
        yield "address", text.lower()
    elif ACCOUNT.fullmatch(compact := GROUPING.sub("", text)):
        yield "account", compact.upper()


def _link(text: str) -> tuple[Form, str] | None:
    """Its site and the rest. A site is the same over HTTP and HTTPS."""
    parts = URL.fullmatch(text)
    if not parts or not (parts["scheme"] or _may_be_a_link(parts["host"])):
        return None
    scheme = (parts["scheme"] or "https").lower()
    port = None if parts["port"] == PORTS.get(scheme) else parts["port"]
    site = "web" if scheme in PORTS else scheme, parts["host"].lower().removesuffix("."), port
    return site, (parts["rest"] or "").removesuffix("/") or "/"
