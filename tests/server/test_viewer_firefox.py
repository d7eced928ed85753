"""The viewer in Firefox: streams, forms, storage and history are where browsers differ.

Playwright cannot drive a stock Firefox, so this speaks the little that it needs of WebDriver BiDi.
"""

import json
import re
import subprocess
from pathlib import Path

import pytest
from browser import installed
from serving import TOKEN, eventually
from support import write
from websockets.sync.client import connect

pytestmark = pytest.mark.slow

pytest_plugins = ["server_fixtures"]


class Tab:
    def __init__(self, socket, url):
        self._socket = socket
        self._id = send(socket, "browsingContext.create", type="tab")["context"]
        send(socket, "browsingContext.navigate", context=self._id, url=url, wait="complete")

    def value(self, script):
        found = send(
            self._socket, "script.evaluate", expression=script, target={"context": self._id}, awaitPromise=False
        )
        return found["result"].get("value")

    def find(self, selector, text=""):
        """Wait for an element with this text, and give a script that stands for it."""
        script = f"[...document.querySelectorAll({selector!r})].find((it) => it.textContent.includes({text!r}))"
        eventually(lambda: self.value(f"Boolean({script})"))
        return script

    def press(self, text):
        self.value(self.find("a, button:not([aria-disabled])", text) + ".click()")

    def fill(self, selector, text):
        self.value(f"{self.find(selector)}.value = {text!r}")


def send(socket, method, **params):
    socket.send(json.dumps({"id": 1, "method": method, "params": params}))
    answer = json.loads(socket.recv(60))
    assert answer["type"] == "success", answer
    return answer["result"]


@pytest.fixture
def firefox():
    program = installed("Firefox", "firefox-esr", "firefox")
    Path("profile").mkdir()
    write("profile/user.js", 'user_pref("network.dns.disabled", true);')  # so that it calls none of its own services
    command = [program, "--headless", "--no-remote", "--profile", "profile", "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            with connect(f"{url}/session", proxy=None) as socket:
                send(socket, "session.new", capabilities={})
                yield socket
        finally:
            process.terminate()


def test_a_run_is_approved_a_thread_is_continued_and_a_sign_out_reaches_another_tab(firefox, served, model):
    tab = Tab(firefox, f"{served.url}/#token={TOKEN}")
    tab.fill(".start textarea", "PAY")
    tab.press("Start")
    tab.press("Approve")
    tab.find(".facts .pill", "done")
    assert served.statuses() == ["done"] and Path("paid").read_text() == "SECRET-MEMO\n"
    tab.press("Messages")
    tab.value("document.body.replaceChildren(), location.reload()")
    tab.find("[aria-pressed=true]", "Messages")

    model.script, model.holding = lambda _: "First things first. " + "And so on. " * 40 + "The end.", True
    tab.press("Threads")
    tab.fill("[aria-label='Start a conversation'] textarea", "Hi")
    tab.press("Start")
    tab.find("[aria-busy] .answer", "First things first.")
    model.holding = False
    tab.fill(".next textarea", "More")
    tab.press("Send")
    tab.find(".exchange:nth-child(2):not([aria-busy]) .answer", "The end.")

    other = Tab(firefox, served.url)
    other.find("h1", "Runs")
    other.press("Sign out")
    tab.find(".problem", "signed out in another tab")
