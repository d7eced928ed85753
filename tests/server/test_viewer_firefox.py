"""The viewer in Firefox: streams, forms, storage and history are where browsers differ."""

from pathlib import Path

import pytest
from browser import firefox
from playwright.sync_api import expect
from serving import TOKEN

pytest_plugins = ["server_fixtures"]


@pytest.fixture
def window():
    with firefox() as window:
        yield window


def test_a_run_is_approved_a_thread_is_continued_and_a_sign_out_reaches_another_tab(window, served, model):
    page, faults = window.new_page(), []
    page.on("pageerror", faults.append)
    page.goto(f"{served.url}/#token={TOKEN}")
    page.get_by_label("Task").fill("PAY")
    page.get_by_role("button", name="Start").dblclick()
    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".facts .pill")).to_have_text("done")
    assert served.statuses() == ["done"] and Path("paid").read_text() == "SECRET-MEMO\n"

    model.script, model.holding = lambda _: "First things first. " + "And so on. " * 40 + "The end.", True
    page.get_by_role("link", name="Threads").click()
    page.get_by_label("Message", exact=True).fill("Hi")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("[aria-busy] .answer")).to_contain_text("First things first.")
    model.holding = False
    page.get_by_label("Message").fill("More")
    page.get_by_role("button", name="Send").click()
    expect(page.locator(".answer")).to_contain_text(["The end."] * 2)

    other = window.new_page()
    other.goto(served.url)
    other.get_by_role("button", name="Sign out").click()
    expect(page.get_by_text("signed out in another tab")).to_be_visible()
    assert faults == []
