import json
from base64 import b64encode
from urllib.parse import quote, unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from loopback import DROP, HANG, closed_port, crew_with, ends_in_doubt, errors, redirect, reply, use, use_from_the_store

from moot import CrewError, ToolError
from moot.testing import call
from moot.tools.credentials import Secrets
from moot.tools.endpoints import Endpoint

pytest_plugins = ["site_fixtures"]

TOKEN, KEY = "t0ken-8f3a9c", 'k3y/5d "1z7"+b2é'
ENDPOINTS = {
    "order": {"path": "/orders/{id}", "description": "One order.", "parameters": {"id": "str"}},
    "find": {
        "path": "orders",
        "query": {"filter": "name:{name}", "limit": 5},
        "headers": {"X-Note": "{note}"},
        "parameters": {"name": "str?", "note": "str?", "tags": "list[str]?", "open": "bool?", "context": "int?"},
    },
    "refund": {"method": "post", "path": "/orders/{id}/refunds", "parameters": {"id": "int", "amount": "float"}},
    "drop": {"method": "DELETE", "path": "/orders/{id}", "parameters": {"id": "int"}},
}
ORDER, REFUND = call("it_order", id="7"), call("it_refund", id=7, amount=9.5)


@pytest.fixture
def shop(site, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    monkeypatch.setenv("SHOP_KEY", KEY)
    site.routes = {"*": reply({"ok": True})}
    return {
        "use": "http",
        "base_url": f"{site.url}/v1/",
        "headers": {"Authorization": "Bearer ${SHOP_TOKEN}"},
        "query": {"key": "${SHOP_KEY}"},
        "endpoints": ENDPOINTS,
    }


def test_a_get_runs_unasked_with_the_secrets_and_yields_untrusted_text(shop, site):
    crew, model = crew_with(shop, ORDER)
    (result,) = [message for message in crew.run("go").messages if message.kind == "tool_result"]
    (request,) = site.requests
    assert (result.body.text, set(result.labels)) == ('{"ok": true}', {"untrusted"})
    assert (request.method, request.path, request.query) == ("GET", "/v1/orders/7", [("key", KEY)])
    assert (request.headers["Authorization"], request.headers["Idempotency-Key"]) == (f"Bearer {TOKEN}", None)
    shown = model.requests[0].tools[0]
    assert (shown.name, shown.description, shown.parameters["required"]) == ("it_order", "One order.", ["id"])


async def test_any_other_method_waits_and_a_retry_carries_the_same_key(shop, site):
    site.routes = {"*": DROP}
    crew, _ = crew_with(shop, call("it_refund", id=7.0, amount=9.5))
    waiting = await crew.arun("go")
    assert (waiting.pending[0].kind, site.requests) == ("approval", [])
    handle = crew.attach(waiting.run)
    assert (await handle.approve()).pending[0].kind == "in_doubt"
    site.routes = {"*": reply(status=204)}
    assert (await handle.approve()).status == "done"
    first, second = site.requests
    assert (second.method, second.path, second.json) == ("POST", "/v1/orders/7/refunds", {"amount": 9.5})
    assert first.headers["Idempotency-Key"]
    assert first.headers["Idempotency-Key"] == second.headers["Idempotency-Key"]


def test_values_stay_text(shop, site):
    odd = "a/b?c=d&e#f %41 茶 ${SHOP_TOKEN} {id}"
    find = call("it_find", name=odd, note="${SHOP_TOKEN}", tags=["x&key=1", "y"], open=True, context=3)
    assert errors(use(shop, call("it_order", id=odd), find, call("it_find", name=None))) == [None] * 3
    order, found, bare = site.requests
    assert (order.path.count("/"), unquote(order.path), order.query) == (3, f"/v1/orders/{odd}", [("key", KEY)])
    rest = [("context", "3"), ("open", "true"), ("tags", "x&key=1"), ("tags", "y")]
    assert found.query == [("filter", f"name:{odd}"), ("limit", "5"), *rest, ("key", KEY)]
    assert (found.headers["X-Note"], bare.headers["X-Note"]) == ("${SHOP_TOKEN}", None)
    assert bare.query == [("limit", "5"), ("key", KEY)]


@pytest.mark.parametrize(
    "bad",
    [
        *(call("it_order", id=value) for value in ["..", ".", "", "../../admin", "%2e%2e", "a\\..\\b", "..;", 7]),
        call("it_order"),
        call("it_order", id="7", key="mine"),
        call("it_find", note="a\r\nX-Admin: 1"),
    ],
    ids=lambda bad: str(bad.arguments),
)
def test_bad_arguments_send_nothing(shop, site, bad):
    assert (errors(use(shop, bad)), site.requests) == (["bad_arguments"], [])


@given(st.text("./\\%2e;?#a茶 ", max_size=6), st.text("./a", max_size=2))
def test_no_value_leaves_its_part_of_the_path(first, second):
    endpoint = Endpoint(path="/a/{x}{y}/z", parameters={"x": "str", "y": "str"})
    try:
        path = endpoint.fill({"x": first, "y": second}).path
    except ToolError:
        assert not (first and second) or "." in unquote(unquote(first + second))
    else:
        assert list(map(unquote, path.split("/"))) == ["", "a", first + second, "z"]
        assert first + second not in (".", "..")


@pytest.mark.parametrize("status", [200, 401])
def test_secrets_that_a_response_echoes_are_hidden(shop, site, status):
    def echo(request):
        return reply({"url": request.target, "query": request.query, "as": request.headers["Authorization"]}, status)

    site.routes = {"*": echo}
    (result,) = use(shop, ORDER, secrets=[TOKEN, "k3y", "1z7"])
    assert (result.text.count("${SHOP_KEY}"), result.text.count("Bearer ${SHOP_TOKEN}")) == (2, 1)


@given(st.text(st.characters(max_codepoint=0xFFFF, categories=["L", "N", "P", "S"]), min_size=1))
def test_a_secret_is_hidden_as_urls_and_json_write_it(tail):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SECRET", secret := f"key {tail}!")
        for written in (secret, quote(secret, safe=""), json.dumps(secret)[1:-1].replace("/", "\\/")):
            assert Secrets("${SECRET}").hide(f"<{written}>") == "<${SECRET}>"


def test_a_login_in_the_base_url_is_sent_and_hidden(shop, site):
    login = b64encode(f"ann:{TOKEN}".encode()).decode()
    site.routes = {
        "/orders/7": redirect(f"{site.url}/7"),
        "/7": lambda request: reply(request.headers["Authorization"]),
    }
    settings = shop | {"base_url": f"http://ann:${{SHOP_TOKEN}}@{site.host}", "headers": {}}
    (result,) = use(settings, ORDER, secrets=[TOKEN, login])
    assert (result.text, site.requests[1].headers["Authorization"]) == ("Basic [password]", f"Basic {login}")


def test_redirects_are_followed_only_under_the_base_url(shop, site, other_site):
    targets = ["/v1/moved", f"{other_site.url}/v1/x", "/v1-admin", "/v1/..%2fadmin", "/v1/orders/4"]
    site.routes |= {f"/v1/orders/{n}": redirect(target) for n, target in enumerate(targets)}
    results = use(shop, *(call("it_order", id=str(n)) for n in range(5)))
    assert (errors(results), other_site.requests) == ([None, *["not_allowed"] * 3, "failed"], [])
    assert [each.path for each in site.requests if "orders" not in each.path] == ["/v1/moved"]


@pytest.mark.parametrize(("status", "error", "sent"), [(307, None, 2), (303, None, 1), (302, "http_error", 1)])
def test_an_act_is_sent_again_only_if_a_redirect_says_it_was_not_done(shop, site, status, error, sent):
    site.routes["/v1/orders/7/refunds"] = redirect("/v1/moved", status)
    assert (errors(use(shop, REFUND)), len(site.requests)) == ([error], sent)


@pytest.mark.parametrize(
    ("answer", "error"),
    [(HANG, "timeout"), (DROP, "failed"), (reply("x" * 5000, 504), "http_error"), (reply("x" * 9001), "too_large")],
    ids=["hang", "drop", "gateway", "large"],
)
def test_a_fault_in_a_get_is_a_typed_error(shop, site, answer, error):
    site.routes = {"*": answer}
    (result,) = use(shop | {"timeout": 0.3 if answer == HANG else 30, "max_bytes": 9000}, ORDER)
    assert (result.error, len(result.text) <= 2000) == (error, True)


@pytest.mark.parametrize("act", [REFUND, call("it_drop", id=7)], ids=["POST", "DELETE"])
@pytest.mark.parametrize(
    "answer", [HANG, DROP, reply("cut", content_length=99), reply(status=504)], ids=["hang", "drop", "cut", "gateway"]
)
def test_an_act_with_an_unknown_outcome_is_sent_once_and_waits(shop, site, answer, act):
    site.routes = {"*": answer}
    assert ends_in_doubt(shop | {"timeout": 1 if answer == HANG else 30}, act)
    assert len(site.requests) == 1


def test_an_act_with_a_known_outcome_reports_it(shop, site):
    with closed_port() as port:
        assert errors(use(shop | {"base_url": f"http://127.0.0.1:{port}"}, REFUND)) == ["unreachable"]
    site.routes = {"/v1/orders/7": reply("x" * 200), "*": reply({"why": "too much"}, 422)}
    refused, large = use(shop | {"max_bytes": 100}, REFUND, call("it_drop", id=7))
    assert (refused.error, large.error) == ("http_error", "too_large")
    assert "too much" in refused.text
    assert "do not repeat" in large.text


def test_the_environments_proxy_is_used_except_for_this_machine(shop, site, other_site, monkeypatch):
    monkeypatch.setenv("http_proxy", other_site.url)
    monkeypatch.setenv("no_proxy", "")
    other_site.routes = {"*": reply("by proxy")}
    disguised = shop | {"base_url": f"http://0x7f.0.0.1:{site.server_port}"}
    assert [use(each, ORDER)[0].text for each in (disguised, shop)] == ["by proxy", '{"ok": true}']


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"headers": {"Authorization": "Bearer hunter2"}}, "give the secret `Authorization` as"),
        ({"headers": {"X-Api-Key": "hunter2"}}, "give the secret `X-Api-Key` as"),
        ({"query": {"access_token": "hunter2"}}, "give the secret `access_token` as"),
        ({"base_url": "https://ann:hunter2@example.com"}, "give the secret `password` as"),
        ({"base_url": "https://example.com?apikey=hunter2"}, "give the secret `apikey` as"),
        ({"base_url": "example.com"}, "starts with http"),
        ({"headers": {"X-Team": "a\nb"}}, "one line of text"),
        ({"endpoints": {"a": {"path": "/{idd}", "parameters": {"id": "int"}}}}, "did you mean 'id'"),
        ({"endpoints": {"a": {"path": "/{id}", "parameters": {"id": "int?"}}}}, "cannot be optional"),
        ({"endpoints": {"a": {"path": "/", "parameters": {"id": "itn"}}}}, "parameters.id: unknown type 'itn'"),
        ({"endpoints": {"a": {"path": "/../a"}}}, "a path below"),
        ({"endpoints": {"a": {"path": "/a?b=1"}}}, "goes under `query`"),
    ],
)
def test_a_bad_declaration_is_refused_at_load(shop, change, message):
    with pytest.raises(CrewError, match=message) as refusal:
        crew_with(shop | change)
    assert "hunter2" not in str(refusal.value)


def test_a_missing_variable_stops_a_run_but_not_a_check(shop, monkeypatch):
    monkeypatch.delenv("SHOP_KEY")
    crew, model = crew_with(shop, ORDER)
    assert crew.check().unsafe == []
    with pytest.raises(CrewError, match="SHOP_KEY is not set"):
        crew.run("go")
    assert model.requests == []


async def test_it_survives_the_store(shop, site, monkeypatch):
    result = await use_from_the_store(shop, REFUND, monkeypatch)
    assert (result.error, site.requests[0].method, site.requests[0].query) == (None, "POST", [("key", KEY)])
