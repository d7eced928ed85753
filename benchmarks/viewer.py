"""How long the viewer takes to open a run of 5,000 messages, until its result is painted."""

import json
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright
from reply_server import serving
from serving import TOKEN, moot_server

TURNS, OPENINGS, MOST_SECONDS = 1250, 7, 2
PROTOCOLS = {
    "pipeline": {"steps": [{"name": "each", "agent": "pro", "for_each": list(range(TURNS)), "max_items": TURNS}]},
    "debate": {"debaters": ["pro", "con"], "sides": {"pro": "for", "con": "against"}, "rounds": TURNS // 2 - 1},
}
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def opening(browser: Browser, url: str, run: str, *, from_the_list: bool) -> float:
    page = browser.new_page()
    page.add_init_script(f"localStorage.setItem('moot-token:/', '{TOKEN}')")
    if from_the_list:
        page.goto(url)
        page.wait_for_selector(".runs a")
    began = time.perf_counter()
    page.goto(f"{url}/#/runs/{run}")
    page.wait_for_function("() => document.querySelector('.outcome .card')")
    page.evaluate(PAINTED)
    seconds = time.perf_counter() - began
    assert page.locator(".turn").count() >= TURNS
    page.close()
    return seconds


def main() -> None:
    slowest = 0
    with tempfile.TemporaryDirectory() as folder, serving(0) as model, sync_playwright() as playwright:
        for name, protocol in PROTOCOLS.items():
            crew = {"agents": {"pro": {}, "con": {}}, "protocol": {"type": name, **protocol}, "budget": {"calls": 2000}}
            Path(folder, f"{name}.yaml").write_text(json.dumps(crew))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        api = playwright.request.new_context(extra_http_headers={"Authorization": f"Bearer {TOKEN}"}, timeout=0)
        with moot_server(folder, model, *(f"{name}.yaml" for name in PROTOCOLS)) as (_, url):
            for name in PROTOCOLS:
                api.post(f"{url}/runs", data={"crew": name, "task": "Sheep should use the bridge", "id": name})
                api.get(f"{url}/runs/{name}/messages?after=1000000")
                messages = api.get(f"{url}/runs/{name}/messages?brief=true").text().count("\nevent: ")
                for where, listed in (("from the list", True), ("in a new tab", False)):
                    times = [opening(browser, url, name, from_the_list=listed) for _ in range(OPENINGS)]
                    median = statistics.median(times)
                    if listed:
                        slowest = max(slowest, median)
                    print(f"{name}, {messages:,} messages, {where}: {median:.2f} s ({min(times):.2f}-{max(times):.2f})")
    if slowest > MOST_SECONDS:
        sys.exit(f"over {MOST_SECONDS} s")


if __name__ == "__main__":
    main()
