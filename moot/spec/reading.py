"""Reads a YAML file into plain data, remembering the line of each key, within fixed limits."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from moot.errors import CrewError, Fault, Location

MAX_BYTES = 2_000_000
MAX_DEPTH = 50
MAX_NODES = 100_000
MAX_CHARACTERS = 20_000_000  # after aliases
TOO_DEEP = f"it is over the limit of {MAX_DEPTH} levels of nesting"

WORDS = {"true": True, "True": True, "false": False, "False": False, "null": None, "~": None, "": None}
NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?")

# What pasting and typing leave in a file, and the parser's own words would not point to.
SLIPS = {
    r"^ *\t": "a tab indents this line; YAML takes only spaces",
    r"^```": "this line is a Markdown fence; remove it",
    r"^[ -]*([\w-]+:)?[\xa0\u3000]": "this line has a no-break or wide space; type a plain one",
    r"^[ -]*[\w-]+：": "this line has a wide colon; type ': '",
}


@dataclass
class Document:
    file: str
    data: Any = None
    lines: dict[Location, int] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)

    def locate(self, fault: Fault) -> Fault:
        if fault.file:
            return fault
        prefixes = (fault.location[:length] for length in range(len(fault.location), -1, -1))
        return fault._replace(file=self.file, line=next((self.lines[at] for at in prefixes if at in self.lines), 1))


def shown_path(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def read_yaml(path: Path) -> Document:
    return parse_yaml(read_bytes(path), shown_path(path))


def read_bytes(path: Path) -> bytes:
    shown = shown_path(path)
    try:
        with path.open("rb") as file:
            source = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise CrewError([Fault((), f"cannot be read: {error.strerror}", shown)]) from None
    except ValueError:
        raise CrewError([Fault((), "no file can have this name", shown)]) from None
    if len(source) > MAX_BYTES:
        raise CrewError([Fault((), "it is over the limit of 2 MB", shown)])
    return source


def parse_yaml(source: bytes, shown: str) -> Document:
    try:
        return _Builder(Document(shown), source).build()
    except yaml.MarkedYAMLError as error:
        raise CrewError(_syntax_faults(error, source, shown)) from None
    except yaml.reader.ReaderError as error:
        line = source[: error.position].count(b"\n") + 1
        raise CrewError([Fault((), f"{error.reason}; save the file as UTF-8 text", shown, line)]) from None


def _syntax_faults(error: yaml.MarkedYAMLError, source: bytes, file: str) -> list[Fault]:
    assert error.problem_mark
    if "nesting depth" in str(error.problem):  # the parser reads ahead, and may meet its own limit first
        return [Fault((), TOO_DEEP, file, error.problem_mark.line + 1)]
    lines = [text.decode(errors="replace") for text in source.replace(b"\0", b"").splitlines()]  # NULs: UTF-16
    line = error.problem_mark.line + 1
    for slip, problem in SLIPS.items():
        found = [number for number, text in enumerate(lines, 1) if number >= line - 1 and re.match(slip, text)]
        if found and found[0] <= line:
            return [Fault((), problem, file, number) for number in found[:20]]
    began = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
    remedy = "check the indentation, and put quotes around text that holds ': ', braces or brackets"
    return [Fault((), f"not valid YAML: {error.problem}{began}; {remedy}", file, min(line, len(lines)))]


def _scalar(event: yaml.ScalarEvent) -> Any:
    """Only what reads back as it was typed becomes a number, so `no`, `on`, `007` and `1.10` stay text."""
    text = event.value
    if event.style or event.tag:
        return text
    if match := NUMBER.fullmatch(text):
        number = float(text) if match[2] else int(text)
        return number if str(number) == text else text
    return WORDS.get(text, text)


class _Builder:
    def __init__(self, document: Document, source: bytes) -> None:
        self.document = document
        self.events = yaml.parse(source, Loader=yaml.CBaseLoader)
        self.anchors: dict[str, tuple[Any, int, int, int]] = {}
        self.nodes = self.characters = self.deepest = 0

    def build(self) -> Document:
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                value = self.node(event, ())
                if value is not None and self.document.data is not None:
                    raise self.refusal(event, "a second document starts here; remove the '---' above")
                self.document.data = self.document.data or value
        return self.document

    def node(self, event: Any, at: Location) -> Any:
        self.document.lines.setdefault(at, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.refusal(event, f"*{event.anchor} refers to no finished anchor; if it is text, quote it")
            value, nodes, characters, height = self.anchors[event.anchor]
            self.count(event, nodes, characters, len(at) + height)
            return value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            problem = f"the tag '{event.tag}' has no meaning here; put quotes around text that starts with '!'"
            self.document.faults.append(Fault(at, problem, self.document.file, event.start_mark.line + 1))
        nodes, characters, deepest = self.nodes, self.characters, self.deepest
        self.deepest = 0
        self.count(event, 1, len(getattr(event, "value", "")), len(at))
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.node(item, (*at, index)) for index, item in enumerate(self.until(yaml.SequenceEndEvent))]
        else:
            value = self.mapping(at)
        if event.anchor:
            self.anchors[event.anchor] = value, self.nodes - nodes, self.characters - characters, self.deepest - len(at)
        self.deepest = max(deepest, self.deepest)
        return value

    def mapping(self, at: Location) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self.until(yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self.refusal(event, "a key must be plain text; put quotes around text that starts with '{'")
            key, line = event.value, event.start_mark.line + 1  # type: ignore[union-attr]
            first = self.document.lines.setdefault((*at, key), line)
            value = self.node(next(self.events), (*at, key))
            if key == "<<":
                for part in value if isinstance(value, list) else [value]:
                    if not isinstance(part, dict):
                        raise self.refusal(event, "`<<` merges a mapping, such as *defaults")
                    merged = part | merged
            elif key in own:
                problem = f"duplicate key '{key}', first given on line {first}; rename or remove one"
                self.document.faults.append(Fault(at, problem, self.document.file, line))
            else:
                own[key] = value
        return merged | own

    def until(self, end: type) -> Any:
        while not isinstance(event := next(self.events), end):
            yield event

    def count(self, event: Any, nodes: int, characters: int, depth: int) -> None:
        self.nodes += nodes
        self.characters += characters
        self.deepest = max(self.deepest, depth)
        if self.nodes > MAX_NODES:
            raise self.refusal(event, f"it is over the limit of {MAX_NODES:,} nodes, counting aliases")
        if self.characters > MAX_CHARACTERS:
            raise self.refusal(event, "it is over the limit of 20 MB of text, counting aliases")
        if depth > MAX_DEPTH:
            raise self.refusal(event, TOO_DEEP)

    def refusal(self, event: Any, problem: str) -> CrewError:
        return CrewError([Fault((), problem, self.document.file, event.start_mark.line + 1)])
