"""The text of one part of an Office file. Word and PowerPoint give their paragraphs and tables the same names."""

from __future__ import annotations

from collections.abc import Iterator

from moot.documents.document import Document
from moot.documents.equations import Equation
from moot.documents.numbering import Numbering
from moot.documents.office import Attributes, Package, Reader
from moot.documents.text_runs import FormField, RunStyle, joined, symbol

CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
JOINERS = {"cell": " ", "row": " | "}
FORM_FIELDS = ("checkBox", "ddList")
NOT_READ = {
    "pic": "a picture",
    "imagedata": "a picture",
    "chart": "a chart",
    "OLEObject": "an embedded file",
    "oleObj": "an embedded file",
    "altChunk": "an embedded file",
}
DESCRIBED = ("pic", "sp", "graphicFrame", "drawing")
UNSEEN = ("Fallback", "moveFrom", "pPrChange")  # each repeats what stands elsewhere, or once stood


def text_in(package: Package, part: str, document: Document) -> str:
    """A part's text. What cannot be read of it is recorded in the document."""
    package.read(part, paragraphs := Paragraphs(document))
    return paragraphs.text


def diagrams_in(package: Package, part: str, document: Document) -> Iterator[str]:
    """The words of each SmartArt diagram in a part."""
    for diagram in package.linked(part, "diagramData"):
        if words := "; ".join(filter(None, text_in(package, diagram, document).splitlines())):
            yield f"Diagram: {words}"


class Paragraphs(Reader):
    """Collects a line for each paragraph and table row, with equations, text boxes and tracked insertions."""

    def __init__(self, document: Document, numbering: Numbering | None = None) -> None:
        super().__init__()
        self._document, self._numbering = document, numbering
        self._listing: dict[str, str] = {}  # what the latest paragraph says of the list that it is in
        self._pieces: list[list[str]] = [[]]  # of the whole, then of each row, cell and paragraph that is open
        self._paragraphs = 0  # how many are open
        self._skip_below = 0  # the depth of the element that is being passed over, if any
        self._equation: Equation | None = None
        self._style, self._field = RunStyle(), FormField()  # the latest of each
        self._description = ""  # what its author says of the latest picture or shape
        self._author = ""  # of a comment that has just begun
        self.deleted: list[str] = []  # by each tracked change
        self.has_changes = self.is_hidden = False

    @property
    def text(self) -> str:
        """All that has been read."""
        return "\n".join(self._pieces[0]).strip()

    def opened(self, name: str, attributes: Attributes) -> None:
        if name in ("docPr", "cNvPr") and attributes.get("descr"):
            self._description = attributes["descr"]
        if self._skip_below:
            return
        if self._equation:
            self._equation.opened(attributes.get("val"))
        elif name in UNSEEN or name in NOT_READ or _is_slide_number(name, attributes):
            self._skip_below = len(self.path)
        elif name == "oMath":
            self._equation = Equation()
        elif self._unit(name):
            self._pieces.append([self._author] if self._author else [])
            self._author = ""
        elif name in CHARACTERS and self.path[-2] in ("r", "p"):
            self._add(CHARACTERS[name])
        elif name == "p":  # in a text box
            self._add("\n")
        else:
            self._notice(name, attributes)
        if name == "p":
            self._paragraphs += 1

    def data(self, text: str) -> None:
        if self._skip_below:
            return
        if self.path[-1] == "t" and self._equation:
            self._equation.add(text)
        elif self.path[-1] == "t":
            self._add(self._style.applied(text))
        elif self.path[-1] == "delText" and self.deleted:
            self.deleted[-1] += text

    def closed(self, name: str) -> None:
        if len(self.path) == self._skip_below and name in NOT_READ:
            self._pieces[-1].append(self._document.leave_out(NOT_READ[name], self._description))
        if name in DESCRIBED:
            self._description = ""
        if self._skip_below:
            if len(self.path) == self._skip_below:
                self._skip_below = 0
            return
        if name == "p":
            self._paragraphs -= 1
        if self._equation and not self._equation.is_whole:
            self._equation.closed(name)
        elif self._equation:
            self._pieces[-1].append(self._equation.text + (" " if self.path[-2] == "oMathPara" else ""))
            self._equation = None
        elif name == "pPr" and self._listing and self._numbering:
            self._add(self._numbering.next_label(self._listing))
            self._listing = {}
        elif name == "r":
            self._style = RunStyle()
        elif name in FORM_FIELDS:
            self._add(self._field.shown(name))
            self._field = FormField()
        elif name == "txbxContent":
            self._add("\n")
        elif unit := self._unit(name):
            pieces = self._pieces.pop()
            text = joined(pieces) if unit == "paragraph" else JOINERS[unit].join(pieces)
            self._pieces[-1].append(text.strip() if unit == "cell" else text)

    def _notice(self, name: str, attributes: Attributes) -> None:
        """What an element with no text of its own says of the text around it."""
        if name == "comment" and attributes.get("author"):
            self._author = f"{attributes['author']}: "
        elif name == "r":
            self._style = RunStyle()
        elif ["r", "rPr"] in (self.path[-2:], self.path[-3:-1]):
            self._style.notice(name, attributes)
        elif len(self.path) > 1 and self.path[-2] in FORM_FIELDS:
            self._field.notice(name, attributes)
        elif name == "sym" and "char" in attributes:
            self._add(symbol(attributes) or self._document.leave_out("a symbol"))
        elif name in ("pStyle", "numId", "ilvl"):
            self._listing[name] = attributes.get("val", "")
        elif name == "sld":
            self.is_hidden = attributes.get("show") in ("0", "false")
        elif name in ("ins", "del", "moveTo"):
            self.has_changes = True
            if name == "del":
                self.deleted.append("")

    def _unit(self, name: str) -> str | None:
        """What this element is, if it gathers text. Within a paragraph, all text is that paragraph's."""
        if self._paragraphs:
            return None
        if name in ("tc", "sdt") and self.path[-2] == "tr":
            return "cell"
        return {"p": "paragraph", "tr": "row"}.get(name)

    def _add(self, text: str) -> None:
        if self._paragraphs:
            self._pieces[-1].append(text)


def _is_slide_number(name: str, attributes: Attributes) -> bool:
    """It is left out, since the slide's mark gives it already."""
    return name == "fld" and attributes.get("type") == "slidenum"
