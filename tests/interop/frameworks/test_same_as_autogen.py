"""Real AutoGen runs a team and Moot runs its import, against one recording server."""

import re

import pytest
from autogen_agentchat.base import Team
from fake_server import Call
from projects import assistant, either, ending, imported, saved, team

from moot import Crew

STOP, LIMIT = ending("TextMention", text="TERMINATE"), ending("MaxMessage", max_messages=8)
SWARM = [
    assistant(name, handoffs=[{"target": target} for target in targets.split()])
    for name, targets in {"planner": "writer critic", "writer": "planner user", "critic": "writer"}.items()
]
# A team, what is said at each turn (">name" hands off), the selector's choices, and who must have spoken.
CASES = {
    "a stop word": (team(until=either(STOP, LIMIT)), "a b c d TERMINATE", "", "planner writer critic planner writer"),
    "a limit on messages": (team(until=ending("MaxMessage", max_messages=5)), "", "", "planner writer critic planner"),
    "a limit on turns": (team(until=STOP, max_turns=2), "", "", "planner writer"),
    "a source": (team(until=ending("SourceMatch", sources=["critic"])), "", "", "planner writer critic"),
    "a selector": (
        team("SelectorGroupChat", until=either(STOP, LIMIT)),
        "a b c TERMINATE",
        "critic planner critic writer",
        "critic planner critic writer",
    ),
    "a selector that may repeat": (
        team("SelectorGroupChat", until=ending("MaxMessage", max_messages=4), allow_repeated_speaker=True),
        "",
        "writer writer critic",
        "writer writer critic",
    ),
    "a selector with one choice left": (
        team("SelectorGroupChat", [assistant("planner"), assistant("writer")], max_turns=3),
        "",
        "writer",
        "writer planner writer",
    ),
    "a swarm": (
        team("Swarm", SWARM, either(STOP, LIMIT)),
        ">critic thinking >writer >planner TERMINATE",
        "",
        "planner critic critic writer planner",
    ),
    "a swarm that hands back to its user": (
        team("Swarm", SWARM, either(ending("Handoff", target="user"), STOP)),
        "thinking >writer >user",
        "",
        "planner planner writer",
    ),
}


def play(server, lines, choices):
    """Scripts the server, which answers each framework in the form that it asks for. Returns who speaks."""
    lines, choices, speakers = lines.split(), choices.split(), []

    def reply(request):
        fields = request.schema["properties"] if request.schema else {}
        if "Choose from" in request.text:
            return {"next": choices.pop(0)} if fields else choices.pop(0)
        speakers.append(speaker := re.search(r"You are the (\w+)\.", request.text)[1])
        line = lines.pop(0) if lines else "More."
        target = line[1:] if line.startswith(">") else speaker
        if not fields:
            return Call(f"transfer_to_{target}") if line.startswith(">") else line
        said = {"message": line, "next": speaker if target == "user" else target, "done": target == "user"}
        return {field: said[field] for field in fields}

    server.script = reply
    return speakers


@pytest.mark.parametrize("case", CASES)
async def test_the_same_members_speak_in_the_same_order_until_the_same_end(server, case):
    data, lines, choices, expected = CASES[case]
    theirs = play(server, lines, choices)
    await Team.load_component(data).run(task="Plan a picnic.")
    calls = len(server.requests)

    ours = play(server, lines, choices)
    imported(saved(data))
    result = await Crew.load("crew.yaml").arun("Plan a picnic.")

    assert ours == theirs == expected.split()
    assert (result.status, result.usage.calls) == ("done", calls)


async def test_what_autogen_itself_saves_is_imported(server):
    imported(saved(Team.load_component(team("Swarm", SWARM, either(STOP, LIMIT))).dump_component().model_dump()))
    assert Crew.load("crew.yaml").protocol.handoffs["critic"] == ("writer", "critic")
