"""How long the viewer takes to open a run of 5,000 messages, from the address to the verdict painted."""

import json
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from serving import TOKEN, model_server, moot_server

ROUNDS, OPENINGS, MOST_SECONDS = 624, 7, 2
CREW = {
    "agents": {"pro": {}, "con": {}, "judge": {}},
    "protocol": {
        "type": "debate",
        "debaters": ["pro", "con"],
        "sides": {"pro": "for", "con": "against"},
        "judge": "judge",
        "rounds": ROUNDS,
    },
    "budget": {"calls": 2000},
}
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, model_server(0) as (_, model), sync_playwright() as playwright:
        Path(folder, "long.yaml").write_text(json.dumps(CREW))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        with moot_server(folder, model, "long.yaml") as (_, url):
            api = playwright.request.new_context(extra_http_headers={"Authorization": f"Bearer {TOKEN}"}, timeout=0)
            api.post(f"{url}/runs", data={"crew": "long", "task": "Sheep should use the bridge", "id": "r"})
            messages = api.get(f"{url}/runs/r/messages?brief=true").text().count("\nevent: ")
            times = []
            for _ in range(OPENINGS):
                page = browser.new_page()
                page.add_init_script(f"localStorage.setItem('moot-token:/', '{TOKEN}')")
                began = time.perf_counter()
                page.goto(f"{url}/#/runs/r")
                page.wait_for_function("() => document.querySelector('.outcome .card')")
                page.evaluate(PAINTED)
                times.append(time.perf_counter() - began)
                assert page.locator(".columns .turn").count() == 2 * (ROUNDS + 1)
                page.close()
    median = statistics.median(times)
    print(f"{messages:,} messages open in {median:.2f} s ({min(times):.2f} to {max(times):.2f})")
    sys.exit(median > MOST_SECONDS and f"over {MOST_SECONDS} s")


if __name__ == "__main__":
    main()
