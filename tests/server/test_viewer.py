"""The viewer, in Chromium."""

import base64
import json
import re
import sys
from pathlib import Path

import forked
import pytest
from browser import chromium
from fake_server import Call, FakeServer
from playwright.sync_api import expect
from sample_files import SCAN, pdf
from serving import TOKEN, Serving, clerk, for_scope, write_desk
from support import moot, write

from moot.server import scoped_token

LINE = """
    agents: {a: {}, b: {}}
    protocol:
      type: pipeline
      steps:
        - {name: left, agent: a, task: Go.}
        - {name: right, agent: b, task: STALL, needs: []}
        - {name: never, agent: a, when: "left == 'no'"}
        - {name: talk, protocol: {type: debate, debaters: [a, b], sides: {a: for, b: against}, rounds: 0}}
"""
SPLIT = """
    agents: {a: {}, b: {}}
    protocol: {type: vote, voters: [a, b], escalate: {type: debate, debaters: [a, b], rounds: 0}}
"""
REVIEWED = """
    agents: {writer: {}, me: {human: true}}
    protocol: {type: pipeline, steps: [{name: draft, agent: writer, review: me}]}
    budget: {calls: 1}
"""


@pytest.fixture
def model():
    write_desk()
    write("line.yaml", LINE)
    write("reviewed.yaml", REVIEWED)
    write("split.yaml", SPLIT)
    with FakeServer(clerk) as server:
        yield server


@pytest.fixture
def served(model):
    with Serving(model, "debate", "desk.yaml", "line.yaml", "reviewed.yaml", "split.yaml", "team") as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(served, browser):
    faults, fetched = [], []
    with browser.new_page(reduced_motion="reduce") as page:
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(f"{served.url}/#token={TOKEN}")
        yield page
    assert faults == [] and all(url.startswith(served.url) for url in fetched)


def start(page, crew, task):
    page.get_by_label("Crew").select_option(crew)
    page.get_by_label("Task").fill(task)
    page.get_by_role("button", name="Start").click()


def status(page):
    return expect(page.locator(".facts .pill"))


def step(page, name):
    return page.locator(f"[data-step='{name}']")


@pytest.mark.slow
def test_a_debate_is_started_watched_opened_and_forked(page, model):
    model.script = lambda request: None if request.schema else "First things first. " + "And so on. " * 40 + "The end."
    model.holding = True
    start(page, "debate", "Cities should ban cars")
    pro, con = step(page, "opening/pro"), step(page, "opening/con")
    expect(pro).to_contain_text("First things first.")
    assert "The end." not in pro.inner_text() and TOKEN not in page.url
    page.reload()
    expect(con.locator(".said")).to_have_text(re.compile(r"^First things first\.( And so on\.)*[^F]*$"))
    model.holding = False
    status(page).to_have_text("done")
    left, right, verdict = pro.bounding_box(), con.bounding_box(), page.locator(".outcome").bounding_box()
    assert left["y"] == right["y"] < step(page, "rebuttal-1/pro").bounding_box()["y"] < verdict["y"]
    assert left["x"] + left["width"] < right["x"]
    expect(page.locator(".facts")).to_contain_text(f"{len(model.requests)} calls · {25 * len(model.requests)} tokens")

    page.get_by_role("button", name="Timeline").click()
    expect(page.locator(".calls tbody tr")).to_have_count(len(model.requests))
    page.get_by_role("button", name="Conversation").click()
    page.get_by_role("button", name="Open rebuttal-1/con").click()
    page.get_by_text("Fork from here").click()
    page.get_by_label("Edit it").fill("I concede.")
    page.get_by_role("button", name="Fork", exact=True).click()
    expect(page.get_by_text("Forked from")).to_be_visible()
    expect(step(page, "rebuttal-1/con")).to_contain_text("I concede.")
    status(page).to_have_text("done")


@pytest.mark.slow
def test_a_vote_that_splits_has_its_debate_below_its_ballots(page, model):
    ballots = iter(["x", "y"])
    model.script = lambda request: (answer := next(ballots, None)) and json.dumps({"steps": ["."], "answer": answer})
    start(page, "split", "Which?")
    status(page).to_have_text("done")
    expect(page.locator(".outcome")).to_contain_text("escalation")
    first, second, a, b = (
        step(page, name).bounding_box()
        for name in ("ballot/1", "ballot/2", "escalation/opening/a", "escalation/opening/b")
    )
    assert first["y"] == second["y"] < a["y"] == b["y"]


def test_a_call_is_approved_in_the_inbox_and_its_exact_prompt_is_shown(page, served, model):
    start(page, "desk", "PAY")
    status(page).to_have_text("waiting")
    page.get_by_role("link", name="Approvals 1").click()
    expect(page.get_by_role("heading", name="Approvals")).to_be_visible()
    expect(page.locator(".arguments")).to_contain_text("SECRET-MEMO")
    assert not Path("paid").exists()
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    page.go_back()
    status(page).to_have_text("done")
    assert Path("paid").read_text() == "SECRET-MEMO\n"
    page.get_by_role("button", name="Open reply").click()
    expect(page.locator(".prompt small")).to_have_text(["system", "user", "assistant", "tool", "assistant", "tool"])
    shown, sent = page.locator(".prompt pre").all_text_contents(), model.requests[-1].body["messages"]
    assert [shown[n] for n in (0, 1, 3, 5)] == [sent[n]["content"] for n in (0, 1, 3, 5)]
    page.locator("dialog").get_by_role("button", name=re.compile("task .* from")).click()
    expect(page.locator("dialog h2")).to_contain_text("task")


@pytest.mark.slow
def test_a_pipeline_lights_up_and_is_stopped_and_resumed(page):
    def lit(*states):
        for node, state in zip(page.locator(".node").all(), states, strict=True):
            expect(node).to_have_attribute("data-state", state)

    start(page, "line", "Go")
    expect(page.locator(".node")).to_have_count(4)
    lit("done", "running", "ahead", "ahead")
    page.get_by_role("button", name="Stop").click()
    status(page).to_have_text("cancelled")
    Path("stall").unlink()
    page.get_by_role("button", name="Resume").click()
    lit("done", "done", "skipped", "done")
    expect(step(page, "talk").locator(".columns .turn")).to_have_count(2)


@pytest.mark.slow
def test_a_step_waits_with_its_review_and_a_spent_budget_is_raised(page):
    start(page, "reviewed", "A long task.\n" * 40 + "Its end.")
    expect(page.locator(".node")).to_have_attribute("data-state", "waiting")
    assert step(page, "draft").bounding_box()["y"] < step(page, "draft/review-1").bounding_box()["y"]
    page.get_by_text("The whole task").click()
    expect(page.get_by_text("Its end.").first).to_be_visible()
    page.get_by_label("Your answer").fill("No, shorter")
    page.get_by_role("button", name="Answer", exact=True).click()
    page.get_by_label("New limit of calls").fill("5")
    page.keyboard.press("Enter")
    expect(step(page, "draft/revision-1")).to_have_attribute("data-state", "done")


@pytest.mark.slow
def test_a_hierarchy_is_a_tree_and_the_list_is_searched(page, served):
    served.events(served.start("Plan a picnic", crew="team"))
    served.events(served.start("BREAK"))
    expect(page.locator(".runs .pill")).to_have_text(["failed", "done"])
    page.get_by_label("Search runs").fill("picnic")
    expect(page.locator(".runs tbody tr")).to_have_count(1)
    page.get_by_role("link", name="Plan a picnic").click()
    expect(page.locator("li:has(> [data-step='plan/1']) > ul [data-step='work/1']")).to_be_visible()


def test_text_is_never_markup_and_arguments_are_exact(page, served, model):
    markup = f"<img src={model.url}/a onerror=alert(1)><script>alert(1)</script>"
    said = (
        f"{markup}\n\n![pic]({model.url}/b) [go](javascript:alert`1`) **bold**\n\n- one\n  - two\n\n|a|b|\n|-|-|\n|1|2|"
    )
    model.script = [Call("pay", {"memo": f"{markup}\u202e\u200b"}), said]
    start(page, "desk", markup)
    expect(page.locator(".arguments dd")).to_have_text(markup + "\\u{202e}\\u{200b}")
    page.get_by_role("button", name="Deny").click()
    status(page).to_have_text("done")
    result = page.locator(".outcome")
    expect(result).to_contain_text(markup)
    assert [result.locator(tag).count() for tag in ("strong", "li li", "td", "a")] == [1, 1, 2, 1]
    assert page.locator("main img, main script").count() == 0 and page.locator("h1").inner_text() == markup
    long = page.evaluate(
        """async () => JSON.stringify((await import("./static/api.js")).parse('[12345678901234567891]'))"""
    )
    assert long == "[12345678901234567891]"


@pytest.mark.slow
def test_an_eval_leads_to_its_transcripts(page, served):
    write("e.yaml", "crew: ./desk.yaml\ncases: [{id: a, task: Hi}, {id: b, task: BREAK}]\nexpect: {contains: service}")
    assert moot("eval", "e.yaml", "--baseline", "single", env=served.environment).returncode == 0
    page.get_by_role("link", name="Evals").click()
    page.get_by_role("link", name="e", exact=True).click()
    expect(page.locator(".scores tbody tr").first).to_contain_text("1/2")
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as a page").click()
    assert "Accuracy against cost" in Path(download.value.path()).read_text()
    page.get_by_label("Show").select_option("Failed")
    page.locator(".trials a").click()
    status(page).to_have_text("failed")


@pytest.mark.slow
def test_a_search_is_listed_among_the_evals_and_opens_on_its_own_report(page, served):
    cases = ", ".join(f"{{task: Hi {n}}}" for n in range(4))
    crew = "{agents: {a: {}}, protocol: {type: pipeline, steps: [{name: first, agent: a}]}}"
    choices = "{protocol.steps: [[{name: second, agent: a}]]}"
    write("s.yaml", f"crew: {crew}\ncases: [{cases}]\nexpect: {{contains: service}}\ntune: {choices}")
    assert moot("tune", "s.yaml", env=served.environment).returncode == 0
    page.get_by_role("link", name="Evals").click()
    page.get_by_role("link", name="s", exact=True).click()
    expect(page.locator(".pick h2")).to_have_text("The original stays.")
    expect(page.locator(".plot img")).to_have_js_property("naturalWidth", 852)
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as a page").click()
    assert "On 2 held-out cases" in Path(download.value.path()).read_text()
    page.locator(".candidates a").last.click()
    status(page).to_have_text("done")


@pytest.mark.slow
def test_it_works_by_keyboard_on_a_narrow_screen_with_a_scoped_token(page, served):
    page.set_viewport_size({"width": 360, "height": 700})
    page.get_by_role("button", name="Sign out").click()
    for token in ("wrong", scoped_token("ann", token=TOKEN)):
        expect(page.get_by_label("Token")).to_be_focused()
        page.keyboard.type(token + "\n")
        expect(page.get_by_text("wrong or has expired" if token == "wrong" else "No runs yet")).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.type("Cars")
    page.keyboard.press("Control+Enter")
    status(page).to_have_text("done")
    page.get_by_role("button", name="Open opening/pro").press("Enter")
    expect(page.locator("dialog")).not_to_contain_text(re.compile("prompt|Fork"))
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Open opening/pro")).to_be_focused()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.slow
def test_the_further_calls_that_a_member_reports_are_counted(page, served):
    script = """
        from moot import Crew
        from moot.core.messages import ModelReply, Usage
        from moot.testing import ScriptedModel

        reply = ModelReply(text="Done.", usage=Usage(calls=3, input_tokens=20, output_tokens=5))
        Crew.load("desk.yaml", model=ScriptedModel([reply])).run("Hi", run_id="r")
    """
    forked.run([sys.executable, write("app.py", script)], check=True)
    assert served.ended("r")["usage"]["calls"] == 3
    page.goto(f"{served.url}/#/runs/r")
    expect(page.locator(".outcome")).to_contain_text("Done.")
    expect(page.locator(".facts")).to_contain_text("3 calls · 25 tokens")
    page.get_by_role("button", name="Open reply").click()
    expect(page.locator("dialog")).to_contain_text("3 calls · 25 tokens")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Timeline").click()
    expect(page.locator(".calls tbody tr")).to_contain_text("3 calls")


@pytest.mark.slow
def test_a_page_that_loses_its_stream_goes_on_with_nothing_twice(page, model):
    model.script = lambda request: None if request.schema else "First things first. " + "And so on. " * 40 + "The end."
    model.holding = True
    start(page, "debate", "Cities should ban cars")
    said = expect(step(page, "opening/pro").locator(".said"))
    said.to_contain_text("First things first.")
    with page.expect_response(re.compile(r"/tree\?.*after=[1-9]")):
        page.evaluate("window.stop()")
    expect(page.locator(".problem").first).to_be_empty()
    said.to_have_text(re.compile(r"^First things first\.( And so on\.)*[^F]*$"))
    model.holding = False
    status(page).to_have_text("done")
    page.get_by_role("button", name="Messages").click()
    numbers = page.locator(".messages td:first-child").all_text_contents()
    assert numbers == [str(seq) for seq in range(1, len(numbers) + 1)]


@pytest.mark.parametrize("task", ["PAY", "BREAK", "Hi"])
def test_a_scoped_token_gets_no_more_from_the_tree_than_from_the_api(served, task):
    ann = for_scope("ann")
    run = served.start(task, headers=ann)
    url = f"/viewer/runs/{run}/tree"
    live, stored = (served.http.get(url, headers=ann).text for _ in range(2))
    for text in (live, stored):
        patches = [json.loads(line.removeprefix("data: ")) for line in text.split("\n") if line.startswith("data: ")]
        messages = [message for patch in patches for message in patch["messages"]]
        assert messages == [event["data"] for event in served.events(run, ann)]
        assert patches[-1]["result"] == served.ended(run, ann)
        assert "SECRET" not in text and not any(patch["calls"] or patch["deltas"] for patch in patches)
    assert served.http.get(url, headers=for_scope("bob")).status_code == 404
    assert served.http.get(url, headers={"Authorization": ""}).status_code == 401


def refunds(served, model, *customers):
    """Runs that each wait to pay one customer."""

    def script(request):
        paid = any(message["role"] == "tool" for message in request.body["messages"])
        return "Done." if paid else Call("pay", {"memo": re.search(r"Refund (\w+)", request.text)[1]})

    model.script = script
    return [served.ended(served.start(f"Refund {customer}")) for customer in customers]


def undecided(served):
    waiting = served.http.get("/approvals").json()
    return [request["arguments"]["memo"] for run in waiting for request in run["pending"]]


def middle(button):
    expect(button).to_be_enabled()
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def decisions_sent(page):
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    return sent


@pytest.mark.parametrize(("hand", "choice"), [("mouse", "Approve"), ("touch", "Deny"), ("keyboard", "Approve")])
@pytest.mark.slow
def test_a_second_press_never_decides_the_next_request(page, served, model, hand, choice):
    refunds(served, model, "ann", "bob", "cyd")
    if hand == "touch":
        page = page.context.browser.new_page(has_touch=True, is_mobile=True, viewport={"width": 390, "height": 800})
        page.goto(f"{served.url}/#token={TOKEN}")
    page.get_by_role("link", name="Approvals").click()
    buttons, sent = page.get_by_role("button", name=choice), decisions_sent(page)
    spot = middle(buttons.first)
    buttons.first.focus()
    press = {
        "mouse": lambda: page.mouse.click(*spot),
        "touch": lambda: page.touchscreen.tap(*spot),
        "keyboard": lambda: page.keyboard.down("Enter"),
    }[hand]
    press()
    expect(buttons).to_have_count(2)
    expect(buttons.first).to_be_enabled()
    if hand == "keyboard":
        buttons.first.focus()  # with Enter still held
    press()
    page.get_by_role("button", name="Clear settled").click()
    assert (len(sent), undecided(served)) == (1, ["bob", "cyd"])
    buttons.first.click()
    expect(buttons).to_have_count(1)
    assert undecided(served) == ["cyd"]


@pytest.mark.slow
def test_a_request_that_is_settled_elsewhere_keeps_its_place(page, served, model):
    ann, *_ = refunds(served, model, "ann", "bob", "cyd")
    page.get_by_role("link", name="Approvals").click()
    buttons = page.get_by_role("button", name="Approve")
    spots = [middle(buttons.nth(n)) for n in range(2)]
    served.http.post(f"/runs/{ann['run']}/approvals/{ann['pending'][0]['id']}", json={"approve": False})
    expect(buttons).to_have_count(2)
    assert middle(buttons.first) == spots[1]
    page.mouse.click(*spots[0])
    page.mouse.dblclick(*spots[1])
    expect(buttons).to_have_count(1)
    assert undecided(served) == ["cyd"]


@pytest.mark.slow
def test_a_runs_next_request_never_takes_the_place_of_its_last(page, served, model):
    model.script = [Call("pay", {"memo": "ann"}), Call("pay", {"memo": "bob"}), "Done."]
    start(page, "desk", "Refund both")
    approve, sent = page.get_by_role("button", name="Approve", exact=True), decisions_sent(page)
    spot = middle(approve)
    page.mouse.click(*spot)
    expect(page.locator(".request .arguments")).to_contain_text("bob")
    assert middle(approve) != spot
    page.mouse.click(*spot)
    page.get_by_role("button", name="Deny").click()
    status(page).to_have_text("done")
    assert Path("paid").read_text() == "ann\n" and sum("/approvals/" in url for url in sent) == 2


@pytest.mark.slow
def test_the_inbox_names_the_command_for_a_run_that_the_server_leaves(page, served):
    left = {"run": "r7", "scope": "", "crew": "other", "title": "Refund", "created": 0, "pending": []}
    page.route(
        re.compile(r"^[^#]*/approvals"), lambda route: route.fulfill(json=[left | {"command": "moot resume r7"}])
    )
    page.get_by_role("link", name="Approvals").click()
    expect(page.locator(".left")).to_contain_text("moot resume r7")
    expect(page.get_by_text("Nothing is waiting")).to_be_hidden()


@pytest.mark.slow
def test_a_scan_and_a_tools_image_are_shown(model, browser):
    write(
        "eye.py",
        """
        from PIL import Image
        from moot import tool

        @tool(effect="read")
        def look():
            "Look."
            return Image.new("RGB", (7, 7))
        """,
    )
    write("eye.yaml", "{agents: {a: {tools: ./eye.py:look}}, protocol: {type: pipeline, steps: [{name: s, agent: a}]}}")
    model.script = [Call("look"), "Black."]
    scan = {"name": "a.pdf", "content": base64.b64encode(pdf(SCAN)).decode()}
    with Serving(model, "eye.yaml") as served, browser.new_page(reduced_motion="reduce") as page:
        run = served.http.post("/runs", json={"crew": "eye", "task": "Hi", "attachments": [scan]}).json()["run"]
        served.ended(run)
        page.goto(f"{served.url}/#token={TOKEN}")
        page.get_by_role("link", name="Hi").click()
        page.locator("[data-kind=tool_result]").first.click()
        expect(page.get_by_alt_text("Image 1 from look")).to_have_js_property("naturalWidth", 7)
        page.get_by_role("button", name="Close").click()
        page.get_by_role("button", name="Messages").click()
        page.get_by_role("button", name="attachment", exact=True).click()
        expect(page.get_by_alt_text("The scan of page 1")).to_have_js_property("naturalHeight", 1600)
