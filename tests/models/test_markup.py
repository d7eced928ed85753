"""Thinking and tool calls that a server leaves in a reply's text."""

from itertools import pairwise

import pytest
from fake_server import Call, Reply
from hypothesis import given
from hypothesis import strategies as st
from support import bodies, solo
from wires import Wire, add

from moot import tool
from moot.models import ModelReply, Provider, Request, ToolSchema, UserTurn
from moot.models.markup import complete_plainly
from moot.testing import ScriptedModel

pytest_plugins = ["wire_fixtures"]

SUM = '{"name": "add", "arguments": {"a": 1, "b": 2}}'
OPENED = [
    "<think>Let me see.</think>Paris",
    "\n<think>\n\n</think>\n\nParis",
    '<think>{"city": "Rome"}?</think><think>No.</think>\nParis',
    "<thinking>Let me see.</thinking> Paris",
    "<reasoning>Let me see.</reasoning>Paris",
    "<think>I must end with `</think>` first.</think>Paris",
    "[THINK]Let me see.[/THINK]Paris",
    "<|channel|>analysis<|message|>Let me see.<|end|><|start|>assistant<|channel|>final<|message|>Paris",
]


def output(*replies, **agent):
    return solo(ScriptedModel(list(replies)), **agent).run("task").output


def test_thinking_reaches_neither_the_user_nor_the_stream_nor_a_typed_reply(wire):
    wire.server.piece = 1
    assert wire.run(OPENED[0]).output == "Paris"
    assert wire.heard == ("Paris" if wire.streamed else "")
    assert wire.run('{"n": 1}, or not?\n</think>\n{"n": 2}', output={"n": "int"}).output == {"n": 2}


@pytest.mark.parametrize(
    "text", [*OPENED, "Let me see.</think>Paris", "Let me see\n</think>\n\nParis", "</think>Paris"]
)
def test_thinking_is_taken_out_however_much_of_its_markup_arrives(text):
    assert output(text) == "Paris"


@given(text=st.sampled_from([*OPENED, "Paris", "<b>Paris</b>", "[1] Paris", "<", '{"name": "Paris"}']), data=st.data())
async def test_a_stream_may_be_split_anywhere(text, data):
    cuts = sorted(data.draw(st.sets(st.integers(0, len(text)))) | {0, len(text)})

    class Splitting(Provider):
        async def complete(self, request, on_text):
            for start, end in pairwise(cuts):
                on_text(text[start:end])
            return ModelReply(text=text)

    heard = []
    request = Request("a", "", [UserTurn(("task",))], [ToolSchema("add", "", {})])
    reply = await complete_plainly(Splitting(None), request, heard.append)
    assert "".join(heard) == reply.text == ("Paris" if text in OPENED else text)


def test_once_a_model_has_left_out_the_opening_mark_its_stream_is_held_back(server):
    wire = Wire(server, "chat", streamed=True)
    wire.run(Reply("Hm.</think>", calls=(Call("add", {"a": 1, "b": 2}),)), "Secret.</think>Three", tools=[add])
    assert wire.heard.endswith("Three") and "Secret" not in wire.heard


@pytest.mark.parametrize(
    "text",
    [
        "Such models close with </think> and then answer.",
        "Strip `</think>` first.",
        "<think> is the tag that it opens with.",
        "They write <think>this</think> first.",
        "```\nx</think>\n```",
        '{"tag": "x</think>"}',
    ],
)
def test_markup_that_is_spoken_of_stays(text):
    assert output(text) == text


def test_a_part_that_the_prompt_asks_for_stays():
    text = "<reasoning>It is the capital.</reasoning>Paris"
    assert output(text, instructions="Give your grounds in <reasoning> tags.") == text


def test_a_vendor_that_keeps_thinking_apart_is_taken_at_its_word(server, vendors):
    server.script = ["Look for\n</think>\nand cut there."]
    assert solo("anthropic:m").run("task").output == "Look for\n</think>\nand cut there."


def test_thinking_that_never_ends_is_no_answer():
    assert output("<think>Let me", "Paris") == "Paris"


def test_a_call_in_the_text_is_made_and_is_not_streamed(wire):
    result = wire.run(f"<think>Hm.</think>\n<tool_call>\n{SUM}\n</tool_call>", "Three.", tools=[add])
    assert (result.output, [each.text for each in bodies(result, "tool_result")]) == ("Three.", ["3"])
    assert wire.heard == ("Three." if wire.streamed else "")


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        (f"<tool_call>{SUM}</tool_call>\n<tool_call>{SUM}</tool_call>", 2),
        (f"<tool_call>[{SUM}, {SUM}]</tool_call>", 2),
        (f"<tool_call>{SUM}", 1),
        (f"[TOOL_CALLS] [{SUM}]", 1),
        ('[TOOL_CALLS]add[ARGS]{"a": 1, "b": 2}', 1),
        ('<|python_tag|>{"name": "add", "parameters": {"a": 1, "b": 2}}', 1),
        ('<function=add>{"a": 1, "b": 2}</function>', 1),
        (
            "<tool_call>\n<function=add>\n<parameter=a>\n1\n</parameter>\n<parameter=b>2</parameter>\n</function>\n</tool_call>",
            1,
        ),
        (
            "<tool_call>add\n<arg_key>a</arg_key>\n<arg_value>1</arg_value><arg_key>b</arg_key><arg_value>2</arg_value></tool_call>",
            1,
        ),
        (
            "<|tool_calls_section_begin|><|tool_call_begin|>functions.add:0"
            '<|tool_call_argument_begin|>{"a": 1, "b": 2}<|tool_call_end|>',
            1,
        ),
        ('<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>add<｜tool▁sep｜>{"a": 1, "b": 2}<｜tool▁call▁end｜>', 1),
        ('<tool_call>{"name": "add", "arguments": "{\\"a\\": 1, \\"b\\": 2}"}</tool_call>', 1),
        ("[add(a=1, b=2), add(b=1, a=2)]", 2),
        (
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
            '<|channel|>commentary to=functions.add <|constrain|>json<|message|>{"a": 1, "b": 2}<|call|>',
            1,
        ),
        (SUM, 1),
        (f"```json\n{SUM}\n```", 1),
    ],
)
def test_each_form_of_a_written_call_is_read(text, calls):
    result = solo(ScriptedModel([text, "Three."]), tools=[add]).run("task")
    assert (result.output, [each.text for each in bodies(result, "tool_result")]) == ("Three.", ["3"] * calls)


def test_a_written_call_passes_the_guard_like_any_other():
    @tool(effect="act")
    def pay(account: str):
        """Pay."""

    result = solo(ScriptedModel(["<function=pay><parameter=account>007</parameter></function>"]), tools=[pay]).run(
        "task"
    )
    assert (result.status, result.pending[0].arguments) == ("waiting", {"account": "007"})


@pytest.mark.parametrize(
    "text",
    [
        f"I will add them. <tool_call>{SUM}</tool_call>",
        f"<tool_call>{SUM}</tool_call> That is 3.",
        f'<tool_call>{SUM}</tool_call><tool_call>{{"name": "subtract", "arguments": {{}}}}</tool_call>',
        '<tool_call>{"name": "add", "arguments": {"a": 1,</tool_call>',
    ],
)
def test_any_other_written_call_is_sent_back_once_and_then_stands_with_a_warning(text):
    model = ScriptedModel([text, text])
    result = solo(model, tools=[add]).run("task")
    assert "which was not made. Call one of your tools (add" in model.requests[1].text
    assert result.output == text and "written as text" in result.warnings[0] and not bodies(result, "tool_call")


def test_an_agent_with_no_tools_makes_no_call_and_is_warned_of():
    result = solo(ScriptedModel([f"<tool_call>{SUM}</tool_call>"])).run("task")
    assert result.status == "done" and "written as text" in result.warnings[0]


@pytest.mark.parametrize("text", [f"It writes `<tool_call>{SUM}</tool_call>`.", '{"name": "add"}'])
def test_an_answer_that_only_looks_like_a_call_is_an_answer(text):
    result = solo(ScriptedModel([text]), tools=[add]).run("task")
    assert (result.output, result.warnings) == (text, [])


def test_a_typed_reply_with_a_name_and_arguments_is_no_call():
    assert output(SUM, tools=[add], output={"name": "str"}) == {"name": "add"}
