"""Their agents in our crews, and our crews in theirs."""

import asyncio
import json
from pathlib import Path

import crewai
import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import TextMentionTermination
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient
from crewai.tools import tool as their_tool
from fake_server import Call, Fault, Status
from projects import crewai_project
from support import bodies, load, moot, run_example, solo

from moot import Crew, CrewError, Runtime
from moot.interop import autogen_agent, crewai_tool
from moot.testing import ScriptedModel, call

EXAMPLE = Path(__file__).parents[3] / "examples/three_frameworks/crew.yaml"


def crewai_agent(**settings):
    llm = crewai.LLM(model="gpt-4o", max_retries=0)
    return crewai.Agent(role="Scout", goal="Find out", backstory="You are the scout.", llm=llm, **settings)


def crewai_crew():
    first = crewai_agent()
    second = crewai.Agent(role="Writer", goal="Write", backstory="You are the writer.", llm=first.llm)
    tasks = [crewai.Task(description="Work for {reader}.", expected_output="Notes", agent=a) for a in (first, second)]
    tasks[1].description += " Be brief."
    return crewai.Crew(agents=[first, second], tasks=tasks)


def assistant(name="critic"):
    client = OpenAIChatCompletionClient(model="gpt-4o", max_retries=0)
    return AssistantAgent(name, client, system_message=f"You are the {name}.")


def autogen_team():
    return RoundRobinGroupChat([assistant("one"), assistant("two")], max_turns=2)


def seated(member, output=None, **settings):
    agents = {"guest": {"use": member, "inputs": {"reader": "sailors"}, **settings}}
    return Crew(
        agents=agents, protocol={"type": "pipeline", "steps": [{"name": "w", "agent": "guest", "output": output}]}
    )


each_kind = pytest.mark.parametrize(
    ("make", "calls"), [(crewai_agent, 1), (crewai_crew, 2), (assistant, 1), (autogen_team, 2)]
)


@each_kind
async def test_a_member_takes_its_turns_in_a_clean_context_and_its_usage_counts(server, make, calls):
    server.script = lambda request: "High tide is at noon."
    crew = seated(make())
    results = await asyncio.gather(*(crew.arun(f"Question {n}?") for n in range(3)))
    for result in results:
        assert (result.status, result.output) == ("done", "High tide is at noon.")
        assert result.usage.model_dump() == {
            "calls": calls,
            "input_tokens": 20 * calls,
            "output_tokens": 5 * calls,
            "usd": None,
        }
        assert result.messages[-1].labels == ("untrusted",)
    assert [sum(f"Question {n}?" in each.text for n in range(3)) for each in server.requests] == [1] * 3 * calls


@each_kind
async def test_a_journalled_turn_is_not_taken_again(server, make, calls):
    steps = [{"name": "one", "agent": "guest"}, {"name": "two", "agent": "guest"}]
    agents = {"guest": {"use": make(), "inputs": {"reader": "sailors"}}}
    crew = Crew(agents=agents, protocol={"type": "pipeline", "steps": steps})
    stopped = await crew.arun("Tides?", budget={"calls": calls})
    assert (stopped.status, len(server.requests)) == ("stopped", calls)
    done = await crew.attach(stopped.run).resume(budget={"calls": 10})
    assert (done.status, done.usage.calls, len(server.requests)) == ("done", 2 * calls, 2 * calls)
    assert (await crew.attach(done.run).replay()).output == done.output
    assert len(server.requests) == 2 * calls


@pytest.mark.parametrize("make", [crewai_agent, assistant])
def test_a_typed_reply_is_asked_for_and_repaired(server, make):
    server.script = ["Noon, I think.", '{"hour": 12}']
    assert seated(make(), {"hour": "int"}).run("When?").output == {"hour": 12}
    assert "not valid" in server.requests[1].text


@each_kind
async def test_its_failure_fails_the_run_which_can_be_resumed(server, make, calls):
    server.script = lambda request: Status(400, "no such model")
    crew = seated(make())
    failed = await crew.arun("Tides?")
    assert failed.status == "failed" and "no such model" in failed.reason
    server.script = []
    assert (await crew.attach(failed.run).resume()).status == "done"


@pytest.mark.parametrize("make", [assistant, autogen_team])
async def test_a_cancelled_autogen_member_can_take_another_turn(server, make):
    server.script, crew = [Fault.STALL], seated(make())
    handle = await crew.start("Tides?")
    while not server.requests:
        await asyncio.sleep(0.01)
    assert (await handle.cancel()).status == "cancelled"
    assert (await crew.arun("Tides?")).status == "done"


def test_a_teams_stop_word_is_not_its_answer(server):
    server.script = ["The poem.", "TERMINATE"]
    group = RoundRobinGroupChat(
        [assistant("a"), assistant("b")], termination_condition=TextMentionTermination("TERMINATE")
    )
    assert seated(group).run("Write.").output == "The poem."
    assert "stop word in the task" in seated(group).run("Write, then say TERMINATE.").reason


def test_a_placeholder_with_no_value_is_named(server):
    agent = crewai.Agent(role="{topic} scout", goal="Find", backstory="None.")
    assert "{topic} has no value; give it under this member's `inputs`" in seated(agent).run("Go.").reason


def test_a_crewbase_class_takes_a_seat_from_a_crew_file(server):
    crewai_project()
    crew = load("""
        inputs: {subject: str}
        agents: {desk: {use: ./desk/src/desk/crew.py:Desk, inputs: {topic: "{subject}"}}}
        protocol: {type: chat, members: [desk], stop_after: desk}
    """)
    result = crew.run("Keep it short.", inputs={"subject": "tides"})
    assert (result.status, result.usage.calls) == ("done", 5)
    assert all("job on tides" in each.text and "Keep it short." in each.text for each in server.requests)


def test_an_object_stands_directly_in_agents_and_a_stranger_is_refused(server):
    assert Crew(agents={"a": assistant()}, protocol={"type": "vote", "voters": ["a"]}).agents["a"].use
    with pytest.raises(CrewError, match="has no `tools`"):
        seated(assistant(), tools=["calculator"])
    assert "not int" in seated(lambda: 7).run("Tides?").reason


def test_the_three_framework_debate(server):
    def reply(request):
        if "You say how well" in request.text:
            return "Evidence from CrewAI."
        return "Doubts from AutoGen." if "You find what is unproven" in request.text else None

    server.script = reply
    checked = moot("check", EXAMPLE)
    assert checked.returncode == 0 and not server.requests
    assert checked.stdout.count("its tools and its spending are outside Moot's guarantees") == 2

    done = moot("run", EXAMPLE, "Ferries should be electric", "--json")
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert (result["status"], result["warnings"]) == ("done", [])
    assert result["usage"]["calls"] == len(server.requests) >= 6
    judged = [request.text for request in server.requests if request.schema]
    assert judged and all("Evidence from CrewAI." in text and "Doubts from AutoGen." in text for text in judged)


def test_check_gives_no_bound_on_what_it_cannot_see(server):
    report = seated(assistant, budget={"tokens": 900}).check()
    assert (report.bound.tokens, [each.agent for each in report.outside]) == (None, ["guest"])


def test_a_crew_is_a_crewai_tool(server):
    server.script = [Call("crew", {"task": "When is high tide?"}), "They say noon."]
    with ScriptedModel(["At noon."]) as model, Runtime() as runtime:
        agent = crewai_agent(tools=[crewai_tool(solo(model), runtime=runtime, run_id="asked")])
        assert agent.kickoff("Find out.").raw == "They say noon."
        result = asyncio.run(solo(model).attach("asked", runtime=runtime).result())
    assert "At noon." in server.requests[1].text
    assert (bodies(result, "task")[0].text, result.messages[0].labels) == ("When is high tide?", ("untrusted",))


async def test_a_crew_is_an_autogen_agent(server):
    server.script = ["Doubtful."]
    with ScriptedModel(["At noon.", "Still noon."]) as model:
        group = RoundRobinGroupChat([autogen_agent(solo(model), "desk"), assistant()], max_turns=3)
        messages = (await group.run(task="When is high tide?")).messages
    assert [(each.source, each.content) for each in messages[1:]] == [
        ("desk", "At noon."),
        ("critic", "Doubtful."),
        ("desk", "Still noon."),
    ]
    assert "desk: At noon.\n\ncritic: Doubtful." in model.requests[1].text
    assert messages[1].models_usage.completion_tokens == 2


def test_the_manuals_example(server, capsys):
    run_example("other-frameworks.md")
    assert '"winner"' in capsys.readouterr().out


class Tides(crewai.tools.BaseTool):
    name: str = "Tide table"
    description: str = "Gives the high tide."

    def _run(self, port: str) -> str:
        return f"Noon in {port}."


@their_tool("Tide table")
def tides(port: str) -> str:
    """Gives the high tide."""
    return f"Noon in {port}."


@pytest.mark.parametrize("theirs", [Tides, Tides(), tides])
def test_a_crewai_tool_is_one_of_ours(theirs):
    result = solo(ScriptedModel([call("Tide_table", port="Hull"), "Noon."]), tools=[theirs]).run("When?")
    assert [each.text for each in bodies(result, "tool_result")] == ["Noon in Hull."]
