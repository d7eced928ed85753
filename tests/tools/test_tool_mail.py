import asyncio
import socket
import threading
from base64 import b64encode
from email import message_from_bytes, policy
from pathlib import Path

import pytest
from aiosmtpd.smtp import SMTP, AuthResult
from certificates import self_signed
from hypothesis import example, given
from hypothesis import strategies as st
from loopback import closed_port, crew_with, ends_in_doubt, errors, use, use_from_the_store

from moot import CrewError
from moot.testing import call
from moot.tools.mail_message import compose

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data", "ignore:Requiring AUTH")

PASSWORD = "pw-71b0c2aa"
LOGIN = {"username": "bot", "password": "${SMTP_PASSWORD}"}
HEADERS = ["Content-Type", "MIME-Version", "Content-Transfer-Encoding", "From", "To", "Subject", "Date", "Message-ID"]


def send(**changes):
    return call("it", **{"to": ["ann@example.com"], "subject": "Hello", "body": "Hi."} | changes)


class Inbox:
    """A real SMTP server. `faults` maps RCPT or DATA to "hang", "drop" or a reply."""

    def __init__(self, security="none", tls=None):
        self.security, self.tls, self.faults, self.envelopes, self.logins = security, tls, {}, [], []

    def __enter__(self):
        listener, started = socket.create_server(("127.0.0.1", 0)), threading.Event()
        self.settings = {
            "use": "send_email",
            "host": "127.0.0.1",
            "port": listener.getsockname()[1],
            "security": self.security,
            "sender": "Böt, Inc. <bot@example.com>",
            "recipients": "*@example.com",
        }
        self.thread = threading.Thread(target=asyncio.run, args=(self.serve(listener, started),), daemon=True)
        self.thread.start()
        started.wait()
        return self

    def __exit__(self, *_):
        self.stop()
        self.thread.join()

    async def serve(self, listener, started):
        def session():
            tls = self.tls if self.security == "starttls" else None
            return SMTP(self, hostname="test", tls_context=tls, authenticator=self.admit, auth_require_tls=bool(tls))

        loop, stopped = asyncio.get_running_loop(), asyncio.Event()
        self.stop = lambda: loop.call_soon_threadsafe(stopped.set)
        server = await loop.create_server(session, sock=listener, ssl=self.tls if self.security == "tls" else None)
        started.set()
        await stopped.wait()
        server.close()

    def admit(self, server, session, envelope, mechanism, login):
        self.logins.append(login.password.decode())
        echo = f"535 not {login.password.decode()} {b64encode(login.password).decode()}"
        right = login.password.decode() == PASSWORD
        return AuthResult(success=right, handled=False, message=None if right else echo)

    async def answer(self, command, server):
        if (fault := self.faults.get(command)) == "drop":
            server.transport.abort()
        if fault in ("hang", "drop"):
            await asyncio.Event().wait()
        return fault or "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return await self.answer("RCPT", server)

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        return await self.answer("DATA", server)

    @property
    def letters(self):
        return [message_from_bytes(each.content, policy=policy.default) for each in self.envelopes]


@pytest.fixture
def inbox(monkeypatch):
    monkeypatch.setenv("SMTP_PASSWORD", PASSWORD)
    with Inbox() as started:
        yield started


@pytest.fixture(params=["starttls", "tls"])
def safe_inbox(request, monkeypatch):
    """Its certificate is in server.pem, which nothing trusts yet."""
    tls = self_signed()
    monkeypatch.setenv("SMTP_PASSWORD", PASSWORD)
    with Inbox(request.param, tls) as started:
        yield started


async def test_mail_waits_for_a_person_and_arrives_as_written(inbox):
    subject, body = "Отчёт 報告 🍵", "مرحبا\n.\nBcc: eve@evil.test\n" + "long " * 400
    crew, _ = crew_with(inbox.settings, send(to="ann@example.com", cc=["bob@example.com"], subject=subject, body=body))
    waiting = await crew.arun("go")
    assert (waiting.status, inbox.letters) == ("waiting", [])
    assert (await crew.attach(waiting.run).approve()).status == "done"
    (letter,), (envelope,) = inbox.letters, inbox.envelopes
    assert (envelope.mail_from, envelope.rcpt_tos) == ("bot@example.com", ["ann@example.com", "bob@example.com"])
    assert (letter["From"].addresses[0].display_name, letter["Cc"]) == ("Böt, Inc.", "bob@example.com")
    assert (letter["Subject"], letter.get_content().splitlines()) == (subject, body.splitlines())


@given(st.text(st.characters(exclude_categories=["C", "Zl", "Zp"]), max_size=200).map(str.strip), st.text())
@example("=?utf-8?q?Hi=0D=0ABcc:_eve@evil.test?=", "")
@example("茶" * 500, "")
@example("x" * 500, "")
def test_any_subject_and_body_stay_text(subject, body):
    sent = compose(("", "bot@example.com"), ["ann@example.com"], [], subject, body, "key")
    letter = message_from_bytes(sent, policy=policy.default)
    assert (letter.keys(), letter["Subject"], sent.isascii()) == (HEADERS, subject, True)
    assert letter.get_content().splitlines() == body.splitlines()
    assert max(map(len, sent.split(b"\r\n"))) <= 998
    assert b"\n" not in sent.replace(b"\r\n", b"")


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"to": ["eve@evil.test"]}, "not_allowed"),
        ({"cc": ["bob@example.com", "eve@example.com.evil.test"]}, "not_allowed"),
        ({"to": ["eve@evil.test, ann@example.com"]}, "bad_arguments"),
        ({"to": ["eve%evil.test@example.com"]}, "bad_arguments"),
        ({"to": ["ann@example.com\r\nRCPT TO:<eve@evil.test>"]}, "bad_arguments"),
        ({"to": ["ann@example.com\n"]}, "bad_arguments"),
        ({"to": []}, "bad_arguments"),
        ({"subject": "Hi\r\nBcc: eve@evil.test"}, "bad_arguments"),
        ({"subject": "Hi\u2028Bcc: eve@evil.test"}, "bad_arguments"),
        ({"bcc": ["eve@evil.test"]}, "bad_arguments"),
        ({"body": "x" * 1_000_001}, "bad_arguments"),
    ],
)
def test_a_bad_call_sends_nothing(inbox, change, error):
    assert (errors(use(inbox.settings, send(**change))), inbox.letters) == ([error], [])


def test_recipients_are_an_allowlist_that_lets_mail_go_unasked(inbox):
    tainted = inbox.settings | {"yields": "untrusted"}
    assert crew_with(tainted, send(), approval="never")[0].run("go").status == "done"
    assert crew_with(tainted | {"recipients": "*"}, approval="never")[0].check().unsafe


def test_refused_recipients_are_reported(inbox):
    some, none = use(inbox.settings, send(cc=["nobody@example.com"]), send(to=["nobody@example.com"]))
    assert some.text == "Sent to ann@example.com. The server refused nobody@example.com (550 No such user)."
    assert (some.error, none.error, len(inbox.letters)) == (None, "refused", 1)


@pytest.mark.parametrize(
    ("command", "fault", "error"),
    [("RCPT", "hang", "timeout"), ("RCPT", "drop", "unreachable"), ("DATA", "554 Spam", "refused")],
)
def test_a_failure_that_sent_nothing_is_an_error(inbox, command, fault, error):
    inbox.faults[command] = fault
    (result,) = use(inbox.settings | {"timeout": 2 if fault == "hang" else 30}, send())
    assert (result.error, result.text.startswith("Nothing was sent")) == (error, True)


def test_a_server_that_is_down_is_unreachable(inbox):
    with closed_port() as port:
        assert errors(use(inbox.settings | {"port": port}, send())) == ["unreachable"]


def test_a_hang_after_the_message_is_in_doubt(inbox):
    inbox.faults["DATA"] = "hang"
    assert ends_in_doubt(inbox.settings | {"timeout": 1}, send())
    assert len(inbox.letters) == 1


async def test_a_retry_has_the_same_message_id_and_another_mail_its_own(inbox):
    inbox.faults["DATA"] = "drop"
    crew, _ = crew_with(inbox.settings, send(), send(body="More."), approval="never")
    waiting = await crew.arun("go")
    assert (waiting.pending[0].kind, len(inbox.letters)) == ("in_doubt", 1)
    inbox.faults.clear()
    assert (await crew.attach(waiting.run).approve()).status == "done"
    first, retry, other = (letter["Message-ID"] for letter in inbox.letters)
    assert first == retry != other


def test_the_password_goes_only_to_a_server_with_a_trusted_certificate(safe_inbox, monkeypatch):
    assert (errors(use(safe_inbox.settings | LOGIN, send())), safe_inbox.logins) == (["unreachable"], [])
    monkeypatch.setenv("SSL_CERT_FILE", str(Path("server.pem").resolve()))
    assert errors(use(safe_inbox.settings | LOGIN, send(), secrets=[PASSWORD])) == [None]
    assert (safe_inbox.logins, len(safe_inbox.letters)) == ([PASSWORD], 1)


def test_starttls_never_falls_back_to_plain_text(inbox):
    (result,) = use(inbox.settings | LOGIN | {"security": "starttls"}, send())
    assert ("STARTTLS" in result.text, inbox.logins, inbox.letters) == (True, [], [])


def test_a_wrong_password_is_not_echoed(inbox, monkeypatch):
    monkeypatch.setenv("SMTP_PASSWORD", "wrong-password")
    secrets = ["wrong-password", b64encode(b"wrong-password").decode()]
    assert errors(use(inbox.settings | LOGIN, send(), secrets=secrets)) == ["refused"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"username": "bot", "password": "hunter2"}, "give this secret as"),
        ({"username": "bot"}, "give both"),
        ({"username": "bot", "password": "${UNSET_PASSWORD}"}, "UNSET_PASSWORD is not set"),
        ({"sender": "the bot"}, "`sender` must be an address"),
        ({"port": 70000}, "`port` must be"),
        ({"port": "${SMTP_PASSWORD}"}, "`port` must be"),
        ({"recipients": ["example.com"]}, "can match no address"),
    ],
)
def test_bad_settings_are_refused_before_a_run(inbox, change, message):
    with pytest.raises(CrewError, match=message):
        use(inbox.settings | change)


async def test_it_survives_the_store(inbox, monkeypatch):
    monkeypatch.setenv("SMTP_PORT", str(inbox.settings["port"]))
    result = await use_from_the_store(inbox.settings | LOGIN | {"port": "${SMTP_PORT}"}, send(), monkeypatch)
    assert (result.text, inbox.logins) == ("Sent to ann@example.com.", [PASSWORD])
