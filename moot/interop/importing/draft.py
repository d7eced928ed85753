"""A crew file in the making, with notes on what could not be carried over."""

from __future__ import annotations

import os
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from moot.core.errors import CrewError, Fault, Location
from moot.core.messages import well_formed
from moot.core.secrets import without_keys
from moot.core.templates import PATH
from moot.interop.importing.files import unique
from moot.runtime.crew import Crew
from moot.spec.loading import load_document
from moot.spec.yaml_reader import MAX_BYTES, parse_yaml
from moot.views.text import clean, visible

WIDTH = 110
REMOVED = "KEY_REMOVED"
ORDER = ("name", "description", "model", "inputs", "tools", "agents", "protocol", "budget")
OPTIONAL_KEYS = ("model", "output", "save_to", "budget")  # a crew still runs without one of these


@dataclass
class Draft:
    """The crew that will be written to `target`, with its notes and any files that go with it."""

    target: Path
    origin: str = ""
    crew: dict[str, Any] = field(default_factory=dict)
    notes: dict[tuple[Location, str], None] = field(default_factory=dict)
    files: dict[Path, str] = field(default_factory=dict)  # to be written beside it
    _no_effect: dict[str, None] = field(default_factory=dict)

    def note(self, at: Location, text: str, *, once: bool = False) -> None:
        """Add a comment for the user at a place in the crew. With `once`, not if another place has it."""
        text = visible(" ".join(clean(without_keys(text, REMOVED)).split()))
        if not once or all(text != earlier for _, earlier in self.notes):
            self.notes[at, text] = None

    def leave_out(
        self, at: Location, settings: Mapping[str, Any], remedies: Mapping[str, str], no_effect: Collection[str]
    ) -> None:
        """Note each setting that is switched on. Those in `no_effect` change nothing that a crew says or does."""
        for key in (key for key, value in settings.items() if value not in (None, False, "", [], {})):
            if key in no_effect:
                self._no_effect[key] = None
            else:
                self.note(at, f"`{key}` is left out: {remedies.get(key, 'Moot has no such setting; do without it')}.")

    def relative_path(self, path: Path) -> str:
        """A path as the crew file must write it."""
        relative = Path(os.path.relpath(path, self.target.resolve().parent)).as_posix()
        return relative if relative.partition("/")[0] in (".", "..") else f"./{relative}"

    def add_file_tool(self, name: str, root: Path, crew: dict[str, Any]) -> None:
        """Declare one of the file tools in `crew`, confined to `root`."""
        crew.setdefault("tools", {})[name] = {"use": name, "root": self.relative_path(root)}

    def loadable(self) -> Draft:
        """Leave out each setting that Moot would refuse, or else refuse the import before anything is written."""
        while faults := self._faults():
            mended = [fault for fault in faults if self._do_without(fault)]
            if not mended:
                problems = (without_keys(str(Fault(fault.location, fault.message)), REMOVED) for fault in faults)
                raise CrewError(Fault((), f"the crew would not load: {each}; fix its source") for each in problems)
        return self

    def _faults(self) -> list[Fault]:
        try:
            if len(source := self.render()[0].encode()) > MAX_BYTES:
                return [Fault((), "it is over the limit of 2 MB")]
            load_document(Crew, parse_yaml(source, str(self.target)), self.target.resolve())
        except CrewError as error:
            return error.faults
        return []

    def _do_without(self, fault: Fault) -> bool:
        owner: Any = self.crew
        with suppress(LookupError, TypeError):  # it went with an earlier fault
            for depth, key in enumerate(at := fault.location):
                if key in OPTIONAL_KEYS and at[depth - 1 : depth] not in (("agents",), ("inputs",)):
                    del owner[key]
                    self.note(at[:depth], f"Its `{key}` is left out ({fault.message}). Set it here.")
                    return True
                owner = owner[key]
        return False

    def render(self) -> tuple[str, list[Fault]]:
        """The file, with each note as a comment above its place, and the notes with their lines."""
        if self._no_effect:
            self.note((), f"Left out, with nothing to do, since Moot has its own way: {', '.join(self._no_effect)}.")
        data = self._keyless(ordered(self.crew), ())
        body = yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=WIDTH)
        document, above = parse_yaml(body.encode(), str(self.target)), defaultdict(list)
        for at, text in self.notes:
            above[document.locate(Fault(at, text)).line].append(text)
        lines = [f"# Imported from {self.origin}. Each NOTE is something that did not carry over as it was."]
        placed = []
        for number, line in enumerate(body.split("\n"), 1):
            margin = line[: len(line) - len(line.lstrip())]
            for text in above[number]:
                placed.append(Fault((), text, str(self.target), len(lines) + 1))
                lines += [f"{margin}# {part}" for part in textwrap.wrap(f"NOTE: {text}", WIDTH, break_on_hyphens=False)]
            lines.append(line)
        return "\n".join(lines), placed

    def _keyless(self, value: Any, at: Location) -> Any:
        if isinstance(value, dict):
            return {well_formed(key): self._keyless(part, (*at, key)) for key, part in value.items()}
        if isinstance(value, list):
            return [self._keyless(part, (*at, index)) for index, part in enumerate(value)]
        if isinstance(value, str) and (kept := without_keys(value, REMOVED)) != value:
            self.note(at, f"A key in this text became {REMOVED}. Give keys to tools through the environment.")
            value = kept
        return well_formed(value) if isinstance(value, str) else value


def ordered(crew: Mapping[str, Any]) -> dict[str, Any]:
    """A crew's keys that have a value, in the order that a person would write them."""
    return {key: crew[key] for key in ORDER if crew.get(key)}


def share_model(crew: dict[str, Any], agents: Collection[dict[str, Any]]) -> None:
    """If each of these agents names a model, the commonest becomes the crew's."""
    if agents and all("model" in agent for agent in agents):
        commonest = Counter(repr(agent["model"]) for agent in agents).most_common(1)[0][0]
        for agent in agents:
            if repr(agent["model"]) == commonest:
                crew["model"] = agent.pop("model")


def name_for(name: object, taken: Collection[str] = ()) -> str:
    """A valid name for an agent, a step or an input, which is not taken."""
    word = re.sub(r"[^\w-]+", "_", str(name).strip()).strip("_-")[:60] or "unnamed"
    return unique(f"n{word}" if word[0].isdecimal() else word, taken)


def tidy(text: object) -> str:
    """Without the spaces at the ends of lines, which would stop YAML from showing it as a block."""
    return "\n".join(line.rstrip() for line in clean(str(text)).strip().split("\n"))


def literal(text: object) -> str:
    """A template that gives this very text."""
    return re.sub(rf"\{{{PATH}\}}", r"{\g<0>}", tidy(text))


class _Dumper(yaml.SafeDumper):
    """Writes YAML as a person would: long text in blocks, short lists on one line, and no aliases."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_data(self, data: Any) -> Any:
        node: Any = super().represent_data(data)
        if isinstance(data, str) and ("\n" in data or len(data) > WIDTH - 20):
            node.style = "|" if "\n" in data else ">"
        elif isinstance(data, list | dict) and len(shown := repr(data)) < 80 and "\\n" not in shown:
            parts = data.values() if isinstance(data, dict) else data
            node.flow_style = not any(
                isinstance(part, dict) or (isinstance(part, str) and " " in part) for part in parts
            )
        return node
