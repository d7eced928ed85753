"""`stream_text`: only the words that are meant for the user, as they are written."""

import asyncio
import json

import pytest
from desk import refund
from fake_server import FakeServer
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel
from support import solo

from moot import Crew, CrewError, Model, ModelError, RunError, Runtime, Usage, Withdrawn, tool
from moot.models import ModelReply, Provider, ToolCall

WORDS = 'Your "kettle" is on its way.\nIt arrives on Monday 😀.'
HAND_OFF = {"type": "chat", "members": ["triage", "billing"], "next": "handoff"}


def typist(*replies, size=3):
    """A model that writes each reply a few characters at a time. A tuple is text and then a tool call or an error."""
    left = list(replies)

    class Typing(Provider):
        async def complete(self, request, on_text):
            text, then = left[0] if isinstance(left[0], tuple) else (left[0], None)
            text = text if isinstance(text, str) else json.dumps(text)
            del left[0]
            for start in range(0, len(text), size):
                if on_text:
                    on_text(text[start : start + size])
                await asyncio.sleep(0)
            if isinstance(then, Exception):
                raise then
            return ModelReply(text=text, tool_calls=(then,) if then else (), usage=Usage())

    class Typist(Model):
        def connect(self):
            return Typing(self)

        __hash__ = object.__hash__

    return Typist(name=f"scripted:typist-{id(left)}")


async def pieces_of(crew, **options):
    return [piece async for piece in crew.stream_text("Where is it?", **options)]


def is_streamed(pieces, words=WORDS):
    return "".join(pieces) == words and len(pieces) > 5


def pipeline(model, *steps, **more):
    return Crew(model=model, agents={"a": {}}, protocol={"type": "pipeline", "steps": steps, **more})


async def test_only_the_last_steps_words_are_streamed():
    crew = pipeline(typist("Some private notes.", WORDS), {"name": "one", "agent": "a"}, {"name": "two", "agent": "a"})
    assert is_streamed(await pieces_of(crew))


async def test_the_branch_that_is_taken_is_streamed():
    steps = [{"name": name, "agent": "a", "when": when} for name, when in (("one", "1 > 2"), ("two", "2 > 1"))]
    assert is_streamed(await pieces_of(pipeline(typist(WORDS), *steps, result=["one", "two"])))


async def test_a_draft_that_a_review_or_a_later_step_may_reject_is_not_streamed():
    review = {"name": "one", "agent": "a", "review": {"by": "a"}}
    model = typist("A rude draft.", {"feedback": "Rude.", "approved": False}, WORDS, {"feedback": "", "approved": True})
    assert await pieces_of(pipeline(model, review)) == [WORDS]
    screen = {"name": "screen", "agent": "a", "stop_when": "screen == 'No.'"}
    crew = pipeline(typist("A rude draft.", "No."), {"name": "one", "agent": "a"}, screen, result="one")
    assert await pieces_of(crew) == ["No."]


@given(words=st.text(min_size=1).map(str.strip).filter(bool), size=st.integers(1, 7))
def test_a_field_of_a_typed_reply_comes_as_plain_words_wherever_the_stream_is_split(words, size):
    async def play():
        crew = solo(typist({"mood": "calm", "reply": words}, size=size), output={"mood": "str", "reply": "str"})
        async with Runtime() as runtime:
            return await pieces_of(crew, runtime=runtime)

    assert "".join(asyncio.run(play())) == words


class Status(BaseModel):
    notes: str
    summary: str


async def test_the_caller_may_name_the_field():
    reply = {"notes": "Private.", "summary": WORDS}
    assert is_streamed(await pieces_of(solo(typist(reply)), output=Status, field="summary"))
    with pytest.raises(CrewError, match="did you mean 'summary'"):
        await pieces_of(solo(typist(reply)), output=Status, field="sumary")


async def test_a_hand_off_is_not_for_the_user_and_the_answer_is():
    model = typist({"done": False, "next": "billing", "message": "Ann is cross."}, {"done": True, "message": WORDS})
    assert is_streamed(await pieces_of(Crew(model=model, agents={"triage": {}, "billing": {}}, protocol=HAND_OFF)))


async def test_words_that_come_before_it_is_known_whom_they_are_for_are_held():
    model = typist({"message": "Ann is cross.", "next": "billing"}, {"message": WORDS, "done": True})
    crew = Crew(model=model, agents={"triage": {}, "billing": {}}, protocol=HAND_OFF)
    assert await pieces_of(crew) == [WORDS]


async def test_a_nested_protocol_streams_only_if_its_step_does():
    inner = {"type": "pipeline", "steps": [{"name": "inner", "agent": "a"}]}
    crew = pipeline(typist("Notes.", WORDS), {"name": "one", "protocol": inner}, {"name": "two", "protocol": inner})
    assert is_streamed(await pieces_of(crew))


async def test_a_subagent_and_a_thought_are_not_streamed():
    delegating = "", ToolCall(id="1", name="delegate", arguments={"task": "Look."})
    assert is_streamed(await pieces_of(solo(typist(delegating, "Notes.", WORDS), subagents=True)))
    reacting = typist(f"Thought: I know.\n**Final Answer:** {WORDS}")
    assert is_streamed(await pieces_of(solo(reacting, strategy="react", tools=[look])))


async def test_what_a_check_rejects_is_never_shown():
    def discreet(reply):
        return "secret" not in reply

    assert await pieces_of(solo(typist("The secret is 7.", WORDS), checks=[discreet])) == [WORDS]


@tool(effect="read")
def look() -> str:
    return "found"


@pytest.mark.parametrize(
    ("first", "agent"),
    [
        (("Let me look.", ToolCall(id="1", name="look", arguments={})), {"tools": [look]}),
        (("It is lost", ModelError("cut off", retry=True, retry_after=0)), {}),
    ],
)
async def test_words_that_do_not_stand_are_withdrawn(first, agent):
    pieces = await pieces_of(solo(typist(first, WORDS), **agent))
    (place,) = [number for number, piece in enumerate(pieces) if isinstance(piece, Withdrawn)]
    assert "".join(pieces[:place]) == first[0] and pieces[place] == "\n\n" and is_streamed(pieces[place + 1 :])


async def test_a_repair_that_keeps_the_words_withdraws_nothing():
    model = typist({"reply": WORDS, "urgent": "perhaps"}, {"reply": WORDS, "urgent": False})
    assert is_streamed(await pieces_of(solo(model, output={"reply": "str", "urgent": "bool"})))


async def test_a_run_that_waits_withdraws_its_words_and_raises_and_its_handle_streams_the_rest():
    asking = "One moment.", ToolCall(id="1", name="refund", arguments={"customer": "ann", "amount": 4})
    crew, pieces = solo(typist(asking, WORDS), tools=[refund]), []
    with pytest.raises(RunError, match="is waiting") as raised:
        async for piece in crew.stream_text("Refund me.", deps=[]):
            pieces.append(piece)
    assert isinstance(pieces[-1], Withdrawn)
    handle = crew.attach(raised.value.result.run, deps=[])
    await handle.approve(wait=False)
    assert "".join([piece async for piece in handle.stream_text()]) == WORDS
    assert [piece async for piece in handle.stream_text()] == [WORDS]  # read from the store


async def test_an_output_that_nobody_writes_comes_whole():
    ballot = {"explanation": "Private.", "answer": "Monday"}
    crew = Crew(model=typist(ballot), agents={"a": {}}, protocol={"type": "vote", "voters": ["a"]})
    assert await pieces_of(crew) == ["Monday"]


async def test_other_streams_carry_no_drafts():
    kinds = {message.kind async for message in solo(typist(WORDS)).stream("Where?", deltas=True)}
    assert "delta" in kinds and "draft" not in kinds


@pytest.mark.parametrize("how", ["on_delta", "a task of its own"])
async def test_the_first_call_streams_for_whoever_listens_at_once(how):
    heard = []

    async def listen(handle):
        heard.extend([each async for each in handle.stream(kinds=["delta"])])

    with FakeServer([WORDS]) as server:
        crew = solo(server.model())
        if how == "on_delta":
            await crew.arun("Go", on_delta=heard.append)
        else:
            await asyncio.create_task(listen(await crew.start("Go")))
    assert "".join(delta.body for delta in heard) == WORDS
