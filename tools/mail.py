"""`send_email`: plain-text mail over SMTP."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Annotated, Literal, Self, cast

from pydantic import Field, field_validator, model_validator
from typing_extensions import override

from moot import Context, CrewError, Tool, ToolError, Toolkit, tool
from moot.spec import OneOrMany, Text, expand

from .credentials import VARIABLE, Secret, Secrets
from .mail_message import Addresses, Body, Subject, compose, parse_sender

if TYPE_CHECKING:
    from smtplib import SMTP

PORTS = {"starttls": 587, "tls": 465, "none": 25}
SECONDS = 60
# The share of the time limit in which to reach the message itself. A hang until then is known to have sent nothing.
SETUP_SHARE = 0.75


class SendEmail(Toolkit):
    """Sends mail through an SMTP server."""

    host: Text
    port: int | Text | None = None
    security: Literal["starttls", "tls", "none"] = "starttls"
    username: Text | None = None
    password: Secret | None = None
    sender: Text
    recipients: Annotated[tuple[Text, ...], Field(min_length=1), OneOrMany] | None = None

    @field_validator("recipients")
    @classmethod
    def _are_addresses(cls, patterns: tuple[str, ...] | None) -> tuple[str, ...] | None:
        for pattern in patterns or ():
            if not re.fullmatch(r"\*|[^@\s$]+@[^@\s$]+", pattern):
                raise ValueError(f"'{pattern}' can match no address; write ann@example.com or \"*@example.com\"")
        return patterns

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.username) != bool(self.password):
            raise ValueError("give both `username` and `password`, or neither")
        if not VARIABLE.search(f"{self.sender} {self.port}"):
            self._sender_and_port()
        return self

    @override
    def tools(self) -> Mapping[str, Tool]:
        allow = {"to": self.recipients, "cc": self.recipients} if self.recipients else {}
        send = tool(self._send, name="send_email", effect="act", destination=["to", "cc"], allow=allow, timeout=SECONDS)
        return {"": send}

    @override
    def ready(self) -> None:
        expand(self.host)
        if not expand(f"{self.username}{self.password}").isascii():
            raise CrewError("the SMTP username and password must be ASCII")
        try:
            self._sender_and_port()
        except ValueError as error:
            raise CrewError(str(error)) from None

    def _sender_and_port(self) -> tuple[tuple[str, str], int]:
        port = expand(str(PORTS[self.security] if self.port is None else self.port))
        if not re.fullmatch(r"[0-9]{1,5}", port) or not 0 < int(port) < 65536:
            raise ValueError("`port` must be a number from 1 to 65535")
        return parse_sender(expand(self.sender)), int(port)

    def _send(self, to: Addresses, subject: Subject, body: Body, context: Context, cc: Addresses | None = None) -> str:
        """Send an email in plain text.

        Args:
            to: Bare addresses, such as ann@example.com.
            subject: One line.
            body: The whole message.
            cc: Further addresses.
        """
        if not to:
            raise ToolError("`to` needs at least one address.", "bad_arguments")
        seconds = self.timeout or SECONDS
        deadline = time.monotonic() + SETUP_SHARE * seconds
        sender, port = self._sender_and_port()
        message = compose(sender, to, cc or [], subject, body, context.idempotency_key)
        everyone, secrets = list(dict.fromkeys([*to, *(cc or [])])), Secrets(self.password)
        with secrets.hidden_in_errors():
            try:
                with closing(self._connect(port, sender[1], deadline)) as server:
                    self._log_in(server, deadline)
                    refused = _send_envelope(server, sender[1], everyone, deadline)
                    _with_deadline(server, deadline)
                    _send_data(server, message, seconds)
            except _InDoubt:
                raise TimeoutError from None
            except OSError as error:  # smtplib's errors and the socket's own timeout among them
                kind = "timeout" if time.monotonic() >= deadline else "unreachable"
                raise ToolError(f"Nothing was sent: {self.host}:{port}: {error}", kind) from None
        sent = f"Sent to {', '.join(address for address in everyone if address not in refused)}."
        return secrets.hide(f"{sent} The server refused {_listed(refused)}." if refused else sent)

    def _connect(self, port: int, sender: str, deadline: float) -> SMTP:
        import smtplib
        import ssl

        host, domain, seconds = expand(self.host), sender.partition("@")[2], _seconds_left(deadline)
        if self.security == "tls":
            return smtplib.SMTP_SSL(host, port, domain, timeout=seconds, context=ssl.create_default_context())
        return smtplib.SMTP(host, port, domain, timeout=seconds)

    def _log_in(self, server: SMTP, deadline: float) -> None:
        import smtplib
        import ssl

        if self.security == "starttls":
            _with_deadline(server, deadline).starttls(context=ssl.create_default_context())
        _with_deadline(server, deadline).ehlo_or_helo_if_needed()
        if self.username and self.password:
            try:
                _with_deadline(server, deadline).login(expand(self.username), expand(self.password))
            except smtplib.SMTPAuthenticationError as error:  # whose text may echo the password, encoded
                why = f"the server refused the username or password ({error.smtp_code})"
                raise ToolError(f"Nothing was sent: {why}.", "refused") from None


class _InDoubt(Exception):
    """The message may have reached the server."""


def _send_envelope(server: SMTP, sender: str, recipients: list[str], deadline: float) -> dict[str, str]:
    """Returns the recipients that the server refuses, with its reasons."""
    if (reply := _with_deadline(server, deadline).mail(sender))[0] != 250:
        raise ToolError(f"Nothing was sent: the server refused the sender ({_reply_text(*reply)}).", "refused")
    replies = {address: _with_deadline(server, deadline).rcpt(address) for address in recipients}
    refused = {address: _reply_text(*reply) for address, reply in replies.items() if reply[0] not in (250, 251)}
    if len(refused) == len(recipients):
        raise ToolError(f"Nothing was sent: the server refused {_listed(refused)}.", "refused")
    return refused


def _send_data(server: SMTP, message: bytes, seconds: float) -> None:
    from smtplib import SMTPDataError

    try:
        code, text = _with_deadline(server, time.monotonic() + seconds).data(message)
    except SMTPDataError as error:
        code, text = error.smtp_code, cast(bytes, error.smtp_error)
    except OSError:
        raise _InDoubt from None
    if code >= 400:
        raise ToolError(f"Nothing was sent: the server refused the message ({_reply_text(code, text)}).", "refused")
    if code != 250:
        raise _InDoubt
    with suppress(OSError):
        server.putcmd("QUIT")  # its answer changes nothing, so it is not awaited


def _seconds_left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError("timed out")
    return seconds


def _with_deadline(server: SMTP, deadline: float) -> SMTP:
    """The server, with until the deadline to answer its next command."""
    if server.sock:
        server.sock.settimeout(_seconds_left(deadline))
    return server


def _reply_text(code: int, text: bytes) -> str:
    return f"{code} {text.decode(errors='replace')}"


def _listed(refused: dict[str, str]) -> str:
    return ", ".join(f"{address} ({why})" for address, why in refused.items())
