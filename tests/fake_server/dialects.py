"""How particular servers depart from Chat Completions. A server speaks those named in its `dialects`."""

import re
from itertools import pairwise

from .script import need

# What a vendor takes beside OpenAI's parameters.
PARAMETERS = {"mistral": "random_seed", "deepseek": "thinking", "gemini": "extra_body", "openrouter": "reasoning"}


def _calls(body):
    return [message for message in body["messages"] if message.get("tool_calls")]


def no_stream_options(body):
    need("stream_options" not in body, "Unrecognized request argument supplied: stream_options")


def no_system_role(body):
    need(all(message["role"] != "system" for message in body["messages"]), "System role not supported")


def alternating_roles(body):
    roles = [
        message["role"] for message in body["messages"] if message["role"] != "tool" and "tool_calls" not in message
    ]
    alternate = roles == (["user", "assistant"] * len(roles))[: len(roles)]
    need(alternate, "Conversation roles must alternate user/assistant/user/assistant/...")


def mistral(body):
    for call in (call for message in _calls(body) for call in message["tool_calls"]):
        complaint = f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9."
        need(re.fullmatch(r"[a-zA-Z0-9]{9}", call["id"]), complaint)
    roles = [message["role"] for message in body["messages"]]
    need(("tool", "user") not in pairwise(roles), "Unexpected role 'user' after role 'tool'")


def deepseek(body):
    complaint = "The `reasoning_content` in the thinking mode must be passed back to the API."
    need(all("reasoning_content" in message for message in _calls(body)), complaint)


def gemini(body):
    for message in _calls(body):
        signature = message["tool_calls"][0].get("extra_content", {}).get("google", {}).get("thought_signature")
        need(signature, "Function call is missing a thought_signature in functionCall parts.")
        need(signature in ("signed", "skip_thought_signature_validator"), "Corrupted thought signature.")


def no_thinking_back(body):
    complaint = "'messages.1' : property 'reasoning_content' is unsupported"
    need(not any("reasoning_content" in message for message in body["messages"]), complaint)


CHECKS = {
    check.__name__: check
    for check in (no_stream_options, no_system_role, alternating_roles, mistral, deepseek, gemini, no_thinking_back)
}


def rewrite(response, dialects):
    """Change a response as these servers would have written it."""
    for choice in response["choices"]:
        message = choice["message"]
        if "gemini" in dialects and message.get("tool_calls"):
            message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "signed"}}
        if "reasoning_field" in dialects and "reasoning_content" in message:
            message["reasoning"] = message.pop("reasoning_content")
        if "no_finish_reason" in dialects:
            choice["finish_reason"] = None
    return response
