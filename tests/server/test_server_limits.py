"""What a scoped token can be limited to: a time, runs at once, and spend."""

from concurrent.futures import ThreadPoolExecutor

import jwt
import openai
import pytest
from expiring import LIFETIME, Expiring
from fake_server import FakeServer
from fastapi.testclient import TestClient
from serving import TOKEN, Serving, bearer, clerk, eventually, for_scope, write_desk
from support import moot, write

from moot import CrewError
from moot.server import create_app, scoped_token

# The fake model writes 5 tokens, so a call costs $0.05, and at worst $0.20.
PRICED = """
    model: {name: "openai:x", max_tokens: 20, price: {input: 0, output: 10000}}
    agents: {a: {}}
    protocol: {type: pipeline, steps: [{name: one, agent: a}, {name: two, agent: a}]}
"""


@pytest.fixture
def model():
    write_desk()
    write("priced.yaml", PRICED)
    write("capped.yaml", PRICED + "    budget: {usd: 0.25}")
    with FakeServer(clerk) as server:
        yield server


def serving(model):
    return Serving(model, "desk.yaml", "priced.yaml", "capped.yaml")


def post(served, caller, task="STALL", crew="desk", **more):
    return served.http.post("/runs", json={"crew": crew, "task": task, **more}, headers=caller)


def race(served, caller, **body):
    with ThreadPoolExecutor(12) as pool:
        return list(pool.map(lambda _: post(served, caller, **body), range(12)))


def spent(served, scope):
    return sum(run["usage"]["usd"] or 0 for run in served.http.get("/runs", params={"scope": scope}).json()["runs"])


def test_runs_at_once_are_limited_however_they_are_set_going(model):
    made = moot("token", "--scope", "ann", "--approve", "--runs", "2", env={"MOOT_TOKEN": TOKEN})
    ann = bearer(made.stdout.strip())
    with serving(model) as served:
        asking, failed = (served.ended(served.start(task, headers=ann), ann) for task in ("PAY", "BREAK"))
        assert {answer.status_code for answer in race(served, ann, id="same")} == {202}
        assert sorted(answer.status_code for answer in race(served, ann)) == [202] + [429] * 11
        approve = f"/runs/{asking['run']}/approvals/{asking['pending'][0]['id']}"
        for path, body in ((approve, {"approve": True}), (f"/runs/{failed['run']}/resume", {})):
            refused = served.http.post(path, json=body, headers=ann)
            assert (refused.status_code, refused.headers["Retry-After"]) == (429, "5") and "2 runs" in refused.text
        assert served.ended(asking["run"], ann)["pending"] == asking["pending"]
        client = openai.OpenAI(base_url=f"{served.url}/v1", api_key=made.stdout.strip(), max_retries=0)
        with pytest.raises(openai.RateLimitError, match="2 runs at once"):
            client.chat.completions.create(model="desk", messages=[{"role": "user", "content": "Hi"}])
        assert post(served, for_scope("bob", runs=2), "Hi").status_code == 202
    with serving(model) as served:
        assert (post(served, ann).status_code, post(served, ann, id="same").status_code) == (429, 202)
        served.http.post("/runs/same/cancel", headers=ann)
        assert served.http.post(approve, json={"approve": True}, headers=ann).status_code == 200
        assert served.ended(asking["run"], ann)["status"] == "done"


def test_spend_is_limited_across_racing_runs_cancellations_and_a_restart(model):
    ann, bob, cyd = (for_scope(name, usd=1) for name in ("ann", "bob", "cyd"))
    with serving(model) as served:
        for _ in range(10):
            answers = race(served, ann, task="Hi", crew="priced", thread="t")
            for answer in (each for each in answers if each.status_code == 202):
                served.ended(answer.json()["run"], ann)
        assert 0.8 < spent(served, "ann") <= 1 and "is spent" in post(served, ann, "Hi", "priced").text
        assert served.http.delete("/threads/t", headers=ann).status_code == 403

        # A crew's own limit is what each of its runs holds, and a call that is cut off counts as its worst case.
        asked = len(model.requests)
        held = [each.json()["run"] for each in race(served, bob, crew="capped") if each.status_code == 202]
        eventually(lambda: len(model.requests) == asked + 4)
        assert len(held) == 4 and "held by runs" in post(served, bob, crew="capped").text
        for run in held:
            served.http.post(f"/runs/{run}/cancel", headers=bob)

        unpriced = post(served, cyd, "Hi")
        assert unpriced.status_code == 403 and "no known price" in unpriced.text
    with serving(model) as served:
        lower = for_scope("bob", usd=0.8)
        for refused in (post(served, lower, crew="capped"), served.http.post(f"/runs/{held[0]}/resume", headers=lower)):
            assert refused.status_code == 429 and "$0.8 is spent" in refused.text
            assert "Retry-After" not in refused.headers
        assert served.ended(served.start("Hi", "capped", for_scope("bob", usd=2)))["status"] == "done"


def test_whatever_is_open_ends_when_its_token_expires(model):
    with Expiring(model, "desk.yaml") as served, ThreadPoolExecutor() as pool:
        run = served.start("STALL", scope="ann")
        brief = for_scope("ann", seconds=LIFETIME)
        chat = {"model": "desk", "messages": [{"role": "user", "content": "STALL"}]}
        paths = [f"/runs/{run}/messages", f"/runs/{run}/text", f"/viewer/runs/{run}/tree"]
        streams = [served.http.send(served.http.build_request("GET", at, headers=brief), stream=True) for at in paths]
        whole = pool.submit(served.http.post, "/v1/chat/completions", json=chat, headers=brief)
        client = openai.OpenAI(base_url=f"{served.url}/v1", api_key=brief["Authorization"].split()[1], max_retries=0)
        chunks = client.chat.completions.create(**chat, stream=True)
        eventually(lambda: len(model.requests) == 3)
        served.expire()
        with pytest.raises(openai.APIError, match="this token has expired"):
            list(chunks)
        for stream in streams:
            assert stream.read().endswith(b'event: expired\ndata: {"detail":"this token has expired"}\n\n')
        assert whole.result().status_code == 401
        eventually(lambda: served.statuses() == ["running", "cancelled", "cancelled"])  # nobody awaits the chats


@pytest.mark.parametrize("limit", [{"runs": 0}, {"runs": 1.5}, {"usd": 0}, {"usd": float("nan")}, {"usd": "5"}])
def test_a_limit_that_makes_no_sense_is_refused(limit):
    with pytest.raises(CrewError, match=next(iter(limit))):
        scoped_token("ann", token=TOKEN, **limit)


def test_a_token_with_no_limits_is_as_the_release_made_it_and_a_scenario_is_served():
    token = scoped_token("ann", token=TOKEN)
    assert jwt.decode(token, options={"verify_signature": False}) == {"scope": "ann", "approve": False}
    with TestClient(create_app("support", token=TOKEN), base_url="http://localhost") as client:
        assert [crew["name"] for crew in client.get("/crews", headers=bearer(token)).json()] == ["support"]
