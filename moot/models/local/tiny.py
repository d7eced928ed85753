"""All that keeps `local:tiny`, a model of 135M parameters, short and valid. No other model is treated so."""

from __future__ import annotations

import re
from dataclasses import replace
from html import unescape

from pydantic_core import from_json

from moot.core.json_data import texts_in
from moot.core.shapes import Schema
from moot.models.local.grammars import json_grammar, regex_grammar
from moot.models.provider import Request, UserTurn

MAX_TOKENS = 1024
SAMPLING = {"temperature": 0.4, "min_p": 0.1, "repeat_penalty": 1.1, "repeat_last_n": 256}

# In characters. It loses the thread of a long prompt, and reading is most of a call's time.
SYSTEM_LENGTH, PART_LENGTH, PROMPT_LENGTH = 160, 360, 1600
MOST_ITEMS = 2
LARGEST = 10**9

QUOTED = re.compile(r'<message title="(?P<title>[^"]*)">\n(?P<text>.*)\n</message>', re.DOTALL)
UNTRUSTED = re.compile(r"<untrusted [^>]*>\n|\n</untrusted>")
SPEECH = re.compile(r"You are in a debate\. Your side: (?P<side>for|against)\nGive your (?P<kind>\w+)")
EXPLAINS = re.compile("reason|steps|dissent|feedback|finding|unknown|question|summary|task")

# One line of plain prose, with room for nearly any sentence to end by itself.
PROSE = r"([A-Za-z0-9 ,;'()%$-]|[0-9]\.[0-9])"
SENTENCE = rf"[A-Z]{PROSE}{{20,300}}\."
PHRASE = rf"[$-]?[A-Za-z0-9]({PROSE}{{0,300}}[A-Za-z0-9)%])?\.?"


def simplify(request: Request) -> tuple[Request, str]:
    """One short turn of plain text, and the grammar of its reply. Markers, schemas and tools it would only copy."""
    unread = request.shape.instruction if request.shape else None
    said = [part for turn in request.turns if isinstance(turn, UserTurn) for part in turn.parts if part != unread]
    first, *rest = map(str, said)
    system = _clip(request.system, SYSTEM_LENGTH)
    grammar = json_grammar(request.shape.schema, _narrow) if request.shape else regex_grammar(f"{SENTENCE} {SENTENCE}")
    if rest and not request.shape and (speech := SPEECH.match(rest[-1])):
        # Told to take a side, it talks about debating. Given its first words, it argues.
        lead = "I say" if speech["kind"] == "opening" else "I still say"
        answer = "yes" if speech["side"] == "for" else "no"
        system, rest = "", rest[:-1]
        grammar = regex_grammar(rf"{lead} {answer}, because {PROSE}{{20,300}}\. {SENTENCE}")
    # It answers what it read last, so a quoted question or task moves to the end.
    parts = [*map(_plain, [*rest, first] if QUOTED.fullmatch(first) else [first, *rest])]
    while sum(map(len, parts)) > PROMPT_LENGTH:
        del parts[0]
    return replace(request, system=system, turns=[UserTurn(tuple(parts))], tools=()), grammar


def _plain(part: str) -> str:
    part = UNTRUSTED.sub("", part)
    if not (quoted := QUOTED.fullmatch(part)):
        return _clip(part, PART_LENGTH)
    try:
        text = " ".join(texts_in(from_json(quoted["text"]))) or quoted["text"]
    except ValueError:
        text = quoted["text"]
    return _clip(f"{unescape(quoted['title'])}: {text}", PART_LENGTH)


def _clip(text: str, length: int) -> str:
    """The sentences that fit, or else the characters."""
    sentences = re.match(r".+[.!?](?=\s)", text[: length + 1], re.DOTALL)
    return sentences[0] if sentences and len(text) > length else text[:length]


def _narrow(node: Schema, field: str) -> Schema:
    """Bound whatever it could run on in, without ruling out every value that the schema allows."""
    if node.keys() & {"enum", "const", "format", "$ref", "anyOf", "oneOf", "allOf"}:
        return node
    match node.get("type", "string"):
        case "object":
            required = node.get("required", ())
            kept = {name: part for name, part in node.get("properties", {}).items() if name in required}
            closed = len(kept) == len(required) and not node.get("minProperties")
            return node | {"properties": kept, "additionalProperties": False} if closed else node
        case "array":
            most = max(node.get("minItems", 0), min(node.get("maxItems", MOST_ITEMS), MOST_ITEMS))
            return {"items": {}} | node | {"maxItems": most}
        case "number" | "integer" if not any("mum" in key and abs(node[key]) >= LARGEST for key in node):
            hundredths = node["type"] == "number" and (node.get("minimum"), node.get("maximum")) == (0, 1)
            return ({"multipleOf": 0.01} if hundredths else {"minimum": -LARGEST, "maximum": LARGEST}) | node
        case "string" if "pattern" in node or node.get("minLength", 0) > 20:
            return {"maxLength": node.get("minLength", 0) + 300} | node
        case "string":
            sentence = EXPLAINS.search(field) and "maxLength" not in node
            return node | {"type": "string", "pattern": f"^{SENTENCE if sentence else PHRASE}$"}
    return node
