"""The parts of a reply that every format has: its calls, its usage, and why it ended."""

from __future__ import annotations

import secrets
from contextlib import suppress
from typing import Any, Literal

from pydantic_core import from_json

from moot.core.messages import ToolCall, Usage


def stop_reason(*, refused: object, cut_short: bool) -> Literal["refusal", "length", "end"]:
    """Why a reply ended, as `ModelReply.stop` has it."""
    if refused:
        return "refusal"
    return "length" if cut_short else "end"


def tool_call(id: object, name: str | None, arguments: Any) -> ToolCall:
    """A call as a server sent it, with arguments that may be JSON text, an object or nothing."""
    if isinstance(arguments, str):
        with suppress(ValueError):
            parsed = from_json(arguments.strip() or "{}", allow_inf_nan=False)
            if isinstance(parsed, str):  # encoded twice
                parsed = from_json(parsed, allow_inf_nan=False)
            arguments = parsed if isinstance(parsed, dict) else arguments
    elif not isinstance(arguments, dict):
        arguments = {} if arguments is None else str(arguments)
    # Nine letters and digits suit every server.
    return ToolCall(id=str(id or f"c{secrets.token_hex(4)}"), name=name or "unnamed", arguments=arguments)


def sendable_arguments(call: ToolCall) -> dict[str, Any]:
    """Servers refuse a history that holds malformed arguments."""
    return call.arguments if isinstance(call.arguments, dict) else {}


def counted(
    input_tokens: int | None, output_tokens: int | None, cache_read: int | None, cache_write: int | None
) -> dict[str, Any]:
    """A server's counts, as the fields of a `ModelReply`."""
    read, written, input_tokens = max(0, cache_read or 0), max(0, cache_write or 0), max(0, input_tokens or 0)
    if read + written > input_tokens:  # so this server leaves them out of its input
        input_tokens += read + written
    usage = Usage(input_tokens=input_tokens, output_tokens=max(0, output_tokens or 0)) if input_tokens else None
    return {"usage": usage, "cache_read_tokens": read, "cache_write_tokens": written}
