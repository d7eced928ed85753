"""Steering a run through the server and the viewer, and how a tool's state is kept out of sight."""

import pytest
from browser import chromium
from fake_server import FakeServer
from playwright.sync_api import expect
from serving import DESK, KEEPING_KIT, TOKEN, Serving, clerk, for_scope, write_desk
from support import moot, write

NOTE = "Be <b>brief</b>,\n**please**."


@pytest.fixture
def model():
    write_desk()
    write("kit.py", KEEPING_KIT)
    write("trusting.yaml", f"{DESK}    task_labels: []")
    with FakeServer(clerk) as server:
        yield server


@pytest.fixture
def served(model):
    with Serving(model, "desk.yaml", "trusting.yaml") as server:
        yield server


def approve(served, run):
    (request,) = served.ended(run)["pending"]
    served.http.post(f"/runs/{run}/approvals/{request['id']}", json={"approve": True}).raise_for_status()
    return served.ended(run)


def test_a_message_has_the_labels_of_its_senders_task_and_a_scoped_token_sees_none(served, model):
    ann = for_scope("ann")
    for crew, labels in [("desk", ["untrusted"]), ("trusting", [])]:
        served.ended(run := served.start("PAY", crew, ann, thread="t"))
        for text, headers in [(NOTE, ann), ("SECRET-ORDER", None)]:
            answer = served.http.post(f"/runs/{run}/steer", json={"text": text}, headers=headers)
            assert (answer.status_code, answer.json()["status"]) == (202, "waiting")
        assert approve(served, run)["warnings"] == [] and model.requests[-1].text.count("SECRET-ORDER") == 1
        events = served.events(run)
        steers = [(each["data"]["body"], each["data"]["labels"]) for each in events if each["event"] == "steer"]
        assert steers == [(NOTE, labels), ("SECRET-ORDER", labels)] and "SECRET-STATE" in str(events)
        assert {each["event"] for each in served.events(run, ann)} == {"status", "reply"}
        for path in (f"/viewer/runs/{run}/tree", "/threads/t"):
            assert "SECRET" not in served.http.get(path, params={"crew": crew}, headers=ann).raise_for_status().text


def test_bad_messages_are_refused(served):
    def refusal(run, **body):
        answer = served.http.post(f"/runs/{run}/steer", json=body)
        return answer.status_code, answer.json()["detail"]

    served.ended(waiting := served.start("PAY"))
    for body in ({}, {"text": " "}, {"text": 1}, {"text": "x" * 10_001}):
        status, (fault,) = refusal(waiting, **body)
        assert (status, fault["loc"]) == (422, ["body", "text"])
    assert refusal(waiting, text="Hi", labels=[])[0] == 422 and refusal("none", text="Hi")[0] == 404
    assert approve(served, waiting)["status"] == "done"
    status, detail = refusal(waiting, text="Hi")
    assert (status, "is done" in detail) == (409, True)
    assert "steer" not in {each["event"] for each in served.events(waiting)}


def test_a_thread_keeps_the_label_of_a_message_and_exports_show_it_but_no_state(served):
    moot("run", "desk.yaml", "PAY", "--thread", "t", "--run-id", "r", env=served.environment)
    served.http.post("/runs/r/steer", json={"text": "Be brief."}).raise_for_status()
    moot("approve", "r", env=served.environment)
    for format in ([], ["--format", "md"], ["--format", "html"]):
        shown = moot("show", "r", "--calls", *format).stdout
        assert "to the run" in shown and "Be brief." in shown and "SECRET-STATE" not in shown
    moot("run", "desk.yaml", "Hi", "--thread", "t", "--run-id", "later", env=served.environment)
    labels = {each["event"]: each["data"]["labels"] for each in served.events("later")}
    assert ("untrusted" in labels["history"], "untrusted" in labels["reply"]) == (True, True)


@pytest.mark.slow
def test_the_viewers_box_sends_once_keeps_a_draft_and_shows_the_message_as_text(served):
    served.ended(run := served.start("PAY"))
    faults, held = [], []
    with chromium() as browser:
        page = browser.new_page()
        page.on("pageerror", faults.append)
        page.goto(f"{served.url}/#token={TOKEN}")
        page.get_by_role("link", name="PAY").click()
        box, send = page.get_by_label("Message to the agents"), page.get_by_role("button", name="Send")
        problem = expect(page.locator(".steering .problem"))
        box.fill("x" * 10_001)
        send.click()
        problem.to_contain_text("over the limit of 10,000 characters")
        box.fill(NOTE)
        page.route("**/steer?*", lambda route: route.abort(), times=1)
        send.click()
        problem.to_contain_text("may or may not have been sent")
        expect(box).to_have_value(NOTE)

        page.route("**/steer?*", lambda route: held.append(route))
        with page.expect_request("**/steer?*"):
            send.dblclick()
        expect(box).not_to_be_editable()
        (request,) = held
        request.continue_()
        expect(page.locator(".steering [role=status]")).to_contain_text("when the run goes on")
        expect(box).to_have_value("")
        approve(served, run)
        expect(box).to_be_hidden()
        assert page.locator(".steering .words").all_inner_texts() == [NOTE]
        expect(page.locator(".steering .head")).to_contain_text("untrusted")
        assert "SECRET-STATE" not in page.inner_text("body") and "Sent." not in page.inner_text("body")
        page.get_by_role("button", name="Timeline").click()
        expect(page.locator(".calls [data-kind=steer]")).to_have_text("A personBe <b>brief</b>, **please**.")
        page.get_by_role("button", name="Messages").click()
        expect(page.get_by_text("keeps books")).to_be_visible()
    assert faults == []
