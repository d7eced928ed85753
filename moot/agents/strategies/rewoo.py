"""Plan every tool call at once, run them by reference and in parallel, then solve: two model calls in all."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

from pydantic import Field, create_model, field_validator
from pydantic_core import from_json

from moot.agents.agent import Assignment, Loop, Strategy
from moot.agents.strategies.react import list_tools
from moot.core.concurrency import gather
from moot.core.messages import READ_MORE, Message, Quote, ToolCall, ToolResult, as_text
from moot.core.records import Record
from moot.core.shapes import Shape
from moot.core.templates import dig

PLAN = (
    "Do not answer yet. Plan all the tool calls that you need. You will see no result until all have run. In an "
    "argument, #E1 stands for the result of the first call, #E2 for the second, and #E1.name for a field of one."
)
SOLVE = "Those are the results of your plan, and no more tools can be called. Answer now, and say what is missing."
REFERENCE = re.compile(r"#E(\d{1,4})((?:\.\w+)*)")


# The plan. A docstring here would be sent to the model.
class Calls(Record):
    calls: list[Any]

    @field_validator("calls")
    @classmethod
    def _refer_back(cls, calls: list[Any]) -> list[Any]:
        for number, call in enumerate(calls, 1):
            if ahead := [need for need in _needs(call.arguments) if not 0 < need < number]:
                raise ValueError(f"call {number} uses #E{ahead[0]}, and may use only the results of calls before it")
        return calls


class Rewoo(Strategy):
    """The agent plans all of its tool calls at once, and answers when they have run."""

    async def solve(self, work: Assignment) -> Any:
        if not work.may_use_tools:
            return await super().solve(work)
        tools = {tool.name: tool for tool in work.schemas if tool.name != READ_MORE}
        loop = Loop(work, offer_tools=False, preface=list_tools(tools.values()))
        plan = await loop.reply(PLAN, shape=_plan(tuple(tools), work.agent.max_turns))

        async def run(number: int, call: Any) -> Message[ToolResult] | None:
            needs = {need: await running[need] for need in _needs(call.arguments)}
            results = {need: result for need, result in needs.items() if result and not result.body.error}
            if len(results) < len(needs):
                return None
            schemas = tools[call.tool].parameters.get("properties", {})
            arguments = {name: _fill(value, results, schemas.get(name)) for name, value in call.arguments.items()}
            labels = {label for result in results.values() for label in result.labels}
            made = ToolCall(id=f"E{number}", name=call.tool, arguments=arguments)
            return await work.tools.use(loop.last, number, made, call.reason, labels)

        running = {n: asyncio.ensure_future(run(n, call)) for n, call in enumerate(plan.calls, 1)}
        evidence = (
            Quote(id=result.id, heading=f"#E{n}")
            if result
            else f"#E{n} was not run, since a call that it needs failed."
            for n, result in enumerate(await gather(running.values()), 1)
        )
        return await loop.answer(*evidence, SOLVE, tools=False)

    def most_calls(self, tool_rounds: int) -> int:
        return super().most_calls(0) * (2 if tool_rounds else 1)


def _needs(arguments: Any) -> list[int]:
    return sorted({int(match[1]) for match in REFERENCE.finditer(as_text(arguments))})


def _fill(value: Any, results: Mapping[int, Message[ToolResult]], schema: Any = None) -> Any:
    """Put results in, in one pass. A lone reference keeps its JSON type, unless text is wanted."""
    if isinstance(value, dict):
        return {key: _fill(part, results) for key, part in value.items()}
    if isinstance(value, list):
        return [_fill(part, results) for part in value]
    if not isinstance(value, str):
        return value

    def text_of(match: re.Match[str]) -> str:
        text = results[int(match[1])].body.text
        with suppress(ValueError):
            return as_text(dig(from_json(text), match[2].split(".")[1:])) if match[2] else text
        return text + match[2]

    def in_place(match: re.Match[str]) -> str:
        text = text_of(match)
        raised = re.match(r"\s*(\^|\*\*)", value[match.end() :])
        return f"({text})" if raised and text.startswith("-") else text  # -3^2 is not the square of -3

    filled = REFERENCE.sub(in_place, value)
    if REFERENCE.fullmatch(value) and schema and '"string"' not in as_text(schema.get("anyOf", [schema.get("type")])):
        with suppress(ValueError):
            return from_json(filled, allow_inf_nan=False)
    return filled


@lru_cache(maxsize=256)
def _plan(tools: tuple[str, ...], most: int) -> Shape:
    choices: Any = Literal[tools]
    call: Any = create_model("Call", reason=(str, ""), tool=(choices, ...), arguments=(dict[str, Any], {}))
    return Shape(create_model("Calls", __base__=Calls, calls=(list[call], Field(max_length=most))))
