"""Chat Completions."""

import json

from .rules import check_openai_format, check_tool, openai_error
from .script import need, only

PATH = "/chat/completions"
PARAMETERS = (
    "model messages max_tokens max_completion_tokens temperature top_p stop seed tools tool_choice "
    "parallel_tool_calls response_format reasoning_effort prompt_cache_key stream stream_options "
    "service_tier"
)
TOO_LONG = (
    "This model's maximum context length is {limit} tokens. However, your messages resulted in {tokens} tokens. "
    "Please reduce the length of the messages."
)
FORMAT_KEY = "response_format"
NO_CHOICES = {"choices": []}
ERROR_EVENT = {"error": {"message": "Overloaded", "type": "server_error"}}
STOPS = {"end": "stop", "refusal": "content_filter"}
error = openai_error


def schema(body):
    return body.get("response_format", {}).get("json_schema", {}).get("schema")


def check(body, signed):
    need(body["messages"], "'messages' must not be empty.")
    need(body.get("stream") or "stream_options" not in body, "'stream_options' is only allowed with 'stream'.")
    if body["model"].startswith("gpt-"):
        need("max_tokens" not in body, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    for tool in body.get("tools", ()):
        only(tool["function"], "name description parameters strict")
        check_tool(tool["function"]["name"], tool["function"]["parameters"])
    if schema(body):
        check_openai_format(body["response_format"]["json_schema"])
    unanswered, used = set(), set()
    for message in body["messages"]:
        if message["role"] == "tool":
            only(message, "role name content tool_call_id")
            need(message["tool_call_id"] in unanswered, "A 'tool' message must answer a preceding 'tool_calls'.")
            parts = message["content"] if isinstance(message["content"], list) else ()
            need(all(part["type"] == "text" for part in parts), "A 'tool' message can hold only text.")
            unanswered.remove(message["tool_call_id"])
            continue
        only(message, "role name content tool_calls reasoning reasoning_content reasoning_details")
        need(not unanswered, "'tool_calls' must be followed by a tool message for each 'tool_call_id'.")
        need(message.get("content") or message.get("tool_calls"), "A message must have content or tool calls.")
        for part in message["content"] if isinstance(message.get("content"), list) else ():
            need(
                part.get("text") or part.get("thinking") or part["image_url"]["url"].startswith("data:image/"),
                "Invalid content part.",
            )
        thinking = message.get("reasoning_content") or message.get("reasoning")
        need(not thinking or (body["model"], thinking) in signed.values(), "Unknown 'reasoning_content'.")
        for call in message.get("tool_calls", ()):
            json.loads(call["function"]["arguments"])
            if call["id"] in signed and signed[call["id"]][0] == body["model"]:
                need(thinking == signed[call["id"]][1], "Missing 'reasoning_content' beside the tool calls.")
            need(call["id"] and call["id"] not in used, "Each 'tool_call_id' must be unique.")
            used.add(call["id"])
            unanswered.add(call["id"])
    need(not unanswered, "'tool_calls' must be followed by a tool message for each 'tool_call_id'.")
    # Some servers insist on this. AutoGen, which names its speakers, counts on one that does not.
    named = any("name" in message for message in body["messages"])
    need(named or body["messages"][-1]["role"] != "assistant", "The last message must be the user's or a tool's.")


def write(reply, body, signed):
    message = {"role": "assistant", "content": reply.text, "refusal": None}
    if reply.stop == "refusal":
        message |= {"content": None, "refusal": reply.text}
    if reply.thinking:
        message["reasoning_content"] = reply.thinking
        signed |= {call.id: (body["model"], reply.thinking) for call in reply.calls}
    if reply.calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.json}}
            for call in reply.calls
        ]
    finish = "tool_calls" if reply.calls and reply.stop == "end" else STOPS.get(reply.stop, reply.stop)
    choice = {"index": 0, "message": message, "finish_reason": finish}
    response = {"id": "chatcmpl-1", "object": "chat.completion", "model": body["model"], "choices": [choice]}
    if reply.usage:
        response["usage"] = {
            "prompt_tokens": reply.usage[0],
            "completion_tokens": reply.usage[1],
            "total_tokens": sum(reply.usage),
            "prompt_tokens_details": {"cached_tokens": reply.cache_read, "cache_write_tokens": reply.cache_write},
        }
    return response


def events(response, body, pieces):
    def chunk(delta, finish=None):
        return {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    for choice in response["choices"]:
        message = choice["message"]
        yield chunk({"role": "assistant", "content": None})
        for key in ("reasoning", "reasoning_content", "content", "refusal"):
            yield from (chunk({key: piece}) for piece in pieces(message.get(key)))
        for index, call in enumerate(message.get("tool_calls", ())):
            yield chunk({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
            for piece in pieces(call["function"]["arguments"]):
                yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        yield chunk({}, choice["finish_reason"])
    if body.get("stream_options", {}).get("include_usage") and "usage" in response:
        yield {"choices": [], "usage": response["usage"]}
    yield "[DONE]"
