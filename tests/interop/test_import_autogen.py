from pathlib import Path

import pytest
from projects import assistant, client, either, ending, imported, part, run_import, saved, team
from support import bodies, obliging, write

from moot import Crew
from moot.testing import ScriptedModel, call

KEY = "sk-proj-" + "a1B2c3D4e5F6g7H8" * 2
ADD = part(
    "autogen_core.tools.FunctionTool",
    source_code="def add(a: int, b: int) -> int:\n"
    "    api_key = 'hunter22', 'http://h/?appid=hunter22hunter22hunter22'\n    return floor(a + b)\n",
    name="add",
    description="Adds.\nopen('ran', 'w')",
    global_imports=["os", {"module": "math", "imports": ["floor", {"name": "pi", "alias": "p"}]}],
)
BENCH = part("autogen_core.tools.StaticWorkbench", tools=[ADD])


def alone(**config):
    return saved(team(participants=[assistant("solo", **config)], max_turns=1))


def written():
    return "".join(file.read_text() for file in Path().rglob("*") if file.suffix in (".py", ".yaml"))


def test_a_round_robin_team():
    until = either(ending("TextMention", text="TERMINATE"), ending("MaxMessage", max_messages=6))
    people = [assistant("writer", system_message="Use {name}."), part("x.UserProxyAgent", name="me", description="Me")]
    crew, notes = imported(saved(team(participants=people, until=until)))
    assert not notes and crew == {
        "name": "team",
        "model": "openai:gpt-4o",
        "agents": {
            "writer": {"description": "Does the writer work.", "instructions": "Use {{name}}."},
            "me": {"description": "Me", "human": True},
        },
        "protocol": {
            "type": "chat",
            "members": ["writer", "me"],
            "next": "round_robin",
            "stop_words": ["TERMINATE"],
            "max_turns": 5,
        },
    }


def test_a_selector_a_swarm_and_an_inner_team_run():
    swarm = team("Swarm", [assistant("a", handoffs=[{"target": "b", "description": "For sums."}]), assistant("b")])
    outer = team("SelectorGroupChat", [swarm, assistant("selector")], max_turns=2)
    crew, _ = imported(saved(outer))
    inner = crew["agents"]["Swarm"]["crew"]
    assert (crew["protocol"]["next"], inner["protocol"]["handoffs"]) == ("selector_2", {"a": ["b", "a"], "b": []})
    assert "Hand off to b: For sums." in inner["agents"]["a"]["instructions"]
    assert Crew.load("crew.yaml", model=ScriptedModel(obliging)).run("Go.").output == "words of selector"


def test_limits_become_a_budget_and_other_endings_are_named():
    both = part("autogen_agentchat.base.AndTerminationCondition", conditions=[ending("TextMention", text="X")])
    limits = ending("TokenUsage", max_total_token=900), ending("Timeout", timeout_seconds=30)
    crew, notes = imported(saved(team(until=either(*limits, both, ending("External")))))
    assert crew["budget"] == {"tokens": 900, "seconds": 30} and "stop_words" not in crew["protocol"]
    assert all(words in notes for words in ("AndTerminationCondition", "ExternalTermination", "no limit"))


@pytest.mark.parametrize("shape", [{"tools": [ADD]}, {"workbench": [BENCH]}, {"workbench": BENCH}])
def test_embedded_source_is_written_out_and_stays_off_until_it_is_enabled(shape):
    crew, notes = imported(alone(**shape))
    assert "tools" not in crew["agents"]["solo"] and "add ./crew_tools/add.py:add to its `tools`" in notes
    assert "hunter22" not in written()
    file = Path("crew.yaml")
    file.write_text(file.read_text().replace("  solo:\n", "  solo:\n    tools: [./crew_tools/add.py:add]\n"))
    result = Crew.load(file, model=ScriptedModel([call("add", a=1, b=2), "3"])).run("Add.").raise_for_status()
    assert bodies(result, "tool_result")[0].text == "3" and not Path("ran").exists()


def test_mcp_workbenches_keep_no_secret():
    def bench(**server):
        return part("autogen_ext.tools.mcp.McpWorkbench", server_params=server)

    arguments = ["serve", "--api-key", "hunter22", "--token=hunter22", "postgres://ann:hunter22@db/x"]
    benches = [
        bench(type="StdioServerParams", command="uvx", args=arguments, env={"ODD_NAME": "hunter22"}),
        bench(type="StreamableHttpServerParams", url="https://h/mcp?key=hunter22", headers={"X-Odd": "hunter22"}),
        bench(type="SseServerParams", url="https://h/sse"),
    ]
    crew, notes = imported(alone(workbench=benches))
    command = ["uvx", "serve", "--api-key", "${API_KEY}", "--token=${TOKEN}", "postgres://ann:${URL_PASSWORD}@db/x"]
    assert crew["tools"] == {
        "server": {"mcp": {"command": command, "env": {"ODD_NAME": "${ODD_NAME}"}}},
        "server_2": {"mcp": {"url": "https://h/mcp?key=${KEY}", "headers": {"X-Odd": "${X_ODD}"}}},
        "server_3": {"mcp": {"url": "https://h/sse"}},
    }
    assert "calls the MCP server `server_3`" in notes and "hunter22" not in notes + written()


@pytest.mark.parametrize(
    ("given", "model", "noted"),
    [
        (client(api_key="**********"), "openai:gpt-4o", False),
        (client(api_key=""), "openai:gpt-4o", False),
        (client(api_key=KEY), "openai:gpt-4o", True),
        (client(top_p=0.5), {"name": "openai:gpt-4o", "top_p": 0.5}, False),
        (client(seed=7), "openai:gpt-4o", True),
        (client(model="gemini-2.0-flash"), "gemini:gemini-2.0-flash", False),
        (part("x.AnthropicChatCompletionClient", model="claude-x"), "anthropic:claude-x", False),
        (
            part("x.AzureOpenAIChatCompletionClient", model="m", azure_deployment="d", azure_endpoint="https://h"),
            {"name": "azure:d", "base_url": "https://h", "api_key_env": "AZURE_OPENAI_API_KEY"},
            False,
        ),
        (part("x.ReplayChatCompletionClient"), None, True),
    ],
)
def test_model_clients(given, model, noted):
    crew, notes = imported(alone(model_client=given))
    assert (crew.get("model"), bool(notes)) == (model, noted) and KEY not in written() + notes


def test_a_team_is_picked_from_a_gallery():
    teams = [team() | {"label": "First team"}, team("Swarm") | {"label": "Second"}]
    saved({"id": "g", "components": {"agents": [assistant("x")], "teams": teams}}, "studio/gallery.json")
    write("studio/package.json", "{")
    done = run_import("studio")
    assert done.exit_code == 2 and "--pick 'First team'\n  --pick Second" in done.stderr
    assert imported("studio", "--pick", "Second")[0]["protocol"]["next"] == "handoff"


def test_json_as_people_save_it():
    file = saved(team())
    clean, text = imported(file)[0], file.read_text()
    file.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert imported(file)[0] == clean
    file.write_bytes(text.encode("utf-16"))
    assert "save the file as UTF-8" in run_import(file).stderr


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (team("MagenticOneGroupChat"), "MagenticOneGroupChat cannot be imported"),
        (assistant("x"), "Looked for"),
        (team(participants=["x"]), "lacks its `provider`"),
        (team(max_turns="3"), "a whole number as the `max_turns`"),
        (part("x.Swarm", "team"), "no `participants`"),
    ],
)
def test_bad_input(data, complaint):
    done = run_import(saved(data))
    assert done.exit_code == 2 and complaint in done.stderr and not Path("crew.yaml").exists()
