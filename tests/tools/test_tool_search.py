"""No test here reaches a search engine: each server is our own, and ddgs has its HTTP client replaced."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from desk import calling
from loopback import HANG, crew_with, errors, page, redirect, reply, use, use_from_the_store
from support import bodies, load, write

import moot.crews
from moot import Crew, CrewError
from moot.testing import ScriptedModel, call

pytest_plugins = ["site_fixtures"]

KEY = "tvly-4c1d9e77"
ASK = call("it", query="green tea & 茶")
HITS = [{"title": f"Tea\n{n}", "url": f"https://tea.test/{n}", "content": "Steep  it.", "score": 0.9} for n in range(3)]
LISTED = "Tea 0\nhttps://tea.test/0\nSteep it.\n\nTea 1\nhttps://tea.test/1\nSteep it."


@pytest.fixture(autouse=True)
def engines(monkeypatch):
    """Stands in for the one class through which ddgs reaches the network. Only DuckDuckGo has anything to say."""
    state = SimpleNamespace(markup="", failure=None, queries=[])

    class Client:
        def __init__(self, **_):
            self.headers_update = self.set_cookies = lambda *_: None

        def request(self, method, url, data=None, params=None, **_):
            if state.failure:
                raise state.failure
            if "duckduckgo" not in url:
                return SimpleNamespace(status_code=403, content=b"Forbidden", text="Forbidden")
            state.queries.append((data or params)["q"])  # some versions post the query, and others get it
            return SimpleNamespace(status_code=200, content=state.markup.encode(), text=state.markup)

    monkeypatch.setattr("primp.Client", Client)
    return state


@pytest.fixture(params=["tavily", "searxng"])
def server(request, site, monkeypatch):
    monkeypatch.setenv("TAVILY_API_KEY", KEY)
    site.routes = {"/search": reply({"query": "tea", "results": HITS})}
    return {"use": "web_search", "engine": request.param, "base_url": site.url, "max_results": 2}


def duckduckgo(hits):
    return "".join(
        f'<div class="result__body"><h2>{hit["title"]}</h2><a href="{hit["url"]}">{hit["content"]}</a></div>'
        for hit in hits
    )


def test_ddgs_is_the_default(engines):
    engines.markup = duckduckgo(HITS)
    assert use({"use": "web_search", "max_results": 2}, ASK)[0].text == LISTED
    assert engines.queries == ["green tea & 茶"]


def test_ddgs_says_when_nothing_is_found_or_nobody_answers(engines):
    (nothing,) = use("web_search", ASK)
    assert nothing.text.startswith("No results")
    for engines.failure, kind in [(OSError("no route"), "unreachable"), (OSError("timed out"), "timeout")]:
        assert errors(use("web_search", ASK)) == [kind]


def test_a_server_is_asked_in_its_own_way(server, site):
    assert use(server, ASK, secrets=[KEY])[0].text == LISTED
    (asked,) = site.requests
    assert (asked.method, asked.query, asked.json, asked.headers["Authorization"]) == {
        "tavily": ("POST", [], {"query": "green tea & 茶", "max_results": 2}, f"Bearer {KEY}"),
        "searxng": ("GET", [("q", "green tea & 茶"), ("format", "json")], None, None),
    }[server["engine"]]


def test_an_agent_with_both_labels_searches_unasked(server):
    crew, _ = crew_with(server | {"yields": ["untrusted", "private"]}, ASK, call("it", query="more"))
    assert (crew.check().waits, crew.run("go").status) == ([], "done")


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (HANG, "timeout"),
        (lambda request: reply({"detail": f"bad key: {request.headers['Authorization']}"}, 401), "http_error"),
        (page("<h1>Welcome</h1>"), "failed"),
        (reply({"results": [], "unresponsive_engines": [["brave", "timeout"]]}), "unreachable"),
        (reply("x" * 2_000_001), "too_large"),
        (reply({"results": []}), None),
    ],
    ids=["hang", "key", "html", "engines", "large", "empty"],
)
def test_a_fault_is_a_typed_error_and_the_run_goes_on(server, site, answer, error):
    site.routes = {"*": answer}
    assert errors(use(server | {"timeout": 0.3 if answer == HANG else 30}, ASK, secrets=[KEY])) == [error]


def test_a_query_follows_no_redirect(server, site, other_site):
    site.routes = {"*": redirect(other_site.url, 307)}
    assert (errors(use(server, ASK)), other_site.requests) == (["http_error"], [])


def test_bad_queries_send_nothing(server, site):
    results = use(server, call("it", query=" "), call("it", query="x" * 401), call("it", q="tea"))
    assert (errors(results), site.requests) == (["bad_arguments"] * 3, [])


def test_searxng_without_json_says_how_to_allow_it(site):
    site.routes = {"*": reply("Forbidden", 403)}
    assert "search.formats" in use({"use": "web_search", "engine": "searxng", "base_url": site.url}, ASK)[0].text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"engine": "searxng"}, "needs `base_url`"),
        ({"engine": "tavily", "api_key": KEY}, "give this secret as"),
        ({"api_key": "${KEY}"}, "goes with `engine: tavily`"),
    ],
)
def test_bad_settings_are_refused_at_load(settings, message):
    with pytest.raises(CrewError, match=message):
        crew_with({"use": "web_search", **settings})


def test_tavily_needs_its_key_to_start(site, monkeypatch):
    monkeypatch.delenv("TAVILY_API_KEY", raising=False)
    with pytest.raises(CrewError, match="TAVILY_API_KEY is not set"):
        use({"use": "web_search", "engine": "tavily", "base_url": site.url})


async def test_it_survives_the_store(server, monkeypatch):
    assert (await use_from_the_store(server, ASK, monkeypatch)).text == LISTED


def test_web_research_needs_only_a_model_and_never_waits():
    sourceless = {"answer": "I could read nothing.", "sources": []}
    crew = Crew.load("web-research", model=ScriptedModel([call("web_search", query="tea"), sourceless, sourceless]))
    report = crew.check()
    assert (report.unsafe, report.waits, crew.run("Tea?").output) == ([], [], sourceless)


def test_web_research_searches_reads_and_cites(site, engines):
    url = f"{site.url}/tea"
    site.routes = {"/tea": page("<title>Tea</title>Steep green tea at 80 °C.")}
    engines.markup = duckduckgo([{"title": "Tea", "url": url, "content": "How to steep"}])
    cited = {"answer": "At 80 °C [1].", "sources": [{"title": "Tea", "url": url}]}
    ready = (Path(moot.crews.__file__).parent / "web-research.yaml").read_text("utf-8")
    model = ScriptedModel(calling(researcher=[call("web_search", query="tea"), call("fetch_url", url=url), cited]))
    crew = load(ready.replace("{use: fetch_url}", f"{{use: fetch_url, hosts: ['*', '{site.host}']}}"), model)
    result = crew.run("How hot?", attachments=[write("note.txt", "Green tea.")])
    assert (result.status, result.output, errors(bodies(result, "tool_result"))) == ("done", cited, [None, None])
    assert all(seen in model.requests[-1].text for seen in ("How to steep", "Steep green tea at 80 °C."))
