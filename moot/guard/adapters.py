"""Makes a `Tool` of whatever a crew was given as one."""

from __future__ import annotations

import inspect
from functools import lru_cache
from typing import Any

from moot.core.errors import CrewError
from moot.guard.tool import Tool, portable, tool

CREWAI_TOOLS = "crewai.tools.base_tool"

_of_function = lru_cache(maxsize=1024)(tool)


def as_tool(value: Any) -> Tool:
    """From a function, or a LangChain or CrewAI tool."""
    if isinstance(value, Tool):
        return value
    if hasattr(value, "ainvoke") and hasattr(value, "tool_call_schema"):
        return _from_langchain(value)
    if any(kind.__module__ == CREWAI_TOOLS for kind in getattr(value, "__mro__", type(value).__mro__)):
        return _from_crewai(value() if isinstance(value, type) else value)
    if not callable(value):
        raise CrewError(f"expected a function, or a LangChain or CrewAI tool, not {type(value).__name__}")
    return _of_function(value) if inspect.isfunction(value) else tool(value)


def _from_langchain(theirs: Any) -> Tool:
    async def invoke(**arguments: Any) -> Any:
        return await theirs.ainvoke(arguments)

    declared = theirs.tool_call_schema
    schema = declared if isinstance(declared, dict) else declared.model_json_schema()
    if theirs.args_schema is None and "args" in schema.get("properties", ()):  # their plain `Tool`, of one string
        schema = {"properties": theirs.args, "required": list(theirs.args)}
    return Tool.from_schema(invoke, schema, name=portable(theirs.name), description=theirs.description)


def _from_crewai(theirs: Any) -> Tool:
    schema = theirs.args_schema.model_json_schema()
    return Tool.from_schema(theirs.run, schema, name=portable(theirs.name), description=theirs.description)
