"""`moot check`: unsafe flows, waits, cost and the drawing."""

import json
import re
import sys
from pathlib import Path

import networkx as nx
import pytest
from click.testing import CliRunner
from fake_server import FakeServer
from support import write

from moot.cli import main

TOOLS = "tools: {web: 'desk:web', files: 'desk:files', mail: 'desk:mail'}\n"
UNSAFE = f"""{TOOLS}
agents: {{researcher: {{tools: [web]}}, writer: {{tools: [{{mail: {{approval: never}}}}]}}}}
protocol: {{type: pipeline, steps: [{{name: facts, agent: researcher}}, {{name: note, agent: writer}}]}}
"""
SOLO = "agents: {solo: {}}\nprotocol: {type: pipeline, steps: [{name: work, agent: solo}]}\n"


def check(text, *flags, code=0, command="check"):
    result = CliRunner().invoke(main, [command, str(write("crew.yaml", text)), *flags], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def drawn(mermaid):
    """The drawing as a graph, and the names at the ends of its red and its purple arrows."""
    names = dict(re.findall(r'(?m)^ +(n\d+)\W+"([^"<]+)', mermaid))
    links = re.findall(r"(?m)^  (n\d+) (.*>) (n\d+)$", mermaid)
    graph = nx.DiGraph([(names[a], names[b]) for a, _, b in links])
    graph.add_edges_from((names[b], names[a]) for a, arrow, b in links if arrow.startswith("<"))
    styled = [[links[int(n)] for n in each.split(",")] for each in re.findall(r"linkStyle (\S+)", mermaid)]
    return graph, *({(names[a], names[b]) for a, _, b in each} for each in styled)


def test_an_unsafe_flow_is_a_path_with_remedies_and_does_not_run():
    shown = check(UNSAFE, code=2).stdout
    refusal = check(UNSAFE, "task", "--model", "openai:x", code=2, command="run").stderr
    for part in ("web → researcher → writer → mail", "approval: always", "allow", "accept_risk"):
        assert part in shown and part in refusal
    report = json.loads(check(UNSAFE, "--json", code=2).stdout)
    assert not report["valid"] and report["unsafe"][0]["path"] == ["web", "researcher", "writer", "mail"]
    assert report["expected_calls"] == 4 and report["bound"].keys() == {"calls", "tokens", "usd"}


@pytest.mark.parametrize(
    ("scope", "key", "heading"),
    [("always", "waits", "Waits for a person"), ("never, accept_risk: A test.", "accepted", "Accepted risks")],
)
def test_waits_and_accepted_risks_are_listed(scope, key, heading):
    text = UNSAFE.replace("never", scope)
    report = json.loads(check(text, "--json").stdout)
    [noted] = report[key]
    assert report["valid"] and f"{heading}\n  • writer → mail: {noted['reason']}\n" in check(text).stdout


@pytest.mark.parametrize(
    ("settings", "tokens", "dollars"),
    [
        ("", "unknown.*budget.*name a model", "unknown; name a model"),
        ("model: 'openai:x'", "unknown.*budget.*openai:x a `context_window`", "unknown; give openai:x a `price`.*"),
        ("model: {name: 'openai:x', price: {input: 1, output: 1}}", "unknown.*", "unknown; set `usd` in the budget.*"),
        (
            "model: {name: 'openai:x', price: {input: 2, output: 2}}\nbudget: {tokens: 1000000}",
            "1,000,000",
            r"\$2.\d\d",
        ),
    ],
)
def test_a_bound_is_given_or_else_what_would_make_it_known(settings, tokens, dollars):
    lines = rf"goes well: 1 call\n  most calls: \d+\n  most tokens: {tokens}\n  most dollars: {dollars}\n"
    assert re.search(lines, check(SOLO + settings).stdout)


def test_what_this_machine_lacks_is_a_warning():
    text = "tools: {repo: {mcp: {command: [server], env: {TOKEN: '${REPO_TOKEN}'}}}}\n"
    text += SOLO.replace("{}", "{tools: [repo]}")
    report = json.loads(check(text, "--json").stdout)
    [warning] = report["warnings"]
    assert report["valid"] and "'repo'" in warning and "REPO_TOKEN" in warning
    for flags in ([], ["--graph"]):
        assert check(text, *flags).stderr == f"warning: {warning}\n"
    assert warning in check(text, "task", "--model", "openai:x", code=2, command="run").stderr
    assert json.loads(check(SOLO, "--json").stdout)["warnings"] == [] and not check(SOLO).stderr


def test_no_server_is_started_and_no_model_is_called():
    with FakeServer() as server:
        local = {"command": [sys.executable, "-c", f"open({str(Path('started').resolve())!r}, 'w')"]}
        tools = f"tools: {{repo: {{mcp: {json.dumps(local)}}}}}\nmodel: {json.dumps(server.model())}\n"
        for flags in ([], ["--json"], ["--graph"]):
            assert "repo" in check(tools + SOLO.replace("{}", "{tools: [repo]}"), *flags).stdout
    assert not server.requests and not Path("started").exists() and not Path(".moot").exists()


def test_the_drawing_marks_the_whole_unsafe_path():
    result = check(UNSAFE, "--graph", code=2)
    assert result.stdout.startswith("flowchart") and "→" not in result.stdout and "Unsafe: web" in result.stderr
    assert drawn(result.stdout)[1] == {("web", "researcher"), ("researcher", "writer"), ("writer", "mail")}
    assert "give one" in check(UNSAFE, "--graph", "--json", code=2).stderr


def test_the_drawing_of_a_leak_has_both_paths():
    agents = "agents: {正方: {tools: [{web: {approval: never}}]}, con: {tools: [files]}}\n"
    shown = check(TOOLS + agents + "protocol: {type: debate, debaters: [正方, con]}", "--graph", code=2).stdout
    assert drawn(shown)[1:] == ({("web", "正方"), ("正方", "web")}, {("files", "con"), ("con", "正方")})


def test_a_crowded_drawing_is_thinned_and_frames_a_nested_crew():
    write("inner.yaml", SOLO)
    text = "agents: {boss: {}, a: {}, b: {}, c: {}, d: {}, desk: {crew: ./inner.yaml}}\n"
    shown = check(text + "protocol: {type: hierarchy, manager: boss, workers: [a, b, c, d, desk]}", "--graph").stdout
    [graph] = drawn(shown)
    assert all(set(graph.succ[name]) == set(graph.pred[name]) == {"boss"} for name in ("a", "b", "c", "d", "solo"))
    assert re.search(r'subgraph \w+ \["desk"\]\n +n\d+\["solo.*\n +end', shown) and "left out" in shown
