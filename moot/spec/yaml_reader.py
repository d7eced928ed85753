"""Reads a YAML file into plain data, remembering the line of each key, within fixed limits."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from moot.core.charsets import HAS_NULS
from moot.core.errors import CrewError, Fault, Location
from moot.spec import lookalikes

MAX_BYTES = 2_000_000
MAX_DEPTH = 50
MAX_NODES = 100_000
MAX_CHARACTERS = 20_000_000  # after aliases
TOO_DEEP = f"it is over the limit of {MAX_DEPTH} levels of nesting"

WORDS = {"true": True, "True": True, "false": False, "False": False, "null": None, "~": None, "": None}
NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?")

# What pasting and typing leave in a file, and the parser's own words would not point to.
TYPOS = {
    r"^ *\t": "a tab indents this line; YAML takes only spaces",
    r"^```": "this line is a Markdown fence; remove it",
}
MAX_TYPOS = 20
LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")


@dataclass
class Document:
    """A YAML file's data, with the line of each value."""

    file: str
    data: Any = None
    lines: dict[Location, int] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    suspects: dict[Location, tuple[int, str]] = field(default_factory=dict)  # the line of a look-alike, and which

    def locate(self, fault: Fault) -> Fault:
        """A fault, with its file and line."""
        if fault.file:
            return fault
        prefixes = (fault.location[:length] for length in range(len(fault.location), -1, -1))
        at = next((at for at in prefixes if at in self.lines), ())
        if at in self.suspects:
            line, character = self.suspects[at]
            return Fault(fault.location, f"{fault.message}; {lookalikes.described(character)}", self.file, line)
        return fault._replace(file=self.file, line=self.lines.get(at, 1))


def shown_path(path: Path) -> str:
    """A path as messages give it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def read_yaml(path: Path) -> Document:
    """Read a YAML file. Raises CrewError."""
    return parse_yaml(read_bytes(path), shown_path(path))


def read_bytes(path: Path) -> bytes:
    """A file that is within the limit on size. Raises CrewError."""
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
    """Read YAML from bytes. `shown` is the file's name in messages. Raises CrewError."""
    builder = _Builder(Document(shown), source)
    try:
        document = builder.build()
    except yaml.MarkedYAMLError as error:
        raise CrewError(builder.typos or _syntax_faults(error, source, shown, builder.last_line)) from None
    except yaml.reader.ReaderError as error:
        line = source[: error.position].count(b"\n") + 1
        cause = HAS_NULS if "\0" in text_of(source) else error.reason
        raise CrewError([Fault((), f"{cause}; save the file as UTF-8 text", shown, line)]) from None
    if builder.typos:  # the file's shape is not what it looks like, so other faults would mislead
        raise CrewError(builder.typos)
    return document


def text_of(source: bytes) -> str:
    """The bytes decoded as the YAML parser decodes them."""
    is_wide = source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return source.decode("utf-16" if is_wide else "utf-8-sig", "replace")


def _syntax_faults(error: yaml.MarkedYAMLError, source: bytes, file: str, last_read: int) -> list[Fault]:
    """`last_read` is the line on which the last thing that parsed began."""
    assert error.problem_mark
    if "nesting depth" in str(error.problem):  # the parser reads ahead, and may meet its own limit first
        return [Fault((), TOO_DEEP, file, error.problem_mark.line + 1)]
    lines = LINE_BREAK.split(text_of(source).removesuffix("\n").removesuffix("\r"))
    line = error.problem_mark.line + 1
    for typo, problem in TYPOS.items():
        found = [number for number, text in enumerate(lines, 1) if number >= line - 1 and re.match(typo, text)]
        if found and found[0] <= line:
            return [Fault((), problem, file, number) for number in found[:MAX_TYPOS]]
    if faults := _lookalike_faults(lines, range(last_read, min(line, len(lines)) + 1), file):
        return faults
    began = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
    remedy = "check the indentation, and put quotes around text that holds ': ', braces or brackets"
    return [Fault((), f"not valid YAML: {error.problem}{began}; {remedy}", file, min(line, len(lines)))]


def _lookalike_faults(lines: list[str], near: range, file: str) -> list[Fault]:
    """The lines near a syntax error whose look-alikes cause it: with plain characters there, the parser gets past."""
    odd = [
        number
        for number, text in enumerate(lines[: near.stop - 1], 1)
        if (lookalikes.ANY if number in near else lookalikes.IN_INDENT).search(text)
    ]
    if not odd:
        return []
    nearest = [[number] for number in reversed(odd[-3:])]  # each is tried alone, before all are together
    for blamed in [*nearest, odd]:
        mended = list(lines)
        for number in blamed:
            mended[number - 1] = lookalikes.mended(lines[number - 1])
        if _parses_past(near.stop - 1, mended):
            characters = {number: lookalikes.ANY.findall(lines[number - 1])[0] for number in blamed[:MAX_TYPOS]}
            return [Fault((), lookalikes.described(each), file, number) for number, each in characters.items()]
    return []


def _parses_past(line: int, lines: list[str]) -> bool:
    try:
        for _ in islice(yaml.parse("\n".join(lines), Loader=yaml.CBaseLoader), 3 * MAX_NODES):
            pass
    except yaml.MarkedYAMLError as error:
        marks = [error.problem_mark, error.context_mark if "scanning" in str(error.context) else None]
        return all(mark.line >= line for mark in marks if mark)
    except yaml.YAMLError:
        return False
    return True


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
        self.typos: list[Fault] = []
        self.last_line = 1

    def build(self) -> Document:
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                value = self.node(event, ())
                if value is not None and self.document.data is not None:
                    raise self.refusal(event, "a second document starts here; remove the '---' above")
                self.document.data = self.document.data or value
        return self.document

    def node(self, event: Any, at: Location) -> Any:
        self.last_line = event.start_mark.line + 1
        own_line = self.document.lines.setdefault(at, self.last_line) != self.last_line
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
            self.look_at(event, at, lookalikes.AFTER_DASH if own_line else None)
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
            self.last_line = line
            self.look_at(event, (*at, key), lookalikes.IN_KEY)
            if suspect := self.document.suspects.get((*at, key)):  # its mapping may be said to lack this key
                self.document.suspects.setdefault(at, suspect)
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

    def look_at(self, event: Any, at: Location, typo: re.Pattern[str] | None) -> None:
        """Note a look-alike in unquoted text. Unless `typo` finds it, it is named only if the text proves faulty."""
        if event.style or event.value.isascii():
            return
        line = event.start_mark.line + 1
        if typo and (character := lookalikes.found_by(typo, event.value)):
            self.typos.append(Fault((), lookalikes.described(character), self.document.file, line))
        elif character := lookalikes.found_by(lookalikes.AFTER_KEY, event.value):
            self.document.suspects.setdefault(at, (line, character))
        elif character := lookalikes.found_by(lookalikes.AT_EDGE, event.value):
            is_first = event.value.startswith(character)
            self.document.suspects.setdefault(at, (line if is_first else event.end_mark.line + 1, character))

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
