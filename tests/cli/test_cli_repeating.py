"""Replaying, forking, exporting and summing up runs from the command line."""

import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner
from fake_server import Call, FakeServer, Status
from hypothesis import example, given, settings
from hypothesis import strategies as st
from lxml import html
from markdown_it import MarkdownIt
from support import solo, write

from moot.cli import main
from moot.runtime.crew import start_run
from moot.runtime.runtime import default_runtime
from moot.runtime.start import RunSource
from moot.testing import ScriptedModel, call

CREW = """
    name: desk
    model: {name: "openai:first", price: {input: 1000, output: 1000}, retries: 0}
    agents: {writer: {instructions: Be plain.}, clerk: {tools: ["./tools.py:mail"]}}
    protocol: {type: pipeline, steps: [{name: draft, agent: writer}, {name: send, agent: clerk}]}
"""
TOOLS = """
    from moot import tool

    @tool(effect="act")
    def mail(to: str):
        with open("sent", "a") as file:
            file.write("x")
"""
MAIL = Call("mail", {"to": "ann"})
MARKUP = (
    '</div></title></style><script>alert(1)</script><img src=x onerror="alert(1)"> &lt;\n```\n# Title\n````\n'
    "![a](http://example.test/a.png) [b](javascript:alert(1)) ` `` <http://example.test> \x1b[2J\u202e"
)


@pytest.fixture(autouse=True)
def server(monkeypatch):
    write("crew.yaml", CREW)
    write("tools.py", TOOLS)
    with FakeServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        yield server


def moot(line, *more, code=0, stdin=None):
    result = CliRunner().invoke(main, [*shlex.split(line), *more], input=stdin, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def data(line, code=0):
    return json.loads(moot(line, "--json", code=code).stdout)


def mails_sent():
    return len(Path("sent").read_text())


@pytest.fixture
def mailed(server):
    server.script = ["DRAFT", MAIL, "SENT"]
    moot("run crew.yaml task --run-id first", code=4)
    moot("approve first")


def test_replay_prints_the_answer_and_calls_nothing(server, mailed):
    result = moot("replay fir")
    assert result.stdout == "SENT\n" and "the replay matches its journal" in result.stderr
    assert data("replay first --crew crew.yaml")["usage"]["calls"] == 0
    assert (len(server.requests), mails_sent(), len(data("runs")["runs"])) == (3, 1, 1)


def test_replay_says_where_another_crew_diverges(mailed):
    write("crew.yaml", CREW.replace("Be plain.", "Be florid."))
    result = moot("replay first --crew crew.yaml", code=2)
    assert not result.stdout and "at 'draft#1' the prompt was \"Be plain." in result.stderr
    assert 'is now "Be florid.' in result.stderr and moot("replay first").stdout == "SENT\n"


def test_replay_exits_as_the_run_did():
    moot("run crew.yaml task --run-id r --budget calls=1", code=3)
    assert "budget of 1 call" in moot("replay r", code=3).stderr
    assert "there is no run 'other'" in moot("replay other", code=2).stderr


def test_fork_with_another_model_waits_for_a_new_approval(server, mailed):
    before = moot("show first --json").stdout
    server.script += [MAIL, "AGAIN"]
    waiting = moot("fork first --at send --model openai:second --run-id second", code=4)
    assert "a fork of run first" in waiting.stderr and "moot approve second" in waiting.stderr
    assert mails_sent() == 1
    result = data("approve second")
    assert (result["output"], result["usage"]["calls"], mails_sent()) == ("AGAIN", 2, 2)
    assert [request.body["model"] for request in server.requests] == ["first"] * 3 + ["second"] * 2
    assert moot("show first --json").stdout == before and moot("replay second").stdout == "AGAIN\n"


def test_fork_takes_the_number_that_show_gives_and_an_edit_from_stdin(server, mailed):
    number = moot("show first").stdout.partition("writer (draft) · message ")[2].split()[0]
    server.script += ["FINE"]
    assert moot(f"fork first --at {number} --edit - --run-id second", stdin="EDITED").stdout == "FINE\n"
    assert "EDITED" in server.requests[-1].text and "DRAFT" not in server.requests[-1].text
    assert f"forked here from run first, with message {number} edited" in moot("show second").stdout


def test_fork_has_a_budget_of_its_own_and_names_a_bad_flag(mailed):
    assert data("fork first --at task --budget calls=1", code=3)["missing"] == ["send"]
    for flags, complaint in {"": "--at", "--at drat": "'draft'", "--at draft --edit ''": "empty"}.items():
        assert complaint in moot(f"fork first {flags}", code=2).stderr


@pytest.mark.parametrize("format", ["md", "html"])
def test_an_export_holds_the_whole_story(mailed, format):
    brief, full = (moot(f"show first --format {format} {flag}").stdout for flag in ("", "--calls"))
    for part in ("first", "desk", "done", "3 calls", "DRAFT", "clerk → mail", "ann", "user approved", "SENT"):
        assert part in brief
    assert "Be plain." in full and "Be plain." not in brief


def test_jsonl_is_every_message(mailed):
    lines = moot("show first --format jsonl").stdout
    assert lines == moot("show first --json").stdout and json.loads(lines.splitlines()[-1])["body"]["output"] == "SENT"
    assert "keep one" in moot("show first --format md --json", code=2).stderr


@settings(max_examples=12)
@given(st.text("<>&\"'`~#![]()*_\\\n\r \x00\x85\u2028a", min_size=1, max_size=30).map("x{}x".format))
@example(MARKUP)
def test_text_from_outside_is_never_markup(text):
    def look(**arguments):
        return text

    def elements(words):
        model = ScriptedModel([call(words), call("look", arguments={words: words}), words])
        run = solo(model, tools=[look]).run(words).run
        page, notes = (moot(f"show {run} --calls --format {format}").stdout for format in ("html", "md"))
        assert not set(page + notes) & set("\x00\x1b\r\x85\u2028\u202e")
        trees = html.fromstring(page), html.fromstring(MarkdownIt("commonmark").enable("table").render(notes))
        return [{(each.tag, *sorted(each.attrib)) for each in tree.iter()} for tree in trees], trees

    found, trees = elements(text)
    assert found == elements("plain")[0]
    assert not trees[0].xpath("//script | //link | //*[@src] | //*[@href]")
    assert text != MARKUP or all(MARKUP.partition("\n")[0] in tree.text_content() for tree in trees)


def test_stats_sum_up_each_crew_and_leave_out_forks(server, mailed):
    server.script += ["draft", MAIL, "not sent", Status(400, "no"), "draft", MAIL, "draft", MAIL, "sent", "forked"]
    moot("run crew.yaml task --run-id denied", code=4)
    moot("deny denied")
    moot("run crew.yaml task --run-id failed", code=1)
    moot("run crew.yaml task --run-id waiting --scope ann", code=4)
    moot("run crew.yaml task --run-id approved", code=4)
    moot("approve approved")
    spent = sum(run["usage"]["usd"] for run in data("runs")["runs"] if run["status"] != "waiting")
    moot("fork first --at send")
    moot("run vote task --model openai:unpriced")
    desk, vote = data("runs --stats")["crews"]
    assert spent > 0 and desk == {
        "crew": "desk",
        "runs": 5,
        "ended": 4,
        "done": 3,
        "success_rate": 0.75,
        "usd_per_done": pytest.approx(spent / 3),
        "turns": 2,
        "approvals": 4,
        "approval_rate": pytest.approx(2 / 3),
        "denial_rate": pytest.approx(1 / 3),
    }
    assert (vote["success_rate"], vote["usd_per_done"], vote["approval_rate"]) == (1, None, None)
    _, first, second = map(str.split, moot("runs --stats").stdout.splitlines())
    assert first == ["desk", "5", "75%", f"${spent / 3:.4f}", "2.0", "4", "67%", "33%"] and "unknown" in second
    assert moot("runs --stats --scope ann").stdout.splitlines()[1].split() == [
        "desk",
        "1",
        "-",
        "-",
        "-",
        "1",
        "-",
        "-",
    ]


def test_stats_cover_every_run_unless_limited():
    assert "No runs" in moot("runs --stats").stderr and data("runs --stats") == {"crews": []}
    crew = solo(ScriptedModel(lambda _: "words"))
    for _ in range(51):
        crew.run("task")
    assert [data(f"runs --stats {flag}")["crews"][0]["runs"] for flag in ("", "--limit 7")] == [51, 7]


def test_an_evals_runs_are_listed_only_under_its_id():
    async def case():
        await (await start_run(crew, "a case", RunSource(eval="e1"), {"run_id": "case"})).result(wait=True)

    crew = solo(ScriptedModel(["one", "two"]))
    crew.run("task", run_id="own")
    default_runtime().resources.wait(case())
    assert [[run["run"] for run in data(f"runs {flag}")["runs"]] for flag in ("", "--eval e1")] == [["own"], ["case"]]
    assert data("runs --eval e1 --stats")["crews"][0]["runs"] == 1 and "No such runs" in moot("runs --eval e2").stderr
