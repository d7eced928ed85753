"""A long chat or tool loop stays inside the window, and stores as much for its last turn as for its tenth."""

import re
from itertools import count

import pytest
from support import solo

from moot import Crew, ModelError, tool
from moot.testing import ScriptedModel, call


def chat(turns, script=None, **settings):
    numbers = count(1)
    model = ScriptedModel(script or (lambda request: f"Remark {next(numbers)}: {'word ' * 20}"), **settings)
    protocol = {"type": "chat", "members": ["a", "b"], "ended_by": [], "max_turns": turns}
    return Crew(model=model, agents={"a": {}, "b": {}}, protocol=protocol, budget={"calls": 10_000})


def remarks(request):
    return [int(number) for number in re.findall(r"Remark (\d+)", request.text)]


def stored_bytes(result):
    return sum(len(message.model_dump_json(exclude_defaults=True)) for message in result.messages)


def tool_loop(turns):
    @tool(effect="read")
    def look(n: int) -> str:
        return f"value {n}"

    model = ScriptedModel([*(call("look", n=n) for n in range(turns)), "Done."])
    return solo(model, tools=[look], max_turns=turns + 5)


@pytest.mark.parametrize("crew", [chat, tool_loop])
def test_ten_times_the_turns_store_at_most_twelve_times_as_much(crew):
    few, many = (stored_bytes(crew(turns).run("Go").raise_for_status()) for turns in (20, 200))
    assert many <= 12 * few


async def test_each_speaker_hears_all_that_was_said_also_after_a_resume_or_a_fork():
    crew = chat(60)
    handle = crew.attach((await crew.arun("The task", budget={"calls": 40})).run)
    assert (await handle.resume(budget={"calls": 60})).warnings == []
    assert [remarks(request) for request in crew.model.requests] == [list(range(1, n)) for n in range(1, 61)]
    assert (await handle.replay()).warnings == []
    await (await handle.fork("turn/58", edit="Remark 999")).result()
    assert remarks(crew.model.requests[-1]) == [*range(1, 58), 999, 61]


def refusing_long_prompts():
    numbers = count(1)

    def script(request):
        return (
            ModelError("prompt is too long")
            if len(request.text) > 12_000
            else f"Remark {next(numbers)}: {'word ' * 20}"
        )

    return script


@pytest.mark.parametrize("known", [True, False], ids=["a known window", "one that a refusal shows"])
def test_the_oldest_messages_make_room_with_one_warning(known):
    crew = chat(300, context_window=4000) if known else chat(300, refusing_long_prompts(), retries=1)
    result = crew.run("The task").raise_for_status()
    assert result.warnings == [
        "the oldest messages no longer fit the context window of scripted:model, and are left out"
    ]
    requests = crew.model.requests
    assert sum(len(request.text) > 12_000 for request in requests) == (0 if known else 1)
    heard = remarks(requests[-1])
    assert "The task" in requests[-1].text and len(heard) > 25 and heard == list(range(heard[0], 300))
    assert len({remarks(request)[0] for request in requests[1:]}) < 20  # so that a prompt's start can be cached


def test_a_request_that_grew_turn_by_turn_is_estimated_as_a_whole_one_is():
    crew = tool_loop(5)
    crew.run("Go")
    last = crew.model.requests[-1]
    whole = type(last)(last.agent, last.system, last.turns, last.tools)
    assert (last.size, last.estimate_tokens()) == (whole.size, whole.estimate_tokens())
