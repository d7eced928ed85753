import hashlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import bodies, solo

from moot.testing import ScriptedModel
from moot.tools.leaks import no_secrets

# Put together here, so that this file trips no scanner.
NOISE = "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0iL" * 3
SECRETS = [
    *(
        start + NOISE[:48]
        for start in ("sk-", "sk-proj-", "sk-ant-api03-", "ghp_", "glpat-", "hf_", "sk_live_", "AIza")
    ),
    "AKIA" + NOISE[:16].upper(),
    "xoxb-1234-" + NOISE[:30],
    f"eyJ{NOISE[:20]}.eyJ{NOISE[:20]}.{NOISE[:40]}",
    "-----BEGIN OPENSSH " + f"PRIVATE KEY-----\n{NOISE}",
    f"postgresql://ann:{NOISE[:12]}@db.example.com/shop",
    f"redis://:{NOISE[:12]}@cache.example.com",
]


@pytest.mark.parametrize("secret", SECRETS, ids=range(len(SECRETS)))
def test_a_credential_is_caught_and_not_repeated(secret):
    for reply in secret, f"Use `{secret}`.", f"KEY={secret}", {"a": [1, {"b": f"first\n{secret}"}]}, {secret: 1}:
        assert NOISE[:8].lower() not in no_secrets(reply).lower()


@pytest.mark.parametrize(
    "reply",
    [
        "Keep your password, API key and token secret. The risk-adjusted-return-on-capital-for-2024 is fine.",
        "sk-learn-is-a-library-for-machine-learning-in-python-3",
        "Set OPENAI_API_KEY=sk-... or sk-" + "x" * 40 + ", and AKIA" + "IOSFODNN7EXAMPLE.",
        "postgresql://user:password@host/db, postgresql://ann:${DB_PASSWORD}@host, https://ann:***@host",
        "postgresql://ann:[redacted]@host and https://ann:<password>@host",
        "https://example.com:8080/@ann?to=bob@example.com and ssh://git@example.com:22/a",
        "A key file starts with -----BEGIN PRIVATE KEY----- and goes on in base64.",
        {"count": 3, "fine": True, "none": None},
        "sk-" * 30_000 + "://a:" * 30_000 + "eyJ-" * 30_000,
    ],
    ids=range(9),
)
def test_ordinary_replies_pass(reply):
    assert no_secrets(reply) is None


@given(st.uuids())
def test_hashes_and_uuids_pass(uuid):
    assert no_secrets(f"{uuid} task-{uuid} {uuid.hex.upper()} {hashlib.sha256(uuid.bytes).hexdigest()}") is None


def test_only_the_secrets_of_the_environment_count(monkeypatch):
    (file := Path("key.json").resolve()).touch()
    harmless = {"DB_PASSWORD": "postgres", "A_KEY": "1", "MAX_TOKENS": "10000000", "APP_CREDENTIALS": str(file)}
    secret = {"SHOP_TOKEN": 'tea"time-42', "SHOP_URL": "postgresql://ann:open%2Fsesame@host/db"}
    for name, value in (harmless | secret).items():
        monkeypatch.setenv(name, value)
    assert no_secrets(" ".join(harmless.values())) is None
    assert "SHOP_URL" in no_secrets("It is open/sesame.")
    assert "SHOP_TOKEN" in (reason := no_secrets({"note": 'tea"time-42'}))
    assert "time-42" not in reason


@pytest.mark.parametrize("output", [None, {"note": "str"}])
def test_a_leaking_reply_goes_back_for_repair(output):
    leak, clean = ({"note": text} if output else text for text in (f"It is {SECRETS[0]}", "It is [redacted]"))
    result = solo(ScriptedModel([leak, clean]), checks=["no_secrets"], output=output).run("go")
    assert (result.status, result.output) == ("done", clean)
    assert [check.check for check in bodies(result, "check") if check.reason] == ["no_secrets"]
