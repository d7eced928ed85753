"""The pages of a PDF: their text, what has been filled in or written on them, and which are scans."""

from __future__ import annotations

import io
import logging
import time
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from moot.documents.document import Document, Section, Unreadable, note
from moot.documents.drawings import Shapes
from moot.documents.layout import laid_out
from moot.documents.positions import Piece, positions_in

QUIET = logging.NullHandler()
FEW_SEGMENTS = 30  # as in the background or border of a blank page
LITTLE_TEXT = 200  # characters, such as the line that a scanner's app stamps on each page
USUAL_AREA = 595.0 * 842  # of a page, in points
MOST_PARENTS = 20  # of a form's field
FIELD_LINE = 16  # the height, in points, of the first line of a field
NOT_TICKED = "not ticked"
NOT_REMARKS = ("/Widget", "/Link", "/Popup")


def read_pdf(data: bytes, seconds: float) -> Document:
    """A section for each page. Raises Unreadable, or anything at all if the file is damaged."""
    from pypdf import PdfReader
    from pypdf.errors import DependencyError, FileNotDecryptedError

    logging.getLogger("pypdf").addHandler(QUIET)  # or it prints each flaw that it reads past
    document, deadline = Document(), time.monotonic() + seconds
    try:
        reader = PdfReader(io.BytesIO(data))
        pages = [_Page(page, document, deadline, seconds) for page in reader.pages]
        unread = [document.leave_out(kind) for kind in _unread_parts(reader.root_object)]
    except (FileNotDecryptedError, DependencyError):
        raise Unreadable("the PDF is encrypted", "save a copy with no password or protection") from None
    if not pages:
        raise Unreadable("the PDF has no pages", "save a new copy of it")
    has_text = any(page.text or page.added for page in pages)
    texts = _lines_of(pages, data, document, deadline)
    for number, (page, lines) in enumerate(zip(pages, texts, strict=True), 1):
        if page.is_scan or not has_text:
            document.scans.append(number)
            lines.append(note("this page is a scan, whose words are not in this text"))
        elif page.pictures:
            lines.append(document.leave_out("a picture"))
        if page.shapes.has_drawing and number not in document.scans[-1:]:
            lines.append(document.leave_out("a chart or drawing"))
        if number == len(pages):
            lines += unread
        text = "\n".join(filter(None, lines)) or note("this page is blank")
        document.sections.append(Section(f"page {number}", text))
    return document


def _lines_of(pages: list[_Page], data: bytes, document: Document, deadline: float) -> list[list[str]]:
    """Places take longer to read than text, so a file that has no time left for them is still read."""
    texts = []
    with positions_in(data) as positions:
        for index, page in enumerate(pages):
            if time.monotonic() > deadline:
                texts.append([*page.lines([]), document.leave_out("the layout of a page that there was no time for")])
            else:
                texts.append(page.lines(positions.on_page(index) if page.text else []))
    return texts


class _Page:
    """One page, read. `pictures` has the share of the page that each of its pictures covers."""

    def __init__(self, page: Any, document: Document, deadline: float, seconds: float) -> None:
        self._deadline, self._seconds = deadline, seconds
        self._area, self._picture_names = USUAL_AREA, set[str]()
        with suppress(Exception):  # a flaw in these does not keep the text from being read
            self._picture_names.update(_pictures_in(page, set()))
            self._area = abs(float(page.mediabox.width * page.mediabox.height)) or USUAL_AREA
        self.shapes = Shapes()
        self.pictures: list[float] = []
        self.text: str = page.extract_text(visitor_operand_before=self._visit).strip()
        self.added: dict[str, None] = {}  # lines. The buttons of one field each give the same
        self._values: list[Piece] = []  # those of the lines that have a place
        annotations = _get(page, "/Annots")
        for annotation in annotations if isinstance(annotations, list) else ():
            self._check_time()
            try:
                if line := _line_for(annotation.get_object()):
                    self.added[line] = None
                    self._values += _placed(line, annotation.get_object())
            except Exception:  # on a damaged one, the parser may raise anything
                self.added[document.leave_out("a damaged field or comment")] = None

    @property
    def is_scan(self) -> bool:
        """Whether what it says is only to be seen: as a picture, or as letters that are drawn and not written."""
        if not self.text:
            return self.shapes.segments > FEW_SEGMENTS or bool(self.pictures)
        return len(self.text) < LITTLE_TEXT and sum(self.pictures) > 0.5

    def lines(self, pieces: list[Piece]) -> list[str]:
        """Its text and what is added to it, laid out by where its `pieces` stand if they are all of the text."""
        is_whole = pieces and not _letters(self.text) - _letters("".join(piece.text for piece in pieces))
        if is_whole and (text := laid_out(pieces, self._values)):
            placed = {value.text for value in self._values}
            return [text, *(line for line in self.added if line not in placed)]
        in_order = [value.text for value in sorted(self._values, key=lambda value: (-value.middle, value.left))]
        return [self.text, *dict.fromkeys([*in_order, *self.added])]

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise Unreadable(f"the PDF takes over {self._seconds} s to read", "split it")

    def _visit(self, operator: bytes, operands: Any, matrix: list[float], _: Any) -> None:
        self._check_time()
        self.shapes.notice(operator, operands)
        if operator == b"INLINE IMAGE" or (operator == b"Do" and self._picture_names.intersection(operands[:1])):
            self.pictures.append(abs(matrix[0] * matrix[3] - matrix[1] * matrix[2]) / self._area)


def _letters(text: str) -> Counter[str]:
    return Counter(filter(str.isalnum, unicodedata.normalize("NFKC", text)))


def _placed(line: str, annotation: Any) -> Iterator[Piece]:
    """A field's value, or text that is typed over the page. Of a field's buttons, the one that is on has its place."""
    box = _get(annotation, "/Rect")
    is_passed_over = _get(annotation, "/AS") == "/Off" and not line.endswith(NOT_TICKED)
    if _get(annotation, "/Subtype") in ("/Widget", "/FreeText") and isinstance(box, list) and not is_passed_over:
        corners = [float(each.get_object()) for each in box]
        (left, right), (bottom, top) = sorted(corners[::2]), sorted(corners[1::2])
        middle = (top + bottom) / 2 if top - bottom < 2 * FIELD_LINE else top - FIELD_LINE / 2
        yield Piece(line, left, right, middle, FIELD_LINE)


def _get(node: Any, *keys: str) -> Any:
    """What lies under these keys, or None. Any entry may be missing, null or a reference."""
    for key in keys:
        node = node[key] if isinstance(node, dict) and key in node else None
    return node if isinstance(node, dict | list | str | bytes | int | float) else None


def _pictures_in(holder: Any, seen: set[int]) -> Iterator[str]:
    """The names of the pictures that a page may draw, also by way of the groups that it draws."""
    objects = _get(holder, "/Resources", "/XObject")
    if not isinstance(objects, dict) or id(objects) in seen:
        return
    seen.add(id(objects))
    for name in objects:
        if _get(objects, name, "/Subtype") == "/Image":
            yield name
        else:
            yield from _pictures_in(_get(objects, name), seen)


def _line_for(annotation: Any) -> str | None:
    """A field that is filled in, or a remark. They lie over the page, and are not in its text."""
    kind, words = _get(annotation, "/Subtype"), _words(_get(annotation, "/Contents"))
    if kind == "/Widget":
        return _field(annotation)
    if kind in NOT_REMARKS or not words:
        return None
    return words if kind == "/FreeText" else f"Comment: {words}"


def _field(widget: Any) -> str | None:
    """As `name: value`. A field has from its parents whatever it does not say itself."""
    family = [widget]
    while (parent := _get(family[-1], "/Parent")) and len(family) < MOST_PARENTS:
        family.append(parent)

    def inherited(key: str) -> Any:
        return next((value for each in family if (value := _get(each, key)) is not None), None)

    name = _words(inherited("/TU")) or ".".join(filter(None, (_words(_get(each, "/T")) for each in reversed(family))))
    value, kind = inherited("/V"), inherited("/FT")
    if kind == "/Sig":
        return f"{name}: {note('this field is signed')}" if value else None
    if kind == "/Btn":
        state = _words(value).removeprefix("/")
        return f"{name}: {NOT_TICKED if state == 'Off' else state}" if state else None
    # A list may show other words than the code that it stores.
    options = (option.get_object() for option in inherited("/Opt") or ())
    shown = {_words(option[0]): _words(option[-1]) for option in options if isinstance(option, list) and option}
    chosen = [_words(each) for each in value] if isinstance(value, list) else [_words(value)]
    words = ", ".join(shown.get(each, each) for each in chosen)
    return f"{name}: {words}" if words else None


def _words(value: Any) -> str:
    value = value.get_object() if hasattr(value, "get_object") else value
    if hasattr(value, "get_data"):  # a long value is a stream
        value = value.get_data()
    if isinstance(value, bytes):
        value = value.decode("utf-16" if value.startswith(b"\xfe\xff") else "utf-8", "replace")
    return "\n".join(str(value).splitlines()).strip() if isinstance(value, str | int | float) else ""


def _unread_parts(root: Any) -> Iterator[str]:
    if _get(root, "/AcroForm", "/XFA") and not _get(root, "/AcroForm", "/Fields"):
        yield "an XFA form"
    if _get(root, "/Names", "/EmbeddedFiles", "/Names") or _get(root, "/Names", "/EmbeddedFiles", "/Kids"):
        yield "an embedded file"
