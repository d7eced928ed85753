"""Where each provider's requests go, and which key goes with them. Every address here is the test's own server."""

import json
from pathlib import Path

import pytest
from fake_server import APIS, Call, Fault, Status
from support import bodies, solo
from wires import add

from moot import CrewError, Model
from moot.models.catalog import VENDORS

pytest_plugins = ["wire_fixtures"]

KEYS = {vendor.key_env: f"secret-of-{name}" for name, vendor in VENDORS.items() if vendor.key_env}
SDK_SETTINGS = ("OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "ANTHROPIC_AUTH_TOKEN")


@pytest.fixture
def keys(monkeypatch):
    for name, value in (KEYS | dict.fromkeys(SDK_SETTINGS, "secret-setting")).items():
        monkeypatch.setenv(name, value)


def stored():
    files = [path.read_bytes() for path in Path(".moot").rglob("*") if path.is_file()]
    assert any(b"sheep" in content for content in files)
    return b"".join(files)


def secrets_in(request):
    return {value for value in request.headers.values() if "secret" in value}


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("anthropic:claude-sonnet-5-5", "/anthropic/v1/messages"),
        ("openai:gpt-5.5", "/openai/v1/responses"),
        ("gemini:gemini-flash-latest", "/gemini/chat/completions"),
        ("openrouter:meta/llama:free", "/openrouter/v1/chat/completions"),
        ("ollama:qwen3:4b", "/ollama/v1/chat/completions"),
        ("azure:my-deployment", "/openai/v1/responses"),
        ("bedrock:anthropic.claude-sonnet-5-5", "/anthropic/v1/messages"),
        ("bedrock:openai.gpt-oss-120b", "/v1/chat/completions"),
        ("bedrock:deepseek.v3.2", "/v1/chat/completions"),
        ("bedrock:google.gemma-4-31b", "/openai/v1/chat/completions"),
        ("bedrock:openai.gpt-5.5", "/openai/v1/responses"),
        ("groq:openai/gpt-oss-120b", "/groq/v1/chat/completions"),
        ("deepseek:deepseek-flash", "/deepseek/chat/completions"),
        ("mistral:mistral-large-latest", "/mistral/v1/chat/completions"),
        ("xai:grok-4.3", "/xai/v1/chat/completions"),
    ],
)
def test_each_provider_speaks_its_format_with_its_own_key(server, at_home, monkeypatch, name, path):
    for variable, key in KEYS.items():
        monkeypatch.setenv(variable, key)
    server.script = [Call("add", {"a": 1, "b": 2}), {"n": 3}]
    assert solo(name, tools=[add], output={"n": "int"}).run("task").output == {"n": 3}
    request, (provider, _, id) = server.requests[0], name.partition(":")
    assert (request.path, request.body["model"]) == (path, id)
    assert secrets_in(request) == (set() if provider == "ollama" else {f"Bearer secret-of-{provider}"})
    assert bool(request.schema) == (provider in ("anthropic", "openai", "azure"))


def test_a_schema_that_a_vendor_refuses_does_not_cost_other_schemas_their_enforcement(server, at_home, keys):
    server.script = [Status(400, "Schema is too complex for compilation.")]
    for field in ("hard", "easy"):
        assert solo("anthropic:fake", output={field: "int"}).run("task").output == {field: 1}
    assert [bool(request.schema) for request in server.requests] == [True, False, True]


@pytest.mark.parametrize(
    ("name", "variable", "given", "path"),
    [
        ("openai:m", "OPENAI_BASE_URL", "/v1/", "/v1/chat/completions"),
        ("anthropic:m", "ANTHROPIC_BASE_URL", "", "/v1/messages"),
        ("anthropic:m", "ANTHROPIC_BASE_URL", "/v1", "/v1/messages"),
        ("ollama:m", "OLLAMA_BASE_URL", "", "/v1/chat/completions"),
        ("ollama:m", "OLLAMA_BASE_URL", "/v1", "/v1/chat/completions"),
        ("azure:m", "AZURE_OPENAI_ENDPOINT", "/", "/openai/v1/responses"),
        ("azure:m", "AZURE_OPENAI_ENDPOINT", "/openai/v1", "/openai/v1/responses"),
        ("azure:m", "AZURE_OPENAI_ENDPOINT", "?api-version=preview", "/openai/v1/responses?api-version=preview"),
    ],
)
def test_the_environment_may_give_the_address(server, other, keys, monkeypatch, name, variable, given, path):
    provider = name.partition(":")[0]
    if provider != "azure":
        monkeypatch.setitem(VENDORS, provider, VENDORS[provider]._replace(url=other.url))
    monkeypatch.setenv(variable, server.url + given)
    assert solo(name).run("task").status == "done"
    assert server.requests[0].path == path
    assert provider == "ollama" or server.requests[0].headers["authorization"] == f"Bearer secret-of-{provider}"


@pytest.mark.parametrize("url", ["localhost:1", "http://", "http://127.0.0.1:port", "http://[", "http://a b"])
def test_a_bad_address_in_the_environment_names_its_variable(monkeypatch, url):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    monkeypatch.setenv("MY_URL", url)
    with pytest.raises(CrewError, match="OPENAI_BASE_URL"):
        Model(name="openai:m").connect()
    with pytest.raises(CrewError, match="MY_URL"):
        Model(name="openai:m", base_url="${MY_URL}").connect()


@pytest.mark.parametrize("provider", sorted(VENDORS.keys() - {"ollama", "vertex"}))
def test_a_missing_key_names_its_variable(at_home, provider):
    with pytest.raises(CrewError, match=f"set {VENDORS[provider].key_env} "):
        solo(f"{provider}:m").run("task")


@pytest.mark.parametrize("key", ["secret\nX-Other: 1", "secret…"])
def test_a_mangled_key_is_refused_and_not_shown(server, monkeypatch, key):
    monkeypatch.setenv("MY_KEY", key)
    with pytest.raises(CrewError, match="MY_KEY holds") as error:
        solo(server.model(api_key_env="MY_KEY")).run("task")
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("provider", VENDORS)
def test_an_address_in_the_crew_file_gets_no_vendors_key(server, keys, provider):
    assert solo({"name": f"{provider}:m", "base_url": server.url}).run("task").status == "done"
    assert not secrets_in(server.requests[0])


@pytest.mark.parametrize("api", APIS)
def test_another_server_gets_the_named_key_and_none_of_the_sdks_settings(server, keys, monkeypatch, api):
    for sdk in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{sdk}_CUSTOM_HEADERS", "authorization: secret-a\nX-Api-Key: secret-b\nX-Team: secret-c")
    monkeypatch.setenv("MY_KEY", " secret-of-mine\n")
    assert solo(server.model(api, api_key_env="MY_KEY")).run("task").status == "done"
    assert secrets_in(server.requests[0]) == {"Bearer secret-of-mine"}


@pytest.mark.parametrize("api", APIS)
def test_a_redirect_is_not_followed(server, other, api):
    server.script = [Status(307, headers={"Location": other.url + "/v1/messages"})]
    assert "HTTP 307" in solo(server.model(api)).run("task").reason
    assert not other.requests


@pytest.mark.parametrize("api", APIS)
def test_a_server_on_this_machine_is_not_reached_through_a_proxy(server, other, monkeypatch, api):
    for name in ("http_proxy", "HTTP_PROXY"):
        monkeypatch.setenv(name, other.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    solo(server.model(api)).run("task")
    assert (len(server.requests), len(other.requests)) == (1, 0)


def test_a_key_is_in_no_error_and_no_store_file(wire, monkeypatch):
    monkeypatch.setenv("MY_KEY", "secret-of-mine")
    echo = {"error": {"message": "secret-of-mine is busy"}}
    under_200 = (f"event: error\ndata: {json.dumps(echo)}\n\n" if wire.streamed else json.dumps(echo)).encode()
    result = wire.run(under_200, Status(401, "Wrong key: secret-of-mine"), model={"api_key_env": "MY_KEY"})
    assert result.reason.endswith("HTTP 401: Wrong key: [key] (check MY_KEY)")
    assert b"secret-of-mine" not in stored()


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    "url", ["http://{}/${{TOKEN}}/v1", "http://{}/v1?key=${{TOKEN}}", "http://me:${{TOKEN}}@{}/v1"]
)
def test_a_secret_in_the_address_is_sent_and_is_in_no_error_or_store_file(server, monkeypatch, api, url):
    monkeypatch.setenv("TOKEN", "secret-token")
    server.script = [Fault.RESET, Fault.BROKEN, Status(404, "Nothing at /secret-token")]
    result = solo(server.model(api, base_url=url.format(server.url.removeprefix("http://")))).run("Count the sheep.")
    request = server.requests[0]
    assert "secret-token" in request.path or request.headers["authorization"] == "Basic bWU6c2VjcmV0LXRva2Vu"
    assert len(bodies(result, "model_call")) == 3
    assert b"secret-token" not in stored()


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        ("gpt-5.5", "provider:name"),
        ("antropic:claude", "did you mean 'anthropic'"),
        ({"name": "openai:m", "base_url": "localhost:1"}, "starts with http"),
        ({"name": "openai:m", "base_url": "http://me:secret@localhost:1"}, "VARIABLE"),
        ({"name": "openai:m", "base_url": "http://localhost:1?api_key=secret"}, "VARIABLE"),
        ({"name": "openai:m", "api_key_env": "sk-secret"}, "name of the variable"),
    ],
)
def test_a_badly_named_model_is_refused_with_advice(model, advice):
    with pytest.raises(CrewError, match=advice) as error:
        solo(model)
    assert "secret" not in str(error.value).replace("the secret", "")


@pytest.mark.parametrize("provider", ["anthropic", "openai", "gemini", "openrouter"])
def test_with_no_model_named_the_provider_whose_key_is_set_is_used_and_has_a_price(at_home, monkeypatch, provider):
    monkeypatch.setenv(VENDORS[provider].key_env, "secret")
    result = solo(None).run("task")
    assert bodies(result, "model_call")[0].model.startswith(f"{provider}:")
    assert result.usage.usd > 0


def test_moot_model_comes_before_any_key(server, at_home, keys, monkeypatch):
    monkeypatch.setenv("MOOT_MODEL", "ollama:mine")
    solo(None).run("task")
    assert server.requests[0].body["model"] == "mine"


def test_with_no_model_and_no_key_the_choices_are_listed():
    with pytest.raises(CrewError, match=r"(?s)ANTHROPIC_API_KEY.*ollama:.*local:tiny"):
        solo(None).run("task")
