"""Makes a `Tool` of whatever a crew was given as one."""

from __future__ import annotations

import inspect
import re
from functools import lru_cache
from typing import Any

from moot.errors import CrewError
from moot.guard.tool import Tool, tool

_of_function = lru_cache(maxsize=1024)(tool)


def as_tool(value: Any) -> Tool:
    if isinstance(value, Tool):
        return value
    if hasattr(value, "ainvoke") and hasattr(value, "tool_call_schema"):
        return _from_langchain(value)
    if not callable(value):
        raise CrewError(f"expected a function or a LangChain tool, not {type(value).__name__}")
    return _of_function(value) if inspect.isfunction(value) else tool(value)


def _from_langchain(theirs: Any) -> Tool:
    async def invoke(**arguments: Any) -> Any:
        return await theirs.ainvoke(arguments)

    declared = theirs.tool_call_schema
    schema = declared if isinstance(declared, dict) else declared.model_json_schema()
    if theirs.args_schema is None and "args" in schema.get("properties", ()):  # their plain `Tool`, of one string
        schema = {"properties": theirs.args, "required": list(theirs.args)}
    name = re.sub(r"[^\w-]", "_", theirs.name, flags=re.ASCII)[:64]
    return Tool.from_schema(invoke, schema, name=name, description=theirs.description)
