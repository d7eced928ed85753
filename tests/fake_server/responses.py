"""Responses, with nothing stored."""

import json
import secrets

from .rules import check_openai_format, check_tool, openai_error
from .script import need, only

PATH = "/responses"
PARAMETERS = (
    "model input instructions max_output_tokens temperature top_p tools tool_choice parallel_tool_calls text "
    "reasoning include prompt_cache_key store stream service_tier"
)
TOO_LONG = "Your input exceeds the context window of this model. Please adjust your input and try again."
FORMAT_KEY = "text.format"
NO_CHOICES = {"status": "completed", "output": None}
ERROR_EVENT = {"type": "error", "code": "server_error", "message": "Overloaded"}
error = openai_error


def schema(body):
    return body.get("text", {}).get("format", {}).get("schema")


def check(body, signed):
    need(body.get("max_output_tokens", 16) >= 16, "Invalid 'max_output_tokens': expected a value >= 16.")
    for tool in body.get("tools", ()):
        only(tool, "type name description parameters strict")
        need("strict" in tool, "Missing required parameter: 'tools[].strict'.")
        check_tool(tool["name"], tool["parameters"])
    if schema(body):
        check_openai_format(body["text"]["format"])
    items, unanswered, used = body["input"], set(), set()
    for n, item in enumerate(items):
        if item.get("id") in signed:
            model, output = signed[item["id"]]
            first = n - [each["id"] for each in output].index(item["id"])
            need(model == body["model"], "The encrypted content could not be verified.")
            need(items[first : first + len(output)] == output, "An item was provided without its required reasoning.")
        match item.get("type", "message"):
            case "reasoning":
                need(item["id"] in signed and item.get("encrypted_content"), f"Item with id '{item['id']}' not found.")
            case "function_call":
                only(item, "type id status call_id name arguments")
                if "id" not in item:
                    json.loads(item["arguments"])
                need(item["call_id"] and item["call_id"] not in used, "Duplicate 'call_id'.")
                used.add(item["call_id"])
                unanswered.add(item["call_id"])
            case "function_call_output":
                only(item, "type call_id output")
                need(item["call_id"] in unanswered, "No tool call found for function call output.")
                unanswered.remove(item["call_id"])
            case _:
                _check_message(item)
    need(not unanswered, "No tool output found for function call.")


def _check_message(item):
    only(item, "type id status role content phase")
    need(item["content"], "Invalid 'content': it is empty.")
    if isinstance(item["content"], list):
        said = item["role"] == "assistant"
        need(not said or {"id", "status"} <= item.keys(), "Missing required parameter: an output message's 'id'.")
        for part in item["content"]:
            kinds = ("output_text", "refusal") if said else ("input_text", "input_image")
            need(part["type"] in kinds, f"Invalid value: '{part['type']}'.")
            need(part["type"] != "input_image" or part["image_url"].startswith("data:image/"), "Invalid image.")


def write(reply, body, signed):
    def item(kind, **fields):
        return {"type": kind, "id": f"{kind[:2]}_{secrets.token_hex(6)}", **fields}

    output = [item("reasoning", summary=[], encrypted_content=reply.thinking)] if reply.thinking else []
    if reply.text is not None:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        content = [{"type": "refusal", "refusal": reply.text} if reply.stop == "refusal" else part]
        phase = {"phase": "commentary" if reply.calls else "final_answer"} if reply.thinking else {}
        output.append(item("message", role="assistant", status="completed", content=content, **phase))
    output += [item("function_call", call_id=call.id, name=call.name, arguments=call.json) for call in reply.calls]
    if reply.thinking:
        signed |= {each["id"]: (body["model"], output) for each in output}
    response = {"id": "resp_1", "object": "response", "status": "completed", "error": None, "output": output}
    if reply.stop not in ("end", "refusal"):
        reason = "max_output_tokens" if reply.stop == "length" else reply.stop
        response |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    if reply.usage:
        response["usage"] = {
            "input_tokens": reply.usage[0],
            "output_tokens": reply.usage[1],
            "input_tokens_details": {"cached_tokens": reply.cache_read, "cache_write_tokens": reply.cache_write},
        }
    return response


def events(response, body, pieces):
    yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
    for item in response["output"] or ():
        yield {"type": "response.output_item.added", "item": {"type": item["type"], "id": item["id"]}}
        for part in item.get("content", ()):
            for piece in pieces(part.get("text") or part.get("refusal")):
                yield {"type": f"response.{part['type']}.delta", "delta": piece}
        for piece in pieces(item.get("arguments")):
            yield {"type": "response.function_call_arguments.delta", "delta": piece}
        yield {"type": "response.output_item.done", "item": item}
    # The last event need not repeat encrypted reasoning.
    output = response["output"] and [
        {key: value for key, value in item.items() if key != "encrypted_content"} for item in response["output"]
    ]
    yield {"type": f"response.{response['status']}", "response": response | {"output": output}}
