"""The numbers that Word puts before clauses and the items of lists. They are not in the text, but counted anew."""

from __future__ import annotations

import re
from collections import defaultdict

from moot.documents.office import Attributes, Package, Reader

LEVELS = 9
LONGEST_LABEL = 50
ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}
SETTINGS = ("start", "numFmt", "lvlText", "isLgl", "startOverride", "abstractNumId", "numId", "ilvl", "basedOn")

Settings = dict[str, str]


class Numbering:
    """The lists of one Word file, and how far each has counted."""

    def __init__(self, package: Package) -> None:
        self._defined = _Definitions()
        if lists := package.linked(package.main, "numbering"):
            for part in (*lists, *package.linked(package.main, "styles")):
                package.read(part, self._defined)
        self._counts: dict[str, dict[int, int]] = defaultdict(dict)  # by the pattern that lists share, and level
        self._begun: set[tuple[str, int]] = set()

    def next_label(self, paragraph: Settings) -> str:
        """Such as `3.2 `, or nothing. `paragraph` has its own `pStyle`, `numId` and `ilvl`."""
        settings = self._of_style(paragraph.get("pStyle", "")) | paragraph
        id, level = settings.get("numId", ""), min(_whole(settings.get("ilvl"), 0), LEVELS - 1)
        if not (own := self._level(id, level)):
            return ""
        counts = self._counts[self._pattern(id)]
        counts[level] = counts[level] + 1 if level in counts else _whole(own.get("start"), 0)
        if "startOverride" in own and (id, level) not in self._begun:
            counts[level] = _whole(own["startOverride"], 1)
        self._begun.add((id, level))
        for deeper in range(level + 1, LEVELS):
            counts.pop(deeper, None)
        if own.get("numFmt") == "bullet":
            return "- "

        def number(placeholder: re.Match[str]) -> str:
            outer = self._level(id, at := int(placeholder[1]) - 1)
            count = counts.setdefault(at, _whole(outer.get("start"), 0))
            return _written(count, "decimal" if "isLgl" in own else outer.get("numFmt", ""))

        label = re.sub(r"%([1-9])", number, own.get("lvlText", "")[:LONGEST_LABEL])
        return f"{label} " if label else ""

    def _pattern(self, id: str) -> str:
        return self._defined.found.get(("num", id, ""), {}).get("abstractNumId", "")

    def _level(self, id: str, level: int) -> Settings:
        found = self._defined.found
        return found.get(("abstractNum", self._pattern(id), str(level)), {}) | found.get(("num", id, str(level)), {})

    def _of_style(self, name: str) -> Settings:
        settings: Settings = {}
        for _ in range(LEVELS):  # styles may be based on each other in a circle
            style = self._defined.found.get(("style", name, ""), {})
            settings, name = style | settings, style.get("basedOn", "")
        return settings


class _Definitions(Reader):
    """Collects the settings of each list, pattern and style, by its kind, its id and its level."""

    def __init__(self) -> None:
        super().__init__()
        self.found: dict[tuple[str, str, str], Settings] = {}
        self._at = "", "", ""

    def opened(self, name: str, attributes: Attributes) -> None:
        if name in ("abstractNum", "num", "style"):
            self._at = name, attributes.get(f"{name}Id", ""), ""
        elif name in ("lvl", "lvlOverride"):
            self._at = *self._at[:2], attributes.get("ilvl", "0")
        elif name in SETTINGS and self._at[1]:
            self.found.setdefault(self._at, {})[name] = attributes.get("val", "")


def _whole(text: str | None, default: int) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 9 else default


def _written(count: int, style: str) -> str:
    """Any style but letters and Roman numerals is written in digits."""
    if style.endswith("Letter") and 0 < count < 800:
        text = chr(ord("a") + (count - 1) % 26) * (1 + (count - 1) // 26)
    elif style.endswith("Roman") and 0 < count < 4000:
        text = ""
        for letters, value in ROMAN.items():
            times, count = divmod(count, value)
            text += letters * times
    else:
        return f"{count:02}" if style == "decimalZero" else str(count)
    return text.upper() if style.startswith("upper") else text
