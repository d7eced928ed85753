"""Rules that more than one format has."""

import re

from .script import need

BOTH = "type description title enum const properties required additionalProperties items anyOf $ref $defs format"
OPENAI = f"{BOTH} pattern minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems"
ANTHROPIC = f"{BOTH} allOf default pattern minItems"


def check_name(name):
    need(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), f"Invalid name '{name}': it does not match the pattern.")


def check_tool(name, parameters):
    check_name(name)
    need(parameters.get("type") == "object", f"Invalid schema for function '{name}': its type must be 'object'.")
    need(not parameters.keys() & {"anyOf", "oneOf", "allOf"}, "No oneOf, allOf, or anyOf at the top level.")


def check_openai_format(format):
    check_name(format["name"])
    need(format["schema"].get("type") == "object", "Invalid schema: the root must be an object.")
    for node in _nodes(format["schema"], OPENAI) if format.get("strict") else ():
        need(set(node.get("required", ())) == set(node.get("properties", ())), "Invalid schema: all must be required.")
        need(len(node.keys()) == 1 or "$ref" not in node, "Invalid schema: $ref cannot have keywords.")


def check_anthropic_schema(schema):
    for node in _nodes(schema, ANTHROPIC):
        need(node.get("minItems", 0) <= 1, "Invalid schema: minItems other than 0 or 1 is not supported.")
    for name, definition in schema.get("$defs", {}).items():
        need(f"#/$defs/{name}'" not in str(definition), "Invalid schema: recursion is not supported.")


def _nodes(node, keywords):
    for key in node:
        need(key in keywords.split(), f"Invalid schema: '{key}' is not permitted.")
    need(node.keys() & {"type", "anyOf", "allOf", "$ref"}, "Invalid schema: it must have a 'type' key.")
    if node.get("type") == "object":
        need(node.get("additionalProperties") is False, "Invalid schema: 'additionalProperties' must be false.")
    need(node.get("type") != "array" or "items" in node, "Invalid schema: an array needs 'items'.")
    yield node
    children = [*node.get("properties", {}).values(), *node.get("$defs", {}).values(), *node.get("anyOf", ())]
    for child in [*children, node["items"]] if "items" in node else children:
        yield from _nodes(child, keywords)


def openai_error(status):
    kind = "invalid_request_error" if status.code < 500 else "server_error"
    return {"error": {"message": status.message, "type": kind, "param": None, "code": status.error_code}}
