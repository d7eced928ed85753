"""The viewer's lists, forms and threads, and how it meets an outage. Tests share one server and one Chromium."""

import re
import time
import uuid
from contextlib import ExitStack, chdir

import pytest
from browser import chromium
from expiring import LIFETIME, Expiring
from fake_server import Call, FakeServer
from playwright.sync_api import expect
from postgres import free_port
from serving import TOKEN, Serving, bearer, clerk, write_desk
from support import moot, write

from moot.server import scoped_token

pytestmark = pytest.mark.slow

TYPED = """
    name: 2024
    inputs:
      urgent: bool?
      count: int?
      tags: list[str]
      sizes: list[int]?
      mark: ["two  spaces", 7]
      point: {type: {x: int}, default: {x: 0}}
      note: {default: usual}
    agents: {a: {}}
    protocol: {type: pipeline, steps: [{name: s, agent: a}]}
"""
AWAY = "The server cannot be reached"


@pytest.fixture(scope="module")
def shared():
    with chromium() as browser, FakeServer(clerk) as model, ExitStack() as stack:
        yield {"browser": browser, "model": model, "stack": stack}


@pytest.fixture
def model(shared):
    model = shared["model"]
    model.script, model.holding = clerk, False
    return model


@pytest.fixture
def served(shared, model, monkeypatch, tmp_path_factory):
    """The first test starts it, so that it has a test's clean environment."""
    if "served" not in shared:
        shared["home"] = tmp_path_factory.mktemp("viewer")
        monkeypatch.chdir(shared["home"])
        write_desk()
        write("typed.yaml", TYPED)
        shared["served"] = Serving(model, "desk.yaml", "typed.yaml").__enter__()
        shared["stack"].callback(stop, shared)
    monkeypatch.chdir(shared["home"])
    return shared["served"]


def stop(shared):
    with chdir(shared["home"]):
        shared["served"].__exit__()


@pytest.fixture
def tab(shared):
    """Opens a tab. Those of one test share their storage."""
    faults, window = [], shared["browser"].new_context(reduced_motion="reduce")
    window.on("weberror", lambda fault: faults.append(fault.error))

    def open(server, token=None):
        page = window.new_page()
        page.goto(server.url + (f"/#token={token}" if token else "/"))
        expect(page.get_by_role("heading", name="Runs")).to_be_visible()
        return page

    yield open
    window.close()
    assert faults == []


@pytest.fixture
def mine():
    """A token for a scope that no other test has."""
    return scoped_token(uuid.uuid4().hex, approve=True, token=TOKEN)


def runs_of(served, token):
    return served.http.get("/runs", headers=bearer(token)).json()["runs"]


def waiting(served, token, task):
    return served.ended(served.start(task, headers=bearer(token)), bearer(token))["run"]


def body_of(served, run, kind):
    return next(event["data"]["body"] for event in served.events(run) if event["event"] == kind)


def go(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()


def test_start_pressed_twice_or_again_after_a_lost_answer_is_one_run(served, tab, mine):
    page, held = tab(served, mine), []
    page.get_by_label("Task").fill("Hi")
    page.route(re.compile(r"/runs\?$"), lambda route: (route.fetch(), route.abort()), times=1)
    page.get_by_role("button", name="Start").click()
    expect(page.locator(".start .problem")).not_to_be_empty()
    page.route(re.compile(r"/viewer/runs/"), lambda route: held.append(route))  # the form stays, as on a slow network
    for _ in range(2):
        with page.expect_response(lambda answer: answer.request.method == "POST"):
            page.get_by_role("button", name="Start").dblclick()
    assert len(runs_of(served, mine)) == 1


def test_back_and_reload_keep_the_lists_place_and_the_runs_tab(served, tab, mine):
    for number in range(52):
        served.start(f"Case {number}.", headers=bearer(mine))
    page = tab(served, mine)
    page.get_by_label("Search runs").fill("Case")
    page.get_by_role("button", name="Show more").click()
    oldest = page.get_by_role("link", name="Case 0.")
    oldest.click()
    page.get_by_role("button", name="Messages").click()
    page.reload()
    expect(page.get_by_role("button", name="Messages")).to_have_attribute("aria-pressed", "true")
    for move in (page.go_back, page.reload):
        move()
        expect(oldest).to_be_in_viewport()
        expect(page.get_by_label("Search runs")).to_have_value("Case")


def test_a_denial_that_does_not_arrive_is_an_error_and_the_request_stays(served, tab, mine):
    run, page = waiting(served, mine, "PAY"), tab(served, mine)
    go(page, "Approvals")
    page.context.set_offline(True)
    page.get_by_role("button", name="Deny").click()
    expect(page.locator(".request .problem")).to_contain_text("Not denied")
    page.context.set_offline(False)
    # What a proxy's own sign-in page answers is no decision either.
    page.route(re.compile(r"/approvals/"), lambda route: route.fulfill(body="<p>Sign in</p>"), times=1)
    page.get_by_role("button", name="Deny").click()
    expect(page.locator(".request .problem")).to_contain_text("Not denied")
    assert served.ended(run)["status"] == "waiting"
    page.get_by_role("button", name="Deny").click()
    expect(page.get_by_text("Denied.", exact=True)).to_be_visible()


@pytest.mark.parametrize(("task", "choice"), [("ASK", "Decline to answer"), ("PAY", "Approve")])
def test_a_draft_goes_only_with_the_button_that_it_is_for(served, tab, mine, task, choice):
    run, page = waiting(served, mine, task), tab(served, mine)
    go(page, "Approvals")
    page.get_by_role("textbox").fill("HALF-A-THOUGHT")
    page.get_by_role("button", name=choice).click()
    expect(page.locator(".settled")).to_be_visible()
    assert served.ended(run)["status"] == "done" and "HALF-A-THOUGHT" not in str(served.events(run))


def test_a_question_is_spelt_out_and_the_badge_counts_requests(served, tab, mine, model):
    model.script = [[Call("ask_human", {"question": "Pay \u202e001\u202c?"}), Call("pay", {"memo": "m"})]]
    waiting(served, mine, "Hi")
    page = tab(served, mine)
    go(page, "Approvals")
    expect(page.locator(".request", has_text="question")).to_contain_text("Pay \\u{202e}001\\u{202c}?")
    expect(page.locator("#waiting")).to_have_text("2")


def test_an_outage_is_shown_on_any_page_and_then_cleared(model, tab):
    write_desk()
    server = Serving(model, "desk.yaml", "--port", free_port())
    with server:
        inbox, other = tab(server, TOKEN), tab(server)
        go(inbox, "Approvals")
    other.get_by_role("link", name="Evals").click()
    for page in (inbox, other):
        expect(page.get_by_text(AWAY).first).to_be_visible()
    expect(inbox.get_by_text("Nothing is waiting")).to_be_hidden()
    with server:
        expect(other.get_by_text("No evals yet")).to_be_visible()
        expect(inbox.get_by_text("Nothing is waiting")).to_be_visible()
        for page in (inbox, other):
            expect(page.get_by_text(AWAY)).to_be_hidden()


def test_access_ends_when_the_token_expires(model, tab):
    write_desk()
    with Expiring(model, "desk.yaml") as served:
        run = served.start("STALL", scope="brief")
        page = tab(served, scoped_token("brief", seconds=LIFETIME, token=TOKEN))
        with page.expect_response(re.compile(f"/runs/{run}/tree")):
            page.get_by_role("link", name="STALL").click()
        page.clock.set_fixed_time(time.time() + LIFETIME)
        served.expire()
        expect(page.get_by_text("Your token has expired")).to_be_visible()
        expect(page.get_by_text("STALL")).to_be_hidden()


def test_signing_out_or_in_reaches_every_tab(served, tab, mine):
    waiting(served, mine, "PAY")
    first, second = tab(served, mine), tab(served)
    go(second, "Approvals")
    first.get_by_role("button", name="Sign out").click()
    expect(second.get_by_text("signed out in another tab")).to_be_visible()
    expect(second.get_by_text("SECRET-MEMO")).to_be_hidden()
    first.get_by_label("Token").fill(mine)
    first.keyboard.press("Enter")
    expect(second.get_by_text("SECRET-MEMO")).to_be_visible()


def test_typed_inputs_and_files_reach_a_crew_named_as_a_number(served, tab, mine):
    page = tab(served, mine)
    page.get_by_label("Crew").select_option("2024")
    page.get_by_label("Task").fill("Hi")
    page.get_by_label("urgent").select_option(label="no")
    page.get_by_label("count").fill("12345678901234567")
    page.get_by_label("tags").fill("red, dark\n7\n")
    page.get_by_label("sizes").fill("1\n2")
    page.get_by_label("mark").select_option(label="two spaces")
    page.get_by_label("note").fill("")
    page.get_by_label("point").fill("{x")
    page.get_by_label("Attach files").set_input_files(write("menu.txt", "Thé"))
    page.get_by_role("button", name="Start").click()
    expect(page.locator(".start .problem")).to_contain_text("point")
    page.get_by_label("point").fill('{"x": 3}')
    page.get_by_role("button", name="Start").click()
    expect(page.locator(".facts .pill")).to_have_text("done")
    (run,) = [each["run"] for each in runs_of(served, mine)]
    assert body_of(served, run, "attachment")["text"].strip() == "Thé"
    assert body_of(served, run, "task")["inputs"] == {
        "urgent": False,
        "count": 12345678901234567,
        "tags": ["red, dark", "7"],
        "sizes": [1, 2],
        "mark": "two  spaces",
        "point": {"x": 3},
        "note": "",
    }


def test_an_eval_keeps_its_filters_and_is_unfinished_once_it_has_more_cases(served, tab, model):
    voters = "{name: %s, agents: {a: {}, b: {}}, protocol: {type: vote, voters: [a, b]}}"
    for name in ("panel", "other", 2024):
        write(f"{name}.yaml", voters % name)

    def evaluate(cases, *flags):
        listed = ", ".join(f"{{id: c{n}, task: Hi {n}}}" for n in range(cases))
        write("grow.yaml", f"crew: ./panel.yaml\ncases: [{listed}]\nexpect: {{contains: nothing}}")
        rivals = ["--compare", "other.yaml", "--compare", "2024.yaml"]
        return moot("eval", "grow.yaml", "--id", "grown", *rivals, *flags, env=served.environment)

    assert (done := evaluate(1)).returncode == 0, done.stderr
    page = tab(served, TOKEN)
    go(page, "Evals")
    page.get_by_role("link", name="grow").click()
    page.get_by_role("combobox", name="Of").select_option(label="2024")
    page.get_by_role("combobox", name="Show").select_option("Failed")
    page.locator(".trials a").click()
    expect(page.locator(".facts")).to_contain_text(re.compile(r"done\s*2024"))
    page.go_back()
    page.reload()
    expect(page.locator(".controls option:checked")).to_have_text(["2024", "Failed"])
    expect(page.locator(".agreement tbody tr").first).to_contain_text("100.0%0/1")

    evaluate(3, "--budget", "calls=7")
    expect(page.locator(".facts")).to_contain_text(re.compile(r"unfinished.*3 cases"))
    expect(page.locator(".scores")).to_be_hidden()
    assert [each["status"] for each in served.http.get("/viewer/evals").json()] == ["unfinished"]
    evaluate(3)
    expect(page.locator(".scores tbody tr").first).to_contain_text("0/3")


def converse(served, token, tab, model):
    page = tab(served, token)
    model.script, model.holding = lambda _: "First things first. " + "And so on. " * 40 + "The end.", True
    go(page, "Threads")
    page.get_by_label("Message").fill("Where is my tea?")
    page.get_by_label("Thread").fill("..")  # which no URL's path can hold
    page.get_by_label("tone").select_option("brisk")
    page.get_by_role("button", name="Start").click()
    answers = page.locator(".exchange .answer")
    expect(answers).to_contain_text("First things first.")
    assert "The end." not in answers.inner_text()
    model.holding = False
    expect(answers).to_contain_text("The end.")
    model.script = [Call("ask_human", {"question": "Which one?"}), "**Green** it is."]
    page.get_by_label("Message").fill("And my cup?")
    page.get_by_role("button", name="Send").dblclick()
    page.get_by_label("Your answer").fill("Green")
    page.get_by_role("button", name="Answer", exact=True).click()
    expect(answers.last.locator("strong")).to_have_text("Green")
    expect(page.get_by_label("Message")).to_be_empty()
    assert "Where is my tea?" in str(model.requests[-1].body["messages"])
    go(page, "Threads")
    page.get_by_role("link", name="Where is my tea?").click()
    expect(page.locator(".exchange .asked")).to_have_text(["Where is my tea?", "And my cup?"])
    assert [body_of(served, each["run"], "task")["inputs"]["tone"] for each in runs_of(served, token)] == ["brisk"] * 2


def test_a_thread_is_begun_and_continued(served, tab, mine, model):
    converse(served, mine, tab, model)


def test_a_thread_is_begun_and_continued_on_postgres(model, tab, postgres):
    write_desk()
    with Serving(model, "desk.yaml", "--store", postgres) as served:
        converse(served, TOKEN, tab, model)
