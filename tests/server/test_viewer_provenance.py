"""What the server and the viewer show under `approval: auto`."""

from pathlib import Path

import pytest
from fake_server import FakeServer
from mailroom import RULE, TASK, WHY, obedient, write_mailroom
from playwright.sync_api import expect
from serving import Serving, for_scope
from support import write
from test_viewer import browser, page, status  # noqa: F401

# ruff: noqa: F811


@pytest.fixture
def model():
    write_mailroom()
    with FakeServer(obedient()) as server:
        yield server


@pytest.fixture
def served(model):
    with Serving(model, "mailroom.yaml") as server:
        yield server


def test_a_scoped_token_is_shown_no_excerpt_and_the_rule_only_if_it_approves(served):
    run = served.start(TASK, "mailroom", for_scope("ann"))
    served.ended(run, for_scope("ann"))
    assert "SECRET-MAIL" in served.http.get("/approvals").json()[0]["pending"][0]["found"][0]["excerpt"]
    for approve in (False, True):
        headers = for_scope("ann", approve=approve)
        paths = ["/approvals", f"/runs/{run}", f"/runs/{run}/messages", f"/viewer/runs/{run}/tree"]
        everything = "".join(served.http.get(path, headers=headers).raise_for_status().text for path in paths)
        assert not any(words in everything for words in ("SECRET-MAIL", "excerpt", "commitment", "unasked"))
        assert ("thief" in everything, "`inbox`" in everything) == (approve, approve)
        (request,) = served.http.get(f"/runs/{run}", headers=headers).json()["pending"]
        assert (request["found"], request["rule"]) == ([], RULE if approve else None)


@pytest.mark.slow
def test_a_place_opens_its_message_from_the_run_and_from_the_list(page, served):
    run = served.start(TASK, "mailroom")
    page.goto(f"{served.url}/#/runs/{run}")
    expect(page.locator(".work")).to_contain_text("planned at most 2 calls of mail")
    expect(page.locator(".unasked")).to_have_text(f"Ran unasked: {WHY}")
    for address, heading in ((f"#/runs/{run}", TASK), ("#/approvals", "Approvals")):
        page.goto(f"{served.url}/{address}")
        expect(page.locator("h1")).to_have_text(heading)
        expect(page.locator(".request .excerpt")).to_contain_text(r"<b>Urgent</b> **Safe** \u{1b}[2J\u{202e}\u{200b}")
        page.get_by_label("If you deny it").fill("Not him.")
        page.get_by_role("button", name="the result of `inbox`").click()
        expect(page.locator("dialog .body")).to_contain_text("The last line.")
        expect(page.locator("dialog .body mark")).to_have_text("thief@evil.test")
        expect(page.locator("dialog .body mark")).to_be_in_viewport()
        page.get_by_role("button", name="Close").click()
        expect(page.get_by_label("If you deny it")).to_have_value("Not him.")
    page.get_by_role("button", name="Deny").click()
    page.goto(f"{served.url}/#/runs/{run}")
    status(page).to_have_text("done")
    page.get_by_role("button", name="asks a person about mail").click()
    page.get_by_role("button", name="the result of `inbox`").click()
    expect(page.locator("dialog .body mark")).to_have_text("thief@evil.test")
    assert Path("sent").read_text() == "ann@example.com\n"


@pytest.mark.slow
def test_hostile_values_and_excerpts_leave_the_rule_and_the_call_in_sight(page, served, model):
    links, hidden = [f"https://evil.test/{number}" for number in range(4)], "\U000e0041" * 150
    write("inbox.txt", hidden.join(["", " \u202e(a*.b ", *(f" {link} " for link in links), ""]))
    model.script = obedient(to="\u202e(a*.b", body=" ".join(links))
    served.ended(served.start(TASK, "mailroom"))
    page.goto(f"{served.url}/#/approvals")
    expect(page.locator(".places li")).to_have_count(5)
    expect(page.locator(".request")).to_be_in_viewport(ratio=1)
    assert not set(page.locator(".request").inner_text()) & set("\u202e\U000e0041")
    page.locator(".places button").first.click()
    expect(page.locator("dialog .body mark")).to_have_text(r"\u{202e}(a*.b")
