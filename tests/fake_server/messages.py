"""Anthropic Messages."""

import json
import re
import secrets
from itertools import groupby

from .rules import check_anthropic_schema, check_tool
from .script import need, only

PATH = "/v1/messages"
PARAMETERS = (
    "model messages system max_tokens temperature cache_control output_config thinking tools tool_choice stream "
    "top_p stop_sequences service_tier"
)
TOO_LONG = "prompt is too long: {tokens} tokens > {limit} maximum"
STALE = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
FORMAT_KEY = "output_config"
NO_CHOICES = {"type": "message", "content": None, "stop_reason": None}
ERROR_EVENT = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
STOPS = {"end": "end_turn", "length": "max_tokens"}
BLOCKS = {
    "text": "text cache_control",
    "image": "source cache_control",
    "thinking": "thinking signature",
    "redacted_thinking": "data",
    "tool_use": "id name input cache_control",
    "tool_result": "tool_use_id content is_error cache_control",
}


def error(status):
    kind = "invalid_request_error" if status.code < 500 else "api_error"
    return {"type": "error", "error": {"type": status.error_code or kind, "message": status.message}}


def schema(body):
    return body.get("output_config", {}).get("format", {}).get("schema")


def check(body, signed):
    need(body["max_tokens"] > 0, "max_tokens: must be greater than 0")
    for key in ("temperature", "top_p"):
        need(key not in body or not re.match(r"claude-\w+-5", body["model"]), f"`{key}` is deprecated.")
    budget = body.get("thinking", {}).get("budget_tokens")
    need(
        not budget or 1024 <= budget < body["max_tokens"], "`max_tokens` must be greater than `thinking.budget_tokens`."
    )
    system = body.get("system", [])
    for block in [{"type": "text", "text": system}] if isinstance(system, str) else system:
        _check_block(block)
    need(body.get("tool_choice", {"type": "auto"})["type"] in ("auto", "none"), "tool_choice: cannot be forced")
    for tool in body.get("tools", ()):
        only(tool, "name description input_schema strict cache_control")
        check_tool(tool["name"], tool["input_schema"])
    if schema(body):
        check_anthropic_schema(schema(body))
    turns = _turns(body)
    need(turns and turns[0][0] == "user", "messages: the first message must use the 'user' role")
    need(turns[-1][0] == "user", "This model does not support prefill. The conversation must end with a user message.")
    need(json.dumps(body).count('"cache_control":') <= 4, "A maximum of 4 blocks with cache_control may be provided.")
    asked = []
    for n, (_, blocks) in enumerate(turns):
        for block in blocks:
            _check_block(block)
            key = block.get("signature") or block.get("id")
            need(block["type"] != "thinking" or key in signed, "Invalid `signature` in `thinking` block")
            if key in signed and (block["type"] == "thinking" or signed[key][0] == body["model"]):
                model, history, thinking = signed[key]
                is_bound_here = history == _history(body, turns[:n])
                if block["type"] == "thinking" or is_bound_here:  # a stale block may be left out, and no other
                    need((model, thinking) == (body["model"], blocks[0]), "`thinking` blocks cannot be modified.")
                    need(is_bound_here, STALE)
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        leading = [block.get("tool_use_id", "") for block in blocks[: len(asked)]]
        need(sorted(asked) == sorted(results) == sorted(leading), "Each `tool_use` needs its `tool_result` next.")
        asked = [block["id"] for block in blocks if block["type"] == "tool_use"]
    used = [block["id"] for _, blocks in turns for block in blocks if block["type"] == "tool_use"]
    need(len(used) == len(set(used)), "`tool_use` ids must be unique")


def _check_block(block):
    only(block, "type " + BLOCKS[block["type"]])
    match block["type"]:
        case "text":
            need(block["text"].strip(), "messages: text content blocks must contain non-whitespace text")
        case "image":
            need(block["source"]["media_type"].startswith("image/") and block["source"]["data"], "Invalid image")
        case "tool_result" if isinstance(block["content"], list):
            for part in block["content"]:
                _check_block(part)
        case "tool_use":
            need(re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), "tool_use.id: String should match pattern")
            need(isinstance(block["input"], dict), "tool_use.input: Input should be a valid dictionary")


def _turns(body):
    """Each role with its blocks, consecutive turns of one role merged."""

    def blocks(message):
        need(content := message["content"], "messages: all messages must have non-empty content")
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    grouped = groupby(body["messages"], lambda message: message["role"])
    return [(role, [block for message in group for block in blocks(message)]) for role, group in grouped]


def _history(body, turns):
    unmarked = [[block | {"cache_control": None} for block in blocks] for _, blocks in turns]
    return body.get("system"), body.get("tools"), unmarked


def write(reply, body, signed):
    content = []
    if reply.thinking:
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": secrets.token_hex(8)})
        bound = body["model"], _history(body, _turns(body)), content[0]
        signed |= dict.fromkeys([content[0]["signature"], *(call.id for call in reply.calls)], bound)
    if reply.text is not None:
        content.append({"type": "text", "text": reply.text})
    content += [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments} for call in reply.calls]
    stop = "tool_use" if reply.calls and reply.stop == "end" else STOPS.get(reply.stop, reply.stop)
    response = {"id": "msg_1", "type": "message", "role": "assistant", "content": content, "stop_reason": stop}
    if reply.stop_details:
        response["stop_details"] = reply.stop_details
    if reply.usage:
        response["usage"] = {
            "input_tokens": reply.usage[0] - reply.cache_read - reply.cache_write,
            "output_tokens": reply.usage[1],
            "cache_read_input_tokens": reply.cache_read or None,
            "cache_creation_input_tokens": reply.cache_write or None,
        }
    return response


def events(response, body, pieces):
    usage = response.get("usage")
    start = {"type": "message", "content": [], "usage": usage and usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    yield {"type": "ping"}
    if response["content"] is None:
        return
    for index, block in enumerate(response["content"]):
        if block["type"] == "tool_use":
            arguments = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in ["", *pieces(arguments)]]
        else:
            empty = {key: "" for key in block if key != "type"}
            deltas = [{"type": f"{key}_delta", key: piece} for key in empty for piece in pieces(block[key])]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    total = usage and {"input_tokens": None, "output_tokens": usage["output_tokens"]}
    ending = {"stop_reason": response["stop_reason"], "stop_details": response.get("stop_details")}
    yield {"type": "message_delta", "delta": ending, "usage": total}
    yield {"type": "message_stop"}
