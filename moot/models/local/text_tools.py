"""Tools for a model whose chat template has no place for them: told in the prompt, and called in the reply's text.

A grammar holds each call to a tool that was offered, and to its parameters. The form is the one SmolLM2 was trained on,
and `moot.models.markup` reads it as it does any call in text.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace

from moot.core.messages import READ_MORE, ModelReply, ToolCall
from moot.models.local.grammars import HEADER, json_rule, text_rule
from moot.models.provider import Request, ToolOutput, ToolSchema, UserTurn

OPEN, CLOSE = "<tool_call>", "</tool_call>"
INSTRUCTIONS = """You have these tools:
<tools>{tools}</tools>

When a tool can help, call it instead of working the answer out yourself. To call one, reply with only this:
<tool_call>[{{"name": "tool_name", "arguments": {{"parameter": "value"}}}}]</tool_call>"""
# Shown only a result, SmolLM2 nearly always makes another call.
AFTER_RESULT = "If you need no other tool, answer now in {form}."


def as_text(request: Request) -> Request:
    """The request with its tools, calls and results written into the system prompt and plain turns."""
    system = request.system
    if request.tools:
        tools = json.dumps([vars(tool) for tool in _useful_tools(request)], ensure_ascii=False)
        system = f"{system}\n\n{INSTRUCTIONS.format(tools=tools)}".lstrip()
    after_result = AFTER_RESULT.format(form="the JSON that was asked for" if request.shape else "plain words")
    names: dict[str, str] = {}
    turns: list[UserTurn | ModelReply] = []
    for turn in request.turns:
        if isinstance(turn, ModelReply):
            names |= {call.id: call.name for call in turn.tool_calls}
            turns.append(ModelReply(text=turn.text + _write_calls(turn.tool_calls)))
            continue
        parts = _write_result(turn, names[turn.call_id], after_result) if isinstance(turn, ToolOutput) else turn.parts
        if turns and isinstance(before := turns[-1], UserTurn):  # some templates insist that roles alternate
            parts = (*before.parts, *parts)
            turns.pop()
        turns.append(UserTurn(parts))
    return replace(request, system=system, turns=turns, tools=())


def _useful_tools(request: Request) -> Sequence[ToolSchema]:
    """A small model would call `read_more` on every result, so that waits until the note on a cut result names it."""
    if READ_MORE in request.text:
        return request.tools
    return [tool for tool in request.tools if tool.name != READ_MORE] or request.tools


def _write_calls(calls: Sequence[ToolCall]) -> str:
    if not calls:
        return ""
    listed = [{"name": call.name, "arguments": call.arguments} for call in calls]
    return OPEN + json.dumps(listed, ensure_ascii=False) + CLOSE


def _write_result(output: ToolOutput, name: str, after_result: str) -> tuple[str, ...]:
    if output.is_error:
        return (f"The call to {name} failed:\n{output.text}",)
    return f"The result from {name}:\n{output.text}", after_result


def grammar(request: Request, end_tokens: Sequence[int]) -> str:
    """A grammar for one call of one of the request's tools, or else its answer: typed, if it has a shape."""
    answer = json_rule(request.shape.schema) if request.shape else text_rule(end_tokens)
    if not (request.tools and request.may_call_tools):
        return HEADER + answer
    tools = _useful_tools(request)
    choices = " | ".join(f"tool_{index}" for index in range(len(tools)))
    rules = ["answer | call", f"answer: {answer}", f'call: "{OPEN}[" ({choices}) "]{CLOSE}"']
    for index, tool in enumerate(tools):
        rules += _tool_rules(tool, index)
    return HEADER + "\n".join(rules)


def _tool_rules(tool: ToolSchema, index: int) -> list[str]:
    start = f'{{"name": {json.dumps(tool.name)}, "arguments": '
    return [
        f'tool_{index}: {json.dumps(start)} arguments_{index} "}}"',
        f"arguments_{index}: {json_rule({'type': 'object'} | tool.parameters)}",
    ]
