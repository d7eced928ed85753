"""An email as bytes, in which whatever a model wrote stays text."""

from __future__ import annotations

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from moot.spec import OneOrMany

# No quotes, comments or routes (`%`, `!`), so that an allowlist and a server read an address alike.
ADDRESS = re.compile(r"[A-Za-z0-9._+'=-]{1,64}@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*")
CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def _address(text: str) -> str:
    if len(text) > 254 or not ADDRESS.fullmatch(text):
        raise ValueError("expected one bare address in each item, such as ann@example.com")
    return text


def _one_line(text: str) -> str:
    if CONTROLS.search(text):
        raise ValueError("expected one line of text")
    return text


Addresses = Annotated[list[Annotated[str, AfterValidator(_address)]], Field(max_length=100), OneOrMany]
Subject = Annotated[str, Field(max_length=500), AfterValidator(_one_line)]
Body = Annotated[str, Field(max_length=1_000_000)]


def parse_sender(text: str) -> tuple[str, str]:
    """A sender's name, which may be empty, and address. Raises ValueError."""
    name, _, address = text.strip().removesuffix(">").rpartition("<")
    if CONTROLS.search(name) or not ADDRESS.fullmatch(address):
        raise ValueError("`sender` must be an address, such as bot@example.com or Bot <bot@example.com>")
    return name.strip().strip('"'), address


def compose(sender: tuple[str, str], to: list[str], cc: list[str], subject: str, body: str, key: str) -> bytes:
    """The message to send. `key` becomes its Message-ID, so a repeat has the same one."""
    # Not EmailMessage, which decodes "=?utf-8?q?=0A?=" in a subject, and on some Pythons then writes the line break.
    from email.header import Header
    from email.mime.text import MIMEText
    from email.utils import formataddr, formatdate

    message = MIMEText(re.sub(r"\r\n|\r|\n", "\r\n", body), "plain", "utf-8")
    message["From"] = formataddr(sender)
    message["To"] = ", ".join(to)
    if cc:
        message["Cc"] = ", ".join(cc)
    as_it_is = subject.isascii() and "=?" not in subject and len(subject) < 70
    message["Subject"] = subject if as_it_is else Header(subject, "utf-8", header_name="Subject").encode()
    message["Date"] = formatdate(usegmt=True)
    message["Message-ID"] = f"<{key}@{sender[1].partition('@')[2]}>"
    return message.as_bytes(policy=message.policy.clone(linesep="\r\n"))
