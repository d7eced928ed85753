"""Thought, Action and Observation in plain text, for models with no tool calling."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from moot.agents.agent import Assignment, Loop, Strategy
from moot.agents.replies import Unusable
from moot.core.messages import Message, ModelReply, Quote, ToolCall, ToolResult, as_text
from moot.core.shapes import Shape, json_objects
from moot.models.provider import ToolSchema

TOOL_LIST = "Your tools:"
FORMAT = """To use a tool, write these three lines and stop:
Thought: why you need it
Action: the tool's name
Action Input: its arguments, as one JSON object

You will be given the Observation. Never write one yourself. When you are done, write:
Thought: why you are done
Final Answer: your answer"""

HEADING = re.compile(
    r"^[ >*#`-]{0,8}(thought|action input|action|observation|final answer)(?: \d{1,3})?\*{0,2} ?[:：]\*{0,2}",
    re.IGNORECASE | re.MULTILINE,
)


def list_tools(tools: Iterable[ToolSchema]) -> str:
    """Tools as a part of a system prompt."""
    lines = (f"- {tool.name}: {tool.description} Arguments: {as_text(tool.parameters)}" for tool in tools)
    return "\n".join([TOOL_LIST, *lines])


class React(Strategy):
    """The agent calls tools by writing them as text."""

    async def solve(self, work: Assignment) -> Any:
        if not work.may_use_tools:
            return await super().solve(work)
        return await TextLoop(work, offer_tools=False, preface=f"{list_tools(work.schemas)}\n\n{FORMAT}").answer()


class TextLoop(Loop):
    """The loop, with tool calls read from a reply's text."""

    async def next(self, shape: Shape | None, tools: bool) -> Message[ModelReply]:
        # A schema would forbid an Action.
        return await self.conversation.next(None if tools else shape, may_call_tools=False)

    def calls(self, reply: ModelReply) -> tuple[Sequence[ToolCall], str] | None:
        parts = sections(reply.text)
        named = re.match(r"[\s`*\"']*([\w.-]+)(.*)", parts.get("action", ""), re.DOTALL)
        if not named or (named[1].lower() in ("none", "n", "final") and "final answer" in reply.text.lower()):
            return None
        name, given = named[1].rstrip("."), parts.get("action input", named[2].strip(" \n`*()[]"))
        return [ToolCall(id="", name=name, arguments=self._arguments(name, given))], parts.get("thought", "")

    def report(self, reply: Message[ModelReply], results: Sequence[Message[ToolResult]]) -> None:
        self.conversation.add("assistant", reply.body.text[: _end_of_action(reply.body.text)].strip())
        self.conversation.add("user", *(Quote(id=result.id, heading="Observation") for result in results))

    def final_text(self, reply: ModelReply) -> str:
        headings = list(HEADING.finditer(reply.text))
        if final := next((match for match in headings if match[1].lower() == "final answer"), None):
            return reply.text[final.end() :].strip()
        if headings and not reply.text[: headings[0].start()].strip() and reply.stop == "end":
            how = "an Action with its Action Input, or a Final Answer" if self.work.may_use_tools else "a Final Answer"
            raise Unusable("it had no Final Answer", f"Go on: write {how}.", needs_tools=True)
        return reply.text.strip()

    def answer_so_far(self, text: str) -> str:
        text = text[: _end_of_action(text)]
        final = next((match for match in HEADING.finditer(text) if match[1].lower() == "final answer"), None)
        return text[final.end() :].lstrip("*").strip() if final else ""

    def _arguments(self, name: str, given: str) -> dict[str, Any] | str:
        if objects := json_objects(given):
            return objects[0]
        needs = [key for tool in self.work.schemas if tool.name == name for key in tool.parameters.get("required", ())]
        if len(needs) == 1 and given and not given.startswith(("{", "```")):
            return {needs[0]: given.strip("\"'`")}
        return given if needs or given.startswith("{") else {}


def sections(text: str) -> dict[str, str]:
    """What stands under each heading, up to the end of the first action or the start of a final answer."""
    _, *pieces = HEADING.split(text[: _end_of_action(text)])
    found: dict[str, str] = {}
    for heading, content in zip(pieces[::2], pieces[1::2], strict=True):
        if heading.lower() == "final answer":
            break
        found.setdefault(heading.lower(), content.strip())
    return found


def _end_of_action(text: str) -> int:
    """Whatever follows an action was written without its result, and is dropped."""
    acted = False
    for match in HEADING.finditer(text):
        if acted and match[1].lower() != "action input":
            return match.start()
        acted |= match[1].lower() == "action"
    return len(text)
