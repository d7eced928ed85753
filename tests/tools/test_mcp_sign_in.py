"""OAuth and the older SSE transport, against the SDK's servers and an authorisation server on loopback."""

import asyncio
import stat
import sys
import time
import urllib.request
import webbrowser
from pathlib import Path

import pytest
from loopback import assert_kept, closed_port, crew_with, ends_in_doubt, errors, use, use_from_the_store
from mcp_servers import CLIENT_SECRET, Authority, Echo, serving, sse_app
from support import bodies

from moot import CrewError
from moot.testing import call


@pytest.fixture(scope="module")
def servers():
    import mcp_notes

    echo = Echo()
    echo.schemas = {"whoami": {}}
    new, old = Authority(echo.server.streamable_http_app()), Authority(sse_app(echo.server))
    with serving(new) as new.base, serving(old) as old.base, serving(sse_app(mcp_notes.server)) as notes:
        new.url, old.url = f"{new.base}/mcp", f"{old.base}/events"
        yield {"http": new, "sse": old, "notes": notes}


@pytest.fixture
def authority(request, servers, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("SECRET", CLIENT_SECRET)
    chosen = servers[getattr(request, "param", "http")]
    chosen.reset()
    return chosen


both_transports = pytest.mark.parametrize("authority", ["http", "sse"], indirect=True)


def at_a_terminal(monkeypatch, present=True, seconds=0):
    """A person, whose browser follows each redirect. Gives the pages that were opened."""
    opened = []

    def browse(url):
        opened.append(url)
        time.sleep(seconds)
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).close()

    monkeypatch.setattr(webbrowser, "open", browse)
    for stream in (sys.stdin, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: present)
    return opened


def robot(authority, **more):
    oauth = {"client_id": "robot", "client_secret": "${SECRET}", "issuer": authority.base, "scopes": "notes"}
    return {"mcp": {"url": authority.url, "oauth": oauth | more}}


def person(authority, **more):
    return {"mcp": {"url": authority.url, "oauth": True, **more}}


def failure(settings):
    result = crew_with(settings)[0].run("go")
    assert result.status == "failed"
    return result.reason


@pytest.mark.parametrize("path", ["/sse", "/events"])
def test_an_sse_server_needs_only_its_url(servers, path):
    assert errors(use({"mcp": {"url": servers["notes"] + path}}, call("it_look"), call("it_reject"))) == [
        None,
        "failed",
    ]


def test_over_sse_an_act_that_hangs_is_in_doubt_and_a_wrong_path_says_so(servers):
    assert ends_in_doubt({"mcp": {"url": servers["notes"] + "/sse"}, "timeout": 0.2}, call("it_stall"))
    assert "404" in failure({"mcp": {"url": servers["notes"] + "/nothing"}})


def test_an_sse_stream_that_ended_between_calls_is_opened_again():
    async def approver(request):
        hang_ups[0]()
        await asyncio.sleep(0.3)
        return request.kind == "approval" or None

    echo, hang_ups = Echo(), []
    echo.schemas = {"add": {}}
    with serving(sse_app(echo.server, hang_ups)) as url:
        result = crew_with({"mcp": {"url": f"{url}/sse"}}, call("it_add"))[0].run("go", approver=approver)
    assert (result.status, len(echo.calls), len(hang_ups)) == ("done", 1, 2)


@both_transports
def test_client_credentials_need_no_person_and_nothing_is_kept(authority):
    crew, model = crew_with(robot(authority), call("it_whoami"))
    assert crew.check().waits and authority.grants == []
    result = crew.run("go", approver=lambda request: True)
    assert [each.text for each in bodies(result, "tool_result")] == ["Bearer [token]"]
    assert (authority.grants, Path("state").exists()) == (["client_credentials notes"], False)
    assert_kept([CLIENT_SECRET, *authority.access], model)


async def test_a_stored_crew_signs_in_again(authority, monkeypatch):
    assert (await use_from_the_store(robot(authority), call("it_whoami"), monkeypatch)).text == "Bearer [token]"


async def test_a_replay_needs_no_token(authority):
    handle = await crew_with(robot(authority) | {"effect": "read"}, call("it_whoami"))[0].start("go")
    await handle.result()
    assert ((await handle.replay()).status, len(authority.grants)) == ("done", 1)


def test_a_wrong_secret_or_no_oauth_says_what_to_do(authority, monkeypatch):
    monkeypatch.setenv("SECRET", "wrong-one")
    assert "check `client_id` and `client_secret`" in failure(robot(authority))
    assert "add `oauth: true`" in failure({"mcp": {"url": authority.url}})


@both_transports
def test_a_sign_in_is_kept_privately_and_refreshed_with_no_terminal(authority, monkeypatch):
    opened = at_a_terminal(monkeypatch)
    assert errors(use(person(authority), call("it_whoami"))) == [None]
    folder = Path("state/moot/oauth")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, folder / "oauth.sqlite3")] == [0o700, 0o600]
    at_a_terminal(monkeypatch, present=False)
    tokens = [*authority.access, *authority.refresh]
    authority.access.clear()
    assert errors(use(person(authority), call("it_whoami"), secrets=tokens)) == [None]
    assert (len(opened), authority.grants) == (1, ["authorization_code", "refresh_token"])


def test_a_revoked_sign_in_is_made_again_but_never_within_a_call(authority, monkeypatch):
    def revoke(request):
        authority.access.clear()
        authority.refresh.clear()
        return True

    opened = at_a_terminal(monkeypatch)
    (result,) = bodies(crew_with(person(authority), call("it_whoami"))[0].run("go", approver=revoke), "tool_result")
    assert (result.error, len(opened)) == ("refused", 1) and "was not made" in result.text
    assert errors(use(person(authority), call("it_whoami"))) == [None]
    revoke(None)
    assert (errors(use(person(authority), call("it_whoami"))), len(opened)) == ([None], 3)


async def test_with_no_terminal_the_run_fails_at_once_and_resumes_in_one(authority, monkeypatch):
    opened = at_a_terminal(monkeypatch, present=False)
    handle = await crew_with(person(authority))[0].start("go")
    assert "there is no terminal here" in (await handle.result()).reason and opened == []
    at_a_terminal(monkeypatch)
    assert (await handle.resume()).status == "done"


async def test_runs_that_start_together_share_one_sign_in(authority, monkeypatch):
    opened = at_a_terminal(monkeypatch, seconds=0.2)
    results = await asyncio.gather(*(crew_with(person(authority))[0].arun("go") for _ in range(3)))
    assert ([result.status for result in results], len(opened)) == (["done"] * 3, 1)


def test_a_client_may_have_to_be_registered_by_hand(authority, monkeypatch):
    at_a_terminal(monkeypatch)
    authority.registers = False
    assert "Register one there" in failure(person(authority))
    with closed_port() as port:
        settings = robot(authority, redirect_uri=f"http://127.0.0.1:{port}/callback")
    assert (errors(use(settings, call("it_whoami"))), authority.grants) == ([None], ["authorization_code"])


def test_a_token_for_another_resource_must_be_asked_for(authority):
    authority.resource = authority.base
    assert "give `oauth` that `resource`" in failure(robot(authority))
    assert errors(use(robot(authority, resource=authority.base), call("it_whoami"))) == [None]


def test_a_missing_scope_is_named(authority, monkeypatch):
    at_a_terminal(monkeypatch)
    authority.missing_scope = "admin"
    (result,) = use(person(authority), call("it_whoami"))
    assert result.error == "refused" and "add admin to `scopes`" in result.text


@pytest.mark.parametrize(
    ("server", "message"),
    [
        ({"oauth": {"client_id": "a", "client_secret": "hunter2", "issuer": "https://a.test"}}, "give this secret as"),
        ({"oauth": {"client_id": "a", "client_secret": "${UNSET}", "issuer": "https://a.test"}}, "UNSET is not set"),
        ({"oauth": {"client_id": "a"}}, "give `issuer`"),
        ({"oauth": {"client_secret": "${SECRET}"}}, "goes with a `client_id`"),
        ({"oauth": True, "headers": {"Authorization": "${SECRET}"}}, "in place of an Authorization header"),
        ({"oauth": True, "url": None, "command": "x"}, "`oauth` goes with `url`"),
        ({"oauth": {"redirect_uri": "http://127.0.0.1:1/back"}}, "give `issuer`"),
    ],
)
def test_bad_settings_are_refused_before_a_run(authority, server, message):
    with pytest.raises(CrewError, match=message):
        use({"mcp": {"url": authority.url} | server})
