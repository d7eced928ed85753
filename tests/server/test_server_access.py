import json
import re
from pathlib import Path

import httpx
import jwt
import pytest
from fake_server import FakeServer
from serving import TOKEN, Serving, bearer, clerk, for_scope, write_desk
from support import moot

from moot.server import scoped_token

PUBLIC = {"/", "/health"}


@pytest.fixture
def served():
    write_desk()
    flags = "--allow-host", "crews.example", "--allow-origin", "https://shop.example/"
    with FakeServer(clerk) as model, Serving(model, "desk.yaml", *flags) as server:
        yield server


def routes(served, **names):
    """Every route, filled in and with a body that it accepts."""
    paths = served.http.get("/openapi.json").json()["paths"] | {"/mcp": ["post"], "/openapi.json": ["get"]}
    assert len(paths) > 12
    bodies = {"fork": {"at": "task"}, "steer": {"text": "Hi"}, "{id}": {"approve": True}}
    for path, methods in paths.items():
        filled = re.sub(r"\{(\w+)\}", lambda name: names.get(name[1], "x"), path)
        yield from ((method, filled, bodies.get(path.rpartition("/")[2], {})) for method in methods)


def test_only_health_and_the_page_answer_without_a_good_token(served):
    (request,) = served.ended(served.start("PAY", id="r", scope="ann"))["pending"]
    forged = [
        jwt.encode({"scope": "ann"}, None, "none"),
        scoped_token("ann", token="another server's token".replace(" ", "-")),
        scoped_token("ann", token=TOKEN, seconds=-1),
    ]
    strangers = [{}, {"Authorization": TOKEN}, {"Cookie": f"token={TOKEN}"}, *map(bearer, [TOKEN[:-1], *forged])]
    with httpx.Client(base_url=served.url, params={"token": TOKEN}) as client:
        for method, path, body in routes(served, run="r", id=request["id"]):
            for headers in strangers:
                answer = client.request(method, path, json=body, headers=headers)
                assert answer.status_code == (200 if path in PUBLIC else 401), (path, headers)
        for path in ("/docs", "/static/..%2Fruns", "/health/..%2Fruns", "//runs"):
            assert client.get(served.url + path).status_code == 401
    assert served.statuses() == ["waiting"]


def test_no_route_crosses_scopes(served):
    (request,) = served.ended(served.start("PAY ANNS-TASK", id="anns-run", scope="ann"))["pending"]
    bob = for_scope("bob", approve=True)
    for method, path, body in routes(served, run="anns-run", id=request["id"]):
        for query in ({}, {"scope": "ann"}, {"scope": ""}):
            answer = served.http.request(method, path, json=body, params=query, headers=bob)
            assert "ANNS-TASK" not in answer.text and "SECRET" not in answer.text
            assert answer.status_code in (403, 404) if "anns-run" in path else "anns-run" not in answer.text
    chat = {"model": "desk", "messages": [{"role": "user", "content": "Hi"}]}
    for path, body in [("/runs", {"crew": "desk"}), ("/v1/chat/completions", chat)]:
        assert served.http.post(path, json=body | {"scope": "ann"}, headers=bob).status_code == 403
    assert served.statuses() == ["waiting"] and not Path("paid").exists()
    assert served.ended(served.start("Hi", id="anns-run", headers=bob), bob)["status"] == "done"


def test_a_scoped_token_sees_replies_and_status_and_approves_only_if_granted(served):
    ann = bearer(moot("token", "--scope", "ann", env={"MOOT_TOKEN": TOKEN}).stdout.strip())
    for task in ("PAY", "BREAK"):
        served.events(served.start(task, id=task, headers=ann), ann)
    (request,) = served.ended("PAY", ann)["pending"]

    def shown(run):
        reads = [path for method, path, _ in routes(served, run=run, id=request["id"]) if method == "get"]
        return "".join(served.http.get(path, params={"deltas": True}, headers=ann).text for path in reads)

    assert "SECRET" not in shown("PAY") + shown("BREAK") and "SECRET" in json.dumps(served.ended("BREAK"))
    approval = f"/runs/PAY/approvals/{request['id']}"
    for path, body in [
        (approval, {"approve": True}),
        ("/runs/PAY/fork", {"at": "task"}),
        ("/runs/PAY/resume", {"budget": {"calls": 9999}}),
    ]:
        assert served.http.post(path, json=body, headers=ann).status_code == 403
    assert not Path("paid").exists()

    trusted = for_scope("ann", approve=True)
    assert served.ended("PAY", trusted)["pending"][0]["arguments"] == {"memo": "SECRET-MEMO"}
    served.http.post(approval, json={"approve": True}, headers=trusted).raise_for_status()
    assert {event["event"] for event in served.events("PAY", ann, deltas=True)} == {"status", "reply"}
    assert served.ended("PAY", ann)["output"] == "At your service." and "SECRET" not in shown("PAY")


def test_host_and_origin_are_checked(served):
    for header, good, bad in [
        ("Host", ["localhost:1", "[::1]:80", "Crews.Example:443"], ["evil.test", "localhost.evil.test", "127.0.0.1.x"]),
        ("Origin", [served.url, "https://shop.example"], ["https://evil.test", "null", "http://127.0.0.1:1"]),
    ]:
        for path in ("/health", "/runs"):
            statuses = [served.http.get(path, headers={header: each}).status_code for each in good + bad]
            assert statuses == [200] * len(good) + [403] * len(bad)
    asking = {"Origin": "https://shop.example", "Access-Control-Request-Method": "POST"}
    assert (
        httpx.options(f"{served.url}/runs", headers=asking).headers["Access-Control-Allow-Origin"] == asking["Origin"]
    )
