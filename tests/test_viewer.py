"""The viewer, in Chromium."""

import re
from pathlib import Path

import pytest
from browser import chromium
from fake_server import Call, FakeServer
from playwright.sync_api import expect
from serving import TOKEN, Serving, clerk, write_desk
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
    with FakeServer(clerk) as server:
        yield server


@pytest.fixture
def served(model):
    with Serving(model, "debate", "desk.yaml", "line.yaml", "reviewed.yaml", "team") as server:
        yield server


@pytest.fixture
def page(served):
    faults, fetched = [], []
    with chromium() as browser:
        page = browser.new_page()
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
