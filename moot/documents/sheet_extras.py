"""What a sheet's XML holds that openpyxl passes over when it only reads: print headers, and pictures in cells."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from moot.documents.office import Attributes, Package, Reader

SIGNS = re.compile(rb'(?:odd|even|first)(?:Header|Footer)| vm="')
MARGIN = re.compile(r"(?:odd|even|first)(Header|Footer)")
# A font, a size, a colour, or a letter for a style, a side of the page or a field such as the page's number.
CODE = re.compile(r'&(?:"[^"]*"|\d+|K[0-9A-Fa-f+-]{6}|.)')


class SheetExtras(Reader):
    """Reads one sheet's extras. `pictures` has the cells, such as `B2`, that hold one or some other rich value."""

    def __init__(self, package: Package, part: str | None) -> None:
        super().__init__()
        self.pictures: set[str] = set()
        self._margins: dict[str, str] = defaultdict(str)
        if part and package.holds(part, SIGNS):  # a large sheet is slow to parse again
            package.read(part, self)

    def margins(self) -> Iterator[str]:
        """A line for each header and footer."""
        for name, text in self._margins.items():
            if words := " ".join(CODE.sub(_in_place_of, text).split()):
                yield f"{name[-6:]}: {words}"

    def opened(self, name: str, attributes: Attributes) -> None:
        if name == "c" and "vm" in attributes and attributes.get("t") == "e":
            self.pictures.add(attributes.get("r", ""))

    def data(self, text: str) -> None:
        if MARGIN.fullmatch(self.path[-1]):
            self._margins[self.path[-1]] += text


def _in_place_of(code: re.Match[str]) -> str:
    if code[0] == "&&":
        return "&"
    return " " if code[0] in ("&L", "&C", "&R", "&P", "&N") else ""
