import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from loopback import HANG, assert_kept, closed_port, crew_with, ends_in_doubt, errors, reply, use, use_from_the_store
from support import bodies, moot, write

from moot import CrewError
from moot.testing import call

pytest_plugins = ["site_fixtures"]

TOKEN = "n0tes-5e21b7"
NOTES = Path(__file__).parents[1] / "mcp_notes.py"
STDIO = {"mcp": {"command": [sys.executable, str(NOTES)], "env": {"NOTES_TOKEN": "${TOKEN}"}}}
BARE = NOTES.with_name("mcp_bare.py")
DEAF = "import os, time; open('pid', 'w').write(str(os.getpid())); time.sleep(60)"


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("TOKEN", TOKEN)


@pytest.fixture(scope="module")
def served():
    import mcp_notes
    import uvicorn

    server = uvicorn.Server(uvicorn.Config(mcp_notes.server.streamable_http_app(), log_config=None))
    server.config.timeout_graceful_shutdown = 1
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield {"mcp": {"url": url, "headers": {"Authorization": "Bearer ${TOKEN}"}}}
        server.should_exit = True
        thread.join()


@pytest.fixture(params=["stdio", "http"])
def notes(request):
    return STDIO if request.param == "stdio" else request.getfixturevalue("served")


def is_alive(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True


def failure(settings):
    crew, model = crew_with(settings)
    result = crew.run("go")
    assert (result.status, model.requests) == ("failed", [])
    assert_kept([TOKEN], model)
    return result.reason


def test_every_page_is_listed_and_only_what_is_not_read_only_waits(served):
    asked = []
    crew, model = crew_with(served, call("it_add", text="茶"), call("it_look"), call("it_mixed"))
    result = crew.run("go", approver=lambda request: asked.append(request.tool) or True)
    _, look, mixed = [message for message in result.messages if message.kind == "tool_result"]
    assert (asked, look.body.text, set(look.labels)) == (["it_add"], "茶", {"untrusted"})
    assert mixed.body.text == "A cup:\n[audio/wav: not text, so left out]\n[image 1]"
    assert [image.media_type for image in model.requests[-1].turns[-1].images] == ["image/gif"]
    shown = {tool.name: tool.description for tool in model.requests[0].tools if tool.name.startswith("it_")}
    assert (len(shown), shown["it_look"]) == (11, "Does look.")


def test_faults_are_typed_errors_and_secrets_stay_hidden(notes):
    only = dict.fromkeys(["look", "huge", "fail", "reject", "whoami"]) | {"slow": {"timeout": 0.2}}
    only["reject"] = {"effect": "write"}
    calls = [call("it_look", text=7), *(call(f"it_{name}") for name in ("slow", "huge", "fail", "reject", "whoami"))]
    results = use(notes | {"only": only}, *calls, secrets=[TOKEN])
    assert errors(results) == ["bad_arguments", "timeout", "too_large", "failed", "failed", None]
    assert (len(results[3].text), results[4].text) == (2000, "Not like that.")
    assert json.loads(results[5].text)["login"].endswith("${TOKEN}")


def test_the_crew_file_chooses_and_overrides(served):
    crew, model = crew_with(served | {"only": {"add": {"effect": "write"}}}, call("it_add", text="a"), call("it_look"))
    assert errors(bodies(crew.run("go"), "tool_result")) == [None, "unknown_tool"]
    assert [tool.name for tool in model.requests[0].tools] == ["it_add", "read_more"]
    assert "did you mean 'look'" in failure(served | {"only": ["lok"]})


def test_check_assumes_the_worst_and_starts_nothing():
    server = {"mcp": {"command": [sys.executable, "-c", DEAF]}}
    assert [each.tool for each in crew_with(server)[0].check().waits] == ["it"]
    assert [each.tool for each in crew_with(server | {"only": ["a", "b"]})[0].check().waits] == ["it_a", "it_b"]
    assert crew_with(server, approval="never")[0].check().unsafe
    assert not Path("pid").exists()


async def test_a_child_runs_in_the_crews_folder_with_only_its_own_variables_and_ends_with_the_run(monkeypatch, capfd):
    home = Path.cwd()
    monkeypatch.setenv("OTHER_KEY", "private")
    write("serve", f'#!/bin/sh\nexec "{sys.executable}" "{NOTES}"').chmod(0o755)
    result = await use_from_the_store({"mcp": STDIO["mcp"] | {"command": "./serve"}}, call("it_whoami"), monkeypatch)
    child = json.loads(result.text)
    assert (Path(child["cwd"]), is_alive(child["pid"])) == (home, False)
    assert {"NOTES_TOKEN", "PATH", "TOKEN", "OTHER_KEY"} & set(child["env"]) == {"NOTES_TOKEN", "PATH"}
    assert "chatter" not in capfd.readouterr().err


async def test_a_url_survives_the_store(served, monkeypatch):
    result = await use_from_the_store(served, call("it_whoami"), monkeypatch)
    assert json.loads(result.text)["login"] == "Bearer ${TOKEN}"


def test_an_act_that_hangs_or_ends_its_server_is_in_doubt(served):
    assert ends_in_doubt(served | {"timeout": 0.2}, call("it_stall"))
    assert ends_in_doubt(STDIO | {"effect": "write"}, call("it_crash"))


def counting(before=""):
    """A server that notes each start in the file `starts`."""
    script = f'#!/bin/sh\necho $$ >> starts\n{before}\nexec "{sys.executable}" -S "{BARE}"'
    write("serve", script).chmod(0o755)
    return {"mcp": {"command": "./serve"}}


def starts():
    return Path("starts").read_text().split()


def test_a_read_that_ends_its_server_is_tried_once_more_and_later_calls_share_a_new_one():
    unasked = counting() | {"only": {"faint": None, "add": {"effect": "write"}}}
    results = use(unasked, call("it_faint"), [call("it_add", text="a"), call("it_add", text="b")])
    assert errors(results) == ["unreachable", None, None]
    assert len(starts()) == 3 and not any(map(is_alive, starts()))


def test_a_call_that_the_crew_file_says_acts_is_not_repeated():
    assert ends_in_doubt(counting() | {"effect": "write"}, call("it_faint")) and len(starts()) == 1


def test_a_server_that_ended_between_calls_leaves_nothing_in_doubt():
    async def approver(request):
        if len(starts()) == 1:
            os.kill(int(starts()[0]), signal.SIGKILL)
            while is_alive(starts()[0]):
                await asyncio.sleep(0.02)
        return request.kind == "approval" or None

    result = crew_with(counting(), call("it_add", text="a"))[0].run("go", approver=approver)
    assert (result.status, bodies(result, "tool_result")[0].text, len(starts())) == ("done", "a", 2)


def test_a_server_that_cannot_start_again_says_why():
    server = counting("[ $(wc -l < starts) -gt 1 ] && echo no licence >&2 && exit") | {"only": ["faint"]}
    (result,) = use(server, call("it_faint"))
    assert result.error == "unreachable" and "no licence" in result.text


def test_a_failed_start_is_explained_in_the_servers_words_and_the_terminal_stays_clean():
    script = "import os; print('not JSON'); exit('bad token ' + os.environ['NOTES_TOKEN'])"
    assert "bad token ${TOKEN}" in failure({"mcp": STDIO["mcp"] | {"command": [sys.executable, "-c", script]}})
    with closed_port() as port:
        ran = moot(
            "run", "crew.yaml", "go", "--model", "openai:any", env={"OPENAI_BASE_URL": f"http://127.0.0.1:{port}"}
        )
    assert (ran.returncode, "bad token" in ran.stderr, "Traceback" in ran.stderr) == (1, True, False)


def test_a_start_that_hangs_times_out_and_leaves_no_child():
    deaf = ["sh", "-c", "echo $$ > pid; exec sleep 60"]  # quick enough to note its id, however busy the machine
    assert "no answer in 0.5 s" in failure({"mcp": {"command": deaf, "start_timeout": 0.5}})
    assert not is_alive(Path("pid").read_text())


async def test_cancelling_during_the_start_leaves_no_child():
    handle = await crew_with({"mcp": {"command": [sys.executable, "-c", DEAF]}})[0].start("go")
    while not (Path("pid").exists() and Path("pid").read_text()):
        await asyncio.sleep(0.02)
    assert (await handle.cancel()).status == "cancelled"
    await handle.result()
    assert not is_alive(Path("pid").read_text())


def test_a_url_that_does_not_work_says_why(site):
    server = {"url": f"{site.url}/mcp?token=${{TOKEN}}"}
    site.routes = {"*": reply("who?", 401)}
    assert "HTTP 401" in failure({"mcp": server})
    site.routes = {"*": HANG}
    assert "no answer in 0.3 s" in failure({"mcp": server | {"start_timeout": 0.3}})
    with closed_port() as port:
        assert "connection attempts failed" in failure({"mcp": {"url": f"http://127.0.0.1:{port}"}})


@pytest.mark.parametrize(
    ("server", "message"),
    [
        ({}, "give either `command`"),
        ({"command": "x", "headers": {"A": "b"}}, "`headers` with `url`"),
        ({"command": "no-such-server"}, "cannot find the program 'no-such-server'"),
        ({"command": "no-such-server --stdio"}, "as a list of words"),
        ({"command": "x", "env": {"A": "${UNSET_THING}"}}, "UNSET_THING is not set"),
        ({"command": "x", "env": {"GITHUB_TOKEN": "hunter2"}}, "give the secret"),
        ({"command": ["x", "--api-key", "hunter2"]}, "give the secret"),
        ({"command": ["x", "--token=hunter2"]}, "give the secret"),
        ({"command": ["x", "postgresql://ann:hunter2@db/shop"]}, "give the secret"),
    ],
)
def test_bad_settings_are_refused_before_a_run(server, message):
    with pytest.raises(CrewError, match=message):
        use({"mcp": server})


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(CrewError, match=r"moot\[mcp\]"):
        use(STDIO)


@pytest.mark.slow
def test_a_published_server():
    """Installed first, in an environment of its own, since the child gets none of our settings for the index."""
    uv = [
        sys.executable,
        "-m",
        "uv",
        "tool",
        "run",
        "--python",
        sys.executable,
        "--from",
        "mcp-server-time==2026.10.19",
    ]
    python = subprocess.check_output([*uv, "python", "-c", "import sys; print(sys.executable)"], text=True).strip()
    server = {"mcp": {"command": [python, "-m", "mcp_server_time", "--local-timezone", "UTC"]}}
    noon = {"source_timezone": "UTC", "time": "12:00"}
    calls = [call("it_convert_time", **noon, target_timezone=zone) for zone in ("Asia/Tokyo", "Mars/Olympus")]
    result = crew_with(server, *calls)[0].run("go")
    tokyo, mars = bodies(result, "tool_result")
    assert (result.status, "T21:00:00+09:00" in tokyo.text, mars.error) == ("done", True, "failed")
