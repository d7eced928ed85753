"""The two ways that a request travels: straight, and through an SDK's client. Every address is the test's own."""

import asyncio
import json
import os
import socket
import socketserver
import subprocess
import sys
import threading
from pathlib import Path

import openai
import pytest
from certificates import self_signed
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from fake_server import APIS, Call, FakeServer, Fault, Reply, Status
from support import moot, run_example, solo
from wires import Wire, add

from moot import CrewError, Model
from moot.models.catalog import VENDORS

pytest_plugins = ["wire_fixtures"]

SUM = Call("add", {"a": 1, "b": 2}, id="call_1")
BOTH = pytest.mark.parametrize("way", ["direct", "client"])


def reached(server, api, way, **settings):
    """The same model, by either transport."""
    model = server.model(api, **settings)
    if way == "direct":
        return model
    import anthropic  # here, so that only the worker with these tests pays for it

    kind = anthropic.AsyncAnthropic if api == "messages" else openai.AsyncOpenAI
    return Model(**model | {"base_url": None}, client=kind(base_url=model["base_url"], api_key="none"))


@pytest.fixture
def secure(monkeypatch):
    for name in os.environ:
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with FakeServer(tls=self_signed()) as server:
        yield server


@pytest.fixture
def proxy(secure, monkeypatch):
    """Tunnels to the secure server alone, for a caller with a password. It gives the heads of its requests."""
    heads = []

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            heads.append(head := self.request.recv(65_536).decode())
            if "bWU6cHJveHktc2VjcmV0" not in head:
                self.request.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
                return
            upstream = socket.create_connection(("127.0.0.1", int(secure.url.rpartition(":")[2])))
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=pipe, args=(upstream, self.request), daemon=True).start()
            with upstream:
                pipe(self.request, upstream)

    def pipe(source, target):
        try:
            while data := source.recv(65_536):
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)
        except OSError:
            return

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:proxy-secret@127.0.0.1:{server.server_address[1]}")
        monkeypatch.setenv("SSL_CERT_FILE", "server.pem")
        yield heads
        server.shutdown()


def test_both_send_the_same_request_and_read_the_same_reply(wire):
    results = []
    for way in ("direct", "client"):
        wire.server.script = [Reply("Zwölf", calls=(SUM,)), {"n": 3}]
        model = reached(
            wire.server, wire.api, way, top_p=0.5, headers={"X-Team": "blue"}, extra_body={"service_tier": "flex"}
        )
        results.append(wire.play(solo(model, tools=[add], output={"n": "int"})))
    assert [(result.output, result.usage.tokens) for result in results] == [({"n": 3}, 50)] * 2
    kept = ("authorization", "content-type", "x-team", "anthropic-version")
    sent = [(each.path, each.body, [each.headers.get(name) for name in kept]) for each in wire.server.requests]
    assert sent[:2] == sent[2:]


@BOTH
def test_each_fault_is_one_attempt_and_has_the_same_meaning(wire, way, monkeypatch):
    monkeypatch.setattr("moot.models.backoff.LONGEST_BACKOFF", 0.001)
    faults = [
        Status(500),
        Status(429, headers={"Retry-After": "0"}),
        *(fault for fault in Fault if fault is not Fault.STALL),
    ]
    wire.server.script = [*faults, Status(307, "Moved.", headers={"Location": wire.server.url + "/v1/messages"})]
    result = wire.play(solo(reached(wire.server, wire.api, way, retries=20)))
    assert result.reason.endswith("HTTP 307: Moved.")
    assert result.usage.calls == len(wire.server.requests) == len(faults) + 1


@BOTH
def test_a_dialect_is_learnt_and_a_stream_may_end_in_done_alone(server, way):
    server.dialects = {"no_stream_options", "no_finish_reason"}
    assert Wire(server, "chat", streamed=True).play(solo(reached(server, "chat", way, retries=0))).output == "words"


@BOTH
@pytest.mark.parametrize("api", ["chat", "messages"])
def test_a_certificate_that_is_not_trusted_is_named_and_not_retried(secure, api, way):
    result = solo(reached(secure, api, way)).run("task")
    assert "is not trusted (self-signed certificate)" in result.reason and "SSL_CERT_FILE" in result.reason
    assert (result.usage.calls, secure.requests) == (1, [])


@BOTH
@pytest.mark.parametrize("api", ["chat", "messages"])
def test_the_environment_names_the_proxy_and_the_certificates(secure, proxy, api, way):
    assert solo(reached(secure, api, way, headers={"X-Team": "blue"})).run("task").status == "done"
    [head] = proxy
    assert head.startswith("CONNECT 127.0.0.1:") and "blue" not in head and "Bearer" not in head


@BOTH
def test_no_proxy_is_honoured(secure, proxy, way, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "example.invalid,127.0.0.1")
    assert solo(reached(secure, "chat", way)).run("task").status == "done" and not proxy


@BOTH
def test_a_proxy_that_refuses_is_named_without_its_password(secure, proxy, way, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", os.environ["HTTPS_PROXY"].replace("proxy-secret", "wrong-secret"))
    result = solo(reached(secure, "chat", way)).run("task")
    assert "the proxy refused" in result.reason and "(HTTP 407)" in result.reason and "secret" not in result.reason


def test_a_run_with_a_key_imports_neither_sdk(server):
    script = f"""
import sys, moot
for model in {[server.model(api, api_key_env="MY_KEY") for api in APIS]}:
    assert moot.Crew.load("vote", model=model).run("task").status == "done"
print([name for name in ("openai", "anthropic", "botocore") if name in sys.modules])
"""
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"MY_KEY": "k"}, capture_output=True, text=True
    )
    assert done.stdout == "[]\n", done.stderr


def test_an_apps_client_is_neither_stored_nor_closed_nor_replaced_on_a_resume(server):
    server.script = [Call("calculator", {"expression": "1 + 2"}), Status(500, "secret-of-the-app is busy")]
    client = openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="secret-of-the-app")
    crew = solo(Model(name="openai:m", client=client), tools=["calculator"])

    async def stop_and_resume():
        assert (await crew.arun("task", run_id="one", budget={"calls": 1})).status == "stopped"
        elsewhere = await asyncio.to_thread(moot, "resume", "one", "--budget", "calls=2")
        assert "a client of the app that started this run" in elsewhere.stderr
        return await crew.attach("one").resume(budget={"calls": 3})

    assert asyncio.run(stop_and_resume()).status == "done" and not client.is_closed()
    stored = b"".join(path.read_bytes() for path in Path(".moot").rglob("*") if path.is_file())
    assert b"secret-of-the-app" not in stored and server.url.encode() not in stored


@pytest.mark.parametrize(
    ("settings", "advice"),
    [({"base_url": "http://127.0.0.1:1"}, "has an address"), ({"api": "messages"}, "does not speak messages")],
)
def test_a_client_cannot_be_contradicted(settings, advice):
    with pytest.raises(CrewError, match=advice):
        Model(name="openai:m", client=openai.AsyncOpenAI(api_key="none"), **settings)


def test_the_manuals_example_of_a_client_loads(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    assert run_example("models.md")["crew"].model.wire_format == "responses"


@pytest.fixture
def identities(server, other, at_home, monkeypatch):
    """One for each cloud. `other` gives out Azure's tokens and Google's."""
    other.pages["/azure"] = {"access_token": "entra-token", "expires_on": "9999999999", "token_type": "Bearer"}
    other.pages["/google"] = {"access_token": "google-token", "expires_in": 3600}
    pem = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    account = {"type": "service_account", "client_email": "a@b.invalid", "token_uri": f"{other.url}/google"}
    account |= {"project_id": "p", "private_key": rsa.generate_private_key(65_537, 2048).private_bytes(*pem).decode()}
    Path("account.json").write_text(json.dumps(account))
    settings = {
        "AZURE_TOKEN_CREDENTIALS": "ManagedIdentityCredential",
        "IDENTITY_ENDPOINT": f"{other.url}/azure",
        "IDENTITY_HEADER": "a-header",
        "AWS_REGION": "eu-west-1",
        "AWS_ACCESS_KEY_ID": "an-id",
        "AWS_SECRET_ACCESS_KEY": "a-key",
        "GOOGLE_APPLICATION_CREDENTIALS": "account.json",
        "GOOGLE_CLOUD_PROJECT": "p",
        "GOOGLE_CLOUD_LOCATION": "europe-west4",
        "NO_PROXY": "127.0.0.1",
        **dict.fromkeys(("OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), "secret"),
        **dict.fromkeys(("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"), "X-Team: secret"),
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    address = "${FAKE_URL}/{host}/v1/projects/${GOOGLE_CLOUD_PROJECT}/locations/{location}"
    monkeypatch.setitem(VENDORS, "vertex", VENDORS["vertex"]._replace(url=address))


VERTEX = "/europe-west4-aiplatform.googleapis.com/v1/projects/p/locations/europe-west4"


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("name", "path", "authorization"),
    [
        ("azure:my-gpt", "/openai/v1/responses", "Bearer entra-token"),
        ("azure:claude-sonnet-5-5", "/anthropic/v1/messages", "Bearer entra-token"),
        ("bedrock:qwen.qwen3", "/v1/chat/completions", "/eu-west-1/bedrock-mantle/aws4_request"),
        ("bedrock:anthropic.claude-sonnet-5-5", "/anthropic/v1/messages", "/eu-west-1/bedrock-mantle/aws4_request"),
        ("vertex:gemini-3-pro", f"{VERTEX}/endpoints/openapi/chat/completions", "Bearer google-token"),
        ("vertex:claude-opus-5@1", f"{VERTEX}/publishers/anthropic/models/claude-opus-5@1:", "Bearer google-token"),
    ],
)
def test_with_no_key_a_cloud_is_called_as_whoever_runs_moot(
    server, identities, monkeypatch, name, path, authorization, streamed
):
    wire = Wire(server, "any", streamed)
    assert wire.play(solo(name)).output == "words"
    monkeypatch.setenv("MY_TOKEN", "a-token")
    assert wire.play(solo({"name": name, "api_key_env": "MY_TOKEN"})).output == "words"
    by_identity, by_key = server.requests
    assert by_identity.path.startswith(path) and authorization in by_identity.headers["authorization"]
    assert (by_identity.path, by_identity.body) == (by_key.path, by_key.body)
    assert "secret" not in str(by_identity.headers)


def test_an_identity_is_not_sent_to_an_address_in_the_crew_file(server, identities):
    for name in ("azure:m", "bedrock:m", "vertex:m"):
        assert solo({"name": name, "base_url": f"{server.url}/v1"}).run("task").status == "done"
    assert {request.headers["authorization"] for request in server.requests} == {"Bearer none"}


def test_a_cloud_identity_goes_through_the_proxy_too(secure, proxy, identities, monkeypatch):
    monkeypatch.delenv("NO_PROXY")
    monkeypatch.setenv("FAKE_URL", secure.url)
    assert solo("bedrock:qwen.qwen3").run("task").status == "done" and len(proxy) == 1


@pytest.mark.parametrize(
    ("cloud", "advice"), [("azure", "az login"), ("bedrock", "aws sso"), ("vertex", "gcloud auth")]
)
def test_with_no_identity_the_run_does_not_start(at_home, cloud, advice):
    with pytest.raises(CrewError, match=f"neither a key nor an identity.*{advice}"):
        solo(f"{cloud}:m").run("task")


def test_a_missing_cloud_library_names_its_extra(at_home, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore", None)
    with pytest.raises(CrewError, match=r"set AWS_BEARER_TOKEN_BEDROCK .*pip install 'moot\[bedrock\]'"):
        solo("bedrock:m").run("task")
