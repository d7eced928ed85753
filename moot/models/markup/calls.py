"""Tool calls that come as a reply's text, in the forms that open models are trained to write."""

from __future__ import annotations

import ast
import json
import re
from contextlib import suppress
from typing import Any

from moot.core.messages import ToolCall
from moot.core.shapes import Schema
from moot.models.provider import Request
from moot.models.wires.parts import tool_call

OPENINGS = (
    "<tool_call>",
    "<tool_calls>",
    "<function_call>",
    "<function_calls>",
    "<function=",
    "[TOOL_CALLS]",
    "<|python_tag|>",
    "<|tool_call",
    "<|channel|>commentary to=",
    "<｜tool▁call",
    "<｜DSML｜",
)
MARKUP = re.compile("|".join(map(re.escape, OPENINGS)))
CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
# What stands around and between calls.
WRAPPING = re.compile(
    r"(\s|[;,\]]|```(json|xml|tool_call)?|</?(tool|function)_calls?>|\[TOOL_CALLS\]|\[|</function>|<\|(python_tag|eom_id|call)\|>"
    r"|<[|｜]tool[_▁]calls?[_▁](section_)?(begin|end)[|｜]>)*"
)
# A tool's name, where that comes before its arguments and not among them.
NAME = re.compile(
    r"<function=([\w.-]+)>|(?:function)?<｜tool▁sep｜>([\w.-]+)\s*```json|([\w.-]+)(?:\[ARGS\]|<｜tool▁sep｜>|(?=\s*<arg_key>))"
    r"|(?:functions\.)?([\w.-]+):\d+<\|tool_call_argument_begin\|>"
    r"|<\|channel\|>commentary to=(?:functions\.)?([\w.-]+)[\w\s]*(?:<\|constrain\|>\w+)?<\|message\|>"
)
PARAMETER = re.compile(
    r"\s*(?:<parameter=([^>]+)>\n?(.*?)\n?</parameter>|<arg_key>([^<]+)</arg_key>\s*<arg_value>(.*?)</arg_value>)",
    re.DOTALL,
)
PYTHON_CALL = re.compile(r"""(\w+)\((?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^()"'])*\)""")
CALL_KEYS = {"name", "arguments", "parameters", "id", "type"}


def calls_in(text: str, request: Request) -> tuple[ToolCall, ...]:
    """The calls that a text is, if it is nothing else and the request offers each of their tools."""
    if not may_be_a_call(text, request):
        return ()
    if request.shape and "name" in request.shape.schema.get("properties", ()) and not MARKUP.search(text):
        return ()  # that is the typed reply
    tools = {tool.name: tool.parameters for tool in request.tools}
    calls, position = [], _past_wrapping(text, 0)
    try:
        while position < len(text):
            name, arguments, position = _call_at(text, position, tools)
            calls.append(tool_call(None, name, arguments))
            position = _past_wrapping(text, position)
    except (ValueError, LookupError, TypeError, SyntaxError, RecursionError):
        return ()
    return tuple(calls) if all(call.name in tools and isinstance(call.arguments, dict) for call in calls) else ()


def may_be_a_call(start: str, request: Request) -> bool:
    """Whether a text that starts so may be nothing but calls."""
    start = re.sub(r"^\s*(```\w*|`{1,2}$)?\s*", "", start[:200])
    as_json = re.sub(r"^\[|\s", "", start)
    as_python = (f"[{tool.name}(" for tool in request.tools)
    if any(opening.startswith(start[: len(opening)]) for opening in (*OPENINGS, *as_python)):
        return True
    return any(key.startswith(as_json[: len(key)]) for key in ('{"name"', '{"type"', '{"arguments"'))


def has_call_markup(text: str) -> bool:
    """Whether a text tries to call a tool. Markup that is set as code is only being shown."""
    if "<" not in text and "[" not in text:  # far quicker than the search
        return False
    return bool(MARKUP.search(text) and MARKUP.search(CODE.sub("", text)))


def _past_wrapping(text: str, position: int) -> int:
    wrapping = WRAPPING.match(text, position)
    return wrapping.end() if wrapping else position


def _call_at(text: str, position: int, tools: dict[str, Schema]) -> tuple[str, Any, int]:
    """The name and arguments of the call at a position, and where it ends."""
    decoder = json.JSONDecoder(strict=False)
    if python := PYTHON_CALL.match(text, position):
        call = ast.parse(python[0], mode="eval").body
        if not isinstance(call, ast.Call) or call.args:
            raise ValueError("its arguments have no names")
        return python[1], {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}, python.end()
    if not (named := NAME.match(text, position)):
        data, end = decoder.raw_decode(text, position)
        if not isinstance(data, dict) or not data.keys() <= CALL_KEYS:
            raise ValueError("not a call")
        if not MARKUP.search(text) and not data.keys() & {"arguments", "parameters"}:
            raise ValueError("it may be any object with a name")
        return data["name"], data.get("arguments", data.get("parameters")), end
    name, position = next(filter(None, named.groups())), named.end()
    if (rest := text[position:].lstrip()).startswith("{"):
        return name, *decoder.raw_decode(text, len(text) - len(rest))
    arguments = {}
    while parameter := PARAMETER.match(text, position):
        key, value = (part for part in parameter.groups() if part is not None)
        arguments[key], position = _typed(value, tools[name].get("properties", {}).get(key, {})), parameter.end()
    return name, arguments, position


def _typed(value: str, schema: Schema) -> Any:
    """A value that was written with no quotes: text if its parameter takes text, and otherwise JSON."""
    if not any("string" in option.get("type", ()) for option in (schema, *schema.get("anyOf", ()))):
        with suppress(ValueError):
            return json.loads({"True": "true", "False": "false"}.get(value, value))
    return value
