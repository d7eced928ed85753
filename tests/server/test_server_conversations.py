"""Conversations over HTTP: a history, messages sent at once, and the words as they are written."""

import json

import openai
import pytest
from fake_server import Call, Reply
from serving import TOKEN, eventually, for_scope

pytest_plugins = ["server_fixtures"]


def events_of(lines):
    names = (line.removeprefix("event: ") for line in lines if line.startswith("event: "))
    return ((name, json.loads(next(lines).removeprefix("data: "))) for name in names)


def test_a_scoped_token_is_sent_the_words_while_they_are_written(served, model):
    ann, model.holding = for_scope("ann"), True
    model.script = ["Your kettle is on its way, and should be with you on Monday."]
    run = served.start("Where is it?", headers=ann)
    with served.http.stream("GET", f"/runs/{run}/text", headers=ann) as response:
        events = events_of(response.iter_lines())
        first = next(events)
        model.holding = False
        *pieces, (last, result) = first, *events
    assert {name for name, _ in pieces} == {"text"} and first[1].startswith("Your") and "Monday" not in first[1]
    assert (last, result["output"]) == ("result", "".join(piece for _, piece in pieces))
    assert served.http.get(f"/runs/{run}/text", headers=for_scope("bo")).status_code == 404
    assert "event: error" in served.http.get(f"/runs/{run}/text?field=reply", headers=ann).text


@pytest.mark.parametrize("preamble", [None, "Let me look."])
def test_a_chat_completion_streams_its_content(served, model, preamble):
    model.script, model.delay = [Reply(preamble, (Call("ledger"),)), "Your kettle is on its way."], 1
    with openai.OpenAI(base_url=f"{served.url}/v1", api_key=TOKEN) as client:
        chunks = client.chat.completions.create(model="desk", messages=[{"role": "user", "content": "?"}], stream=True)
        deltas = [chunk.choices[0].delta for chunk in chunks if chunk.choices[0].delta.content]
    assert "".join(each.content for each in deltas) == "\n\n".join(
        filter(None, [preamble, "Your kettle is on its way."])
    )
    assert len(deltas) > 1 and sum(hasattr(each, "withdrawn") for each in deltas) == bool(preamble)


def test_a_history_becomes_turns_and_messages_sent_at_once_are_taken_in_order(served, model):
    said = [{"role": "user", "content": "I am Ann."}, {"role": "assistant", "content": "Hello."}]
    served.ended(served.start("Who am I?", history=said))
    assert model.requests[0].body["messages"][1:3] == said

    model.delay = 0.2
    runs = [served.start(f"Message {number}", thread="t") for number in range(3)]
    eventually(lambda: served.statuses() == ["done"] * 4)
    assert [len(request.body["messages"]) for request in model.requests[1:]] == [2, 4, 6]

    (call,) = [event["data"]["id"] for event in served.events(runs[1]) if event["event"] == "model_call"]
    prompt = served.http.get(f"/viewer/runs/{runs[1]}/prompts/{call}").json()
    assert [(turn["role"], turn["text"]) for turn in prompt] == [
        (message["role"], message["content"]) for message in model.requests[2].body["messages"]
    ]
