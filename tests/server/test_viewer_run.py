"""A run's page, in Chromium. The tests share one browser and one server."""

import base64
import os
import re
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import pytest
from browser import chromium
from conftest import PROVIDER_SETTINGS
from fake_server import Call, FakeServer, Status
from mailroom import TASK, obedient, write_mailroom
from playwright.sync_api import expect
from sample_files import pdf
from serving import TOKEN, Serving, clerk, for_scope, write_desk
from support import moot, write

from moot.server import scoped_token

pytestmark = pytest.mark.slow

CODE = """
    from pathlib import Path

    Path("imported").touch()

    def join(left, right): return left + right
    def crash(): raise ValueError("no")
    def trace(): return "pkg/__init__.py\\n====="
    def check(change): return {"passed": change == "Second."}
"""
CREWS = {
    "drafts": """
        agents: {writer: {}, editor: {}}
        protocol:
          type: pipeline
          steps:
            - {name: mended, agent: writer, task: MEND, review: editor}
            - {name: hopeless, agent: writer, task: HOPELESS, needs: [], review: {by: editor, rounds: 1}}
    """,
    "branches": """
        agents: {a: {}}
        protocol:
          type: pipeline
          steps:
            - {name: left, agent: a, task: Go., needs: []}
            - {name: right, agent: a, task: Go., needs: []}
            - {name: never, agent: a, needs: left, when: "left == 'no'"}
            - {name: flaky, call: ./code.py:crash, needs: [], after: right, on_error: skip}
            - {name: both, call: ./code.py:join, needs: []}
            - {name: broken, agent: a, task: BREAK, needs: both, after: flaky}
            - {name: last, agent: a, needs: broken}
    """,
    "tracing": "protocol: {type: pipeline, steps: [{name: trace, call: ./code.py:trace}]}",
    "crashing": """
        agents: {a: {}}
        protocol:
          type: pipeline
          steps: [{name: first, agent: a}, {name: code, call: ./code.py:crash, idempotent: true}, {name: end, agent: a}]
    """,
    "strict": """
        agents: {a: {}, b: {}}
        protocol:
          type: pipeline
          steps:
            - {name: draft, agent: a, review: {by: b, rounds: 0, on_exhausted: fail}}
            - name: inner
              needs: []
              protocol:
                type: pipeline
                steps: [{name: first, agent: a, stop_when: "first != ''"}, {name: second, agent: a}]
    """,
    "looping": """
        agents: {coder: {}}
        protocol:
          type: pipeline
          steps:
            - name: fix
              steps: [{name: change, agent: coder}, {name: tests, call: ./code.py:check}]
              until: tests.passed
              max_rounds: 5
            - {name: report, agent: coder}
    """,
    "bosses": """
        agents: {boss: {}, hand: {}}
        protocol: {type: hierarchy, manager: boss, workers: [hand]}
        budget: {calls: 2}
    """,
    "pair": """
        agents: {a: {}}
        protocol: {type: pipeline, steps: [{name: one, agent: a}, {name: two, agent: a}, {name: three, agent: a}]}
    """,
    "asking": """
        agents: {a: {}, me: {human: true}}
        protocol: {type: pipeline, steps: [{name: one, agent: a}, {name: two, agent: me}, {name: three, agent: a}]}
    """,
    "meter": """
        model: {name: "openai:x", price: {input: 100, output: 100}}
        agents: {a: {}}
        protocol: {type: pipeline, steps: [{name: read, agent: a, output: {usage: str, error: str}}]}
    """,
    "invoice": """
        agents: {a: {}}
        protocol: {type: pipeline, steps: [{name: enter, agent: a, output: {total: "cited[int]", tax: "cited[int]"}}]}
    """,
    "poll": """
        agents: {a: {}, b: {}, c: {}}
        protocol: {type: vote, voters: [a, b, c], lead: 2}
    """,
    "fixer": """
        tools: {repo: {use: workspace, root: ./project, only: [read, edit]}}
        agents: {coder: {tools: [repo]}}
        protocol: {type: pipeline, steps: [{name: change, agent: coder}]}
    """,
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("viewer")
    ours = {name: value for name, value in os.environ.items() if not name.startswith(PROVIDER_SETTINGS)}
    with chdir(folder), patch.dict(os.environ, ours, clear=True), FakeServer(clerk) as model:
        write_desk()
        write_mailroom()
        write("code.py", CODE)
        write("project/sum.py", "def add(a, b):\n    return a - b\n")
        files = [write(f"{name}.yaml", text) for name, text in CREWS.items()]
        with Serving(model, "desk.yaml", "mailroom.yaml", *files) as served, chromium() as browser:
            yield folder, model, served, browser


@pytest.fixture
def model(shared):
    shared[1].script = clerk
    return shared[1]


@pytest.fixture
def served(shared, model, isolated, monkeypatch):
    monkeypatch.chdir(shared[0])
    return shared[2]


@pytest.fixture
def page(shared, served):
    faults, fetched = [], []
    with shared[3].new_context(reduced_motion="reduce") as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: re.search("Policy|Trusted", message.text) and faults.append(message.text))
        page.on("request", lambda request: fetched.append(request.url))
        yield page
    assert faults == [] and all(url.startswith(served.url) for url in fetched)


@pytest.fixture
def show(page, served):
    """Opens a run's page, once the run has stopped."""

    def show(run, status="done", token=TOKEN):
        assert served.ended(run)["status"] == status
        page.add_init_script(f"localStorage.setItem('moot-token:/', '{token}')")
        page.goto(f"{served.url}/#/runs/{run}")
        expect(page.locator("main > .facts")).to_contain_text(run)
        expect(page.locator(".facts .pill")).to_have_text(status)
        return run

    return show


def step(page, name):
    return page.locator(f"[data-step='{name}']")


def node(page, name):
    return page.locator(".node").filter(has=page.get_by_text(name, exact=True))


def expect_states(page, **states):
    for name, state in states.items():
        expect(node(page, name)).to_have_attribute("data-state", state)


def edges(page):
    return set(page.locator(".graph path").evaluate_all("all => all.map(it => `${it.dataset.from}>${it.dataset.to}`)"))


def above(*parts):
    tops = [part.bounding_box()["y"] for part in parts]
    return tops == sorted(set(tops))


def fork(served, run, **body):
    return served.http.post(f"/runs/{run}/fork", json=body).raise_for_status().json()["run"]


def test_the_graph_says_that_a_draft_was_revised_or_never_approved(page, served, model, show):
    def script(request):
        if request.schema:
            return {"feedback": "Shorter.", "approved": "MEND" in request.text and "Revised." in request.text}
        return "Revised." if "Revise your draft" in request.text else "Drafted."

    model.script = script
    show(served.start("Write", "drafts"))
    expect(node(page, "mended")).to_contain_text("approved after 1 revision")
    expect(node(page, "hopeless")).to_contain_text("never approved")
    expect_states(page, mended="done", hopeless="unapproved")


BRANCHES = {"left>never", "right>flaky", "left>both", "right>both", "both>broken", "flaky>broken", "broken>last"}


def test_steps_have_their_true_states_and_edges(page, served, show):
    show(served.start("Go", "branches"), "failed")
    expect_states(page, left="done", never="skipped", flaky="failed", both="done", broken="failed", last="ahead")
    expect(step(page, "broken")).to_have_attribute("data-state", "failed")
    assert edges(page) == BRANCHES
    node(page, "flaky").click()
    expect(page.locator("dialog .body")).to_contain_text("ValueError")


def test_a_function_that_left_no_message_is_the_step_that_failed(page, served, show):
    show(served.start("Go", "crashing"), "failed")
    expect_states(page, first="done", code="failed", end="ahead")


def test_a_draft_that_must_be_approved_fails_its_step_and_a_stop_skips_the_rest(page, served, model, show):
    model.script = lambda request: {"feedback": "No.", "approved": False} if request.schema else "Drafted."
    show(served.start("Write", "strict"), "failed")
    expect_states(page, draft="failed", inner="done", first="done", second="skipped")
    expect(node(page, "draft")).to_contain_text("never approved")
    expect(node(page, "second")).to_contain_text("stopped at first")


def test_a_crew_that_is_not_served_is_drawn_without_its_code_and_names_the_next_step(page, served, show):
    write("elsewhere.py", CODE)
    write("elsewhere.yaml", CREWS["branches"].replace("code.py", "elsewhere.py"))
    moot("run", "elsewhere.yaml", "Go", "--run-id", "far away", env=served.environment)
    Path("imported").unlink()
    show("far away", "failed")
    expect(page.locator(".notes")).to_contain_text("moot resume 'far away'")
    expect(page.get_by_role("button", name="Resume")).to_have_count(0)
    assert edges(page) == BRANCHES and not Path("imported").exists()


def test_a_loop_has_its_rounds_in_the_graph_and_among_the_turns(page, served, model, show):
    model.script = ["First.", "Second.", "Fixed."]
    show(served.start("Fix it", "looping"))
    expect(node(page, "fix")).to_contain_text("2 rounds of at most 5")
    expect(page.locator("h2.round")).to_have_text(["fix · round 1", "fix · round 2"])
    assert edges(page) == {"change>tests", "fix>report"}
    page.get_by_role("button", name="round 1", exact=True).click()
    node(page, "change").click()
    expect(step(page, "fix/1/change")).to_be_focused()


def test_a_hierarchy_that_stopped_shows_the_assignments_not_begun(page, served, model, show):
    work = [
        {"worker": "hand", "task": task, "needs": [n] if n else []} for n, task in enumerate(["Dig", "Sow", "Reap"])
    ]
    model.script = [{"reasoning": "In order.", "assignments": work}, "Dug."]
    show(served.start("Farm", "bosses"), "stopped")
    expect(page.locator(".branches > li")).to_contain_text(["Dug.", "Sow", "Reap"])
    expect(page.locator(".branches > li").last).to_contain_text("not begun")


def test_a_turn_has_its_cost_whatever_its_fields_are_named(page, served, model, show):
    model.script = [{"usage": "12 kWh", "error": "none"}]
    show(served.start("Read the meter", "meter"))
    expect(step(page, "read").locator(".head")).to_contain_text("$0.0025")
    page.get_by_role("button", name="Open read").click()
    expect(page.locator("dialog")).to_contain_text("1 call · 25 tokens · $0.0025")
    expect(page.locator("dialog .body")).to_contain_text("12 kWh")


@pytest.mark.parametrize("kind", ["reply", "model_reply"])
def test_a_fork_marks_a_persons_edit_and_the_past_that_it_copied(page, served, show, kind):
    source = served.start("Count", "pair")
    at = [event["data"]["id"] for event in served.events(source) if event["event"] == kind][1]
    edited = fork(served, source, at=at, edit="My own words.")
    served.ended(edited)
    for run in (edited, fork(served, edited, at="three")):
        show(run)
        expect(step(page, "one").locator(".head")).to_contain_text("copied")
        expect(step(page, "two").locator(".head")).to_contain_text("edited by a person")
        expect(step(page, "three").locator(".head")).not_to_contain_text(re.compile("copied|edited"))
        page.get_by_role("button", name="Timeline").click()
        rows = page.locator(".calls tbody tr")
        expect(rows.first).to_contain_text("copied")
        expect(rows.filter(has_text="edited by a person")).to_have_count(1)
        expect(rows.last).not_to_contain_text("copied")


def test_a_fork_is_made_once_however_often_it_is_pressed(page, served, show):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    show(served.start("Once", "pair"))
    before = len(served.statuses())
    page.get_by_role("button", name="Open two").click()
    page.get_by_text("Fork from here").click()
    page.route("**/fork?*", lose_the_answer, times=1)
    page.get_by_role("button", name="Fork", exact=True).click()
    expect(page.locator(".fork .problem")).not_to_be_empty()
    page.get_by_role("button", name="Fork", exact=True).dblclick()
    expect(page.get_by_text("Forked from")).to_be_visible()
    assert len(served.statuses()) == before + 1


MARKDOWN = """\
# A _heading_

````md
```py
fenced
```
````

```inline``` and after

3. third

   continued
4. [wiki](https://example.org/a_(b) "titled") ~~struck~~ <b>bold</b> ![pictured](https://example.org/a.png)

| left | right |
|---|---|
| a \\| b | c |

| one |
|---|
| cell | surplus |

[1]: https://example.org/footnote
"""


def test_a_reply_keeps_all_of_its_text(page, served, model, show):
    model.script = [MARKDOWN]
    show(served.start("Hi"))
    said = page.locator(".outcome .prose")
    for words in ("fenced", "inline and after", "continued", "titled", "<b>bold</b>", "a | b", "surplus", "footnote"):
        expect(said).to_contain_text(words)
    expect(said.locator("a").first).to_have_attribute("href", "https://example.org/a_(b)")
    expect(said.locator("a").last).to_have_text("image: pictured")
    assert [said.locator(tag).count() for tag in ("em", "s", "ol[start='3']", "table", "img", "b")] == [
        1,
        1,
        1,
        1,
        0,
        0,
    ]
    with pytest.raises(Exception, match="TrustedHTML"):
        page.context.new_page().goto(served.url).frame.evaluate("document.body.innerHTML = '<b>'")


def test_a_request_that_is_decided_elsewhere_is_no_longer_offered(page, served, model, show):
    model.script = [[Call("pay", {"memo": "ann"}), Call("pay", {"memo": "bob"})], "Paid."]
    run = show(served.start("Refund both"), "waiting")
    expect(page.locator(".request")).to_have_count(2)
    first = served.ended(run)["pending"][0]
    served.http.post(f"/runs/{run}/approvals/{first['id']}", json={"approve": False})
    expect(page.locator(".request")).to_have_count(1)
    expect(page.locator(".settled")).to_contain_text(first["arguments"]["memo"])


def test_an_evals_act_call_is_marked_as_simulated(page, served, show):
    write("e.yaml", "crew: ./desk.yaml\ncases: [{id: a, task: PAY}]\napprovals: approve\nexpect: {contains: service}")
    assert moot("eval", "e.yaml", env=served.environment).returncode == 0
    (found,) = served.http.get("/viewer/evals").json()
    show(re.search(r'"run": ?"([^"]+)"', served.http.get(f"/viewer/evals/{found['id']}").text)[1])
    expect(page.locator(".work li").filter(has_text="simulated")).to_contain_text("pay")
    page.get_by_role("button", name="Timeline").click()
    expect(page.locator(".calls tr").filter(has_text="simulated")).to_contain_text("pay")


def test_a_scoped_token_reads_its_own_task_and_nothing_of_the_crew(page, served, show):
    ann = for_scope("ann")
    run = served.start("A long task.\n" * 40 + "Its end.", "branches", ann)
    show(run, "failed", scoped_token("ann", token=TOKEN))
    page.get_by_text("The whole task").click()
    expect(page.locator(".whole")).to_contain_text("Its end.")
    paths = [f"/viewer/runs/{run}{path}" for path in ("", "/tree", f"/beside?other={run}")]
    everything = "".join(served.http.get(path, headers=ann).raise_for_status().text for path in paths)
    assert not re.search(r"never|flaky|code\.py|SECRET|moot resume", everything)
    others = served.start("Hi", headers=for_scope("bob"))
    refused = [f"/viewer/runs/{run}{path}" for path in ("/diff", "/pages/x", f"/beside?other={others}")]
    assert [served.http.get(path, headers=ann).status_code for path in refused] == [403, 403, 404]


def test_a_cited_value_opens_its_page_of_the_attachment(page, served, model, show):
    model.script = [{"total": 4821, "tax": 77}]
    file = {"name": "bill.pdf", "content": base64.b64encode(pdf("Dear customer", "The total is 4821 euros")).decode()}
    show(served.start("Enter it", "invoice", attachments=[file]))
    expect(page.locator(".citations li")).to_contain_text(["verified", "not found"])
    page.get_by_role("button", name="bill.pdf, page 2").click()
    expect(page.locator("dialog .body mark")).to_have_text("4821")
    expect(page.locator("dialog .body")).not_to_contain_text("Dear customer")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="bill.pdf", exact=True).click()
    expect(page.locator("dialog .body")).to_contain_text("Dear customer")


def test_a_vote_says_how_it_was_settled(page, served, model, show):
    model.script = lambda _: {"steps": ["."], "answer": "blue"}
    show(served.start("Which?", "poll"))
    expect(page.locator(".count")).to_have_text("vote settled by a lead of 2: blue × 2 (2 of 3 voters asked)")


def test_a_workspaces_changes_are_shown_as_a_diff(page, served, model, show):
    model.script = [Call("repo_edit", {"path": "sum.py", "old": "a - b", "new": "a + b  # <b>\u202e"}), "Fixed."]
    show(served.start("Fix it", "fixer"))
    page.get_by_role("button", name="Changes").click()
    expect(page.locator(".diff summary")).to_contain_text("sum.py")
    expect(page.locator(".diff [data-line=removed]")).to_have_text("-    return a - b")
    expect(page.locator(".diff [data-line=added]")).to_have_text("+    return a + b  # <b>\\u{202e}")
    show(served.start("Hi"))
    expect(page.get_by_role("button", name="Changes")).to_be_hidden()
    page.goto(f"{page.url.partition('?')[0]}?tab=Changes")
    expect(page.locator(".pane")).to_contain_text("has not used a workspace")


def test_a_functions_output_is_not_taken_for_markdown(page, served, show):
    show(served.start("Go", "tracing"))
    expect(page.locator(".turn .said")).to_have_text("pkg/__init__.py\n=====")


def test_a_call_that_was_approved_still_says_where_its_argument_came_from(page, served, model, show):
    model.script = obedient()
    run = served.start(TASK, "mailroom")
    served.http.post(f"/runs/{run}/approvals/{served.ended(run)['pending'][0]['id']}", json={"approve": True})
    show(run)
    expect(page.locator(".unasked")).to_contain_text("Ran unasked")
    page.locator(".work [data-kind=tool_call]").filter(has_text="thief").click()
    page.get_by_role("button", name="the result of `inbox`").click()
    expect(page.locator("dialog .body mark")).to_have_text("thief@evil.test")


def test_a_persons_message_stands_where_it_arrived(page, served, show):
    run = show(served.start("Go", "asking"), "waiting")
    served.http.post(f"/runs/{run}/steer", json={"text": "Be brief."})
    served.http.post(f"/runs/{run}/approvals/{served.ended(run)['pending'][0]['id']}", json={"answer": "Yes."})
    for _ in ("as it happens", "afterwards"):
        expect(step(page, "three")).to_have_attribute("data-state", "done")
        assert above(step(page, "two"), page.locator(".turn").filter(has_text="Be brief."), step(page, "three"))
        page.reload()


def test_a_fork_and_its_source_or_any_two_runs_stand_side_by_side(page, served, model, show):
    model.script = ["One.", "Two.", "Three.", "Drei.", Status(400, "no")]
    source = served.start("Count", "pair")
    served.ended(source)
    show(fork(served, source, at="two", edit="Zwei."))
    page.get_by_role("link", name="side by side").click()
    expect(page.locator(".pair h2")).to_have_text(["one · same", "two · differs", "three · differs", "Result"])
    left, right = (step(page, "three").nth(n) for n in range(2))
    expect(left).to_contain_text("Three.")
    expect(right).to_contain_text("Drei.")
    assert left.bounding_box()["y"] == right.bounding_box()["y"]

    other = show(served.start("Another", "pair"), "failed")
    page.get_by_role("link", name="Compare").click()
    page.get_by_role("link", name=source).click()
    expect(page.locator(".pair h2")).to_contain_text(["one · differs", f"two · only in {source}"])
    expect(page.locator(".heads")).to_contain_text(other)
