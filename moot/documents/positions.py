"""Where the words of a PDF's page stand. pypdf gives a page's text, but not the place of each letter."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from moot.core.messages import well_formed
from moot.documents.pictures import PDFIUM
from moot.documents.text_runs import LOWERED, RAISED

MOST_LETTERS = 30_000  # on a page
CELL_GAP = 0.8  # of a line's height. A space is about a quarter
HYPHEN = 2  # pdfium's code for one at the end of a line
RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")


@dataclass(eq=False)
class Piece:
    """Words on one line with no wide gap between them, or a form's value. `middle` is its height on the page."""

    text: str
    left: float
    right: float
    middle: float
    height: float

    def is_level_with(self, other: Piece) -> bool:
        """Whether they are on one line."""
        return abs(self.middle - other.middle) <= max(self.height, other.height) / 2


class Positions:
    """Reads the pieces of each page of one file."""

    def __init__(self, document: Any) -> None:
        self._document = document

    def on_page(self, index: int) -> list[Piece]:
        """A page's pieces, in the order drawn. It has none unless its lines are level, and run left to right."""
        import pypdfium2

        if self._document is None:
            return []
        try:
            with PDFIUM, closing(self._document[index]) as page, closing(page.get_textpage()) as letters:
                pieces = _pieces(letters) if letters.count_chars() <= MOST_LETTERS else []
        except pypdfium2.PdfiumError:
            return []
        for piece in pieces:
            piece.text = well_formed(piece.text)
        return [] if any(RIGHT_TO_LEFT.search(piece.text) for piece in pieces) else pieces


@contextmanager
def positions_in(pdf: bytes) -> Iterator[Positions]:
    """Open a PDF to read its positions. One that pdfium cannot open has none."""
    import pypdfium2

    try:
        with PDFIUM:
            document = pypdfium2.PdfDocument(pdf)
    except pypdfium2.PdfiumError:
        document = None
    try:
        yield Positions(document)
    finally:
        if document is not None:
            with PDFIUM:
                document.close()


def _pieces(letters: Any) -> list[Piece]:
    from pypdfium2 import raw

    pieces: list[Piece] = []
    box, page, space, turned = raw.FS_RECTF(), letters.raw, "", ""
    for index in range(letters.count_chars()):
        code = raw.FPDFText_GetUnicode(page, index)
        letter = "-" if code == HYPHEN else chr(min(code, 0x10FFFF))
        if letter.isspace():
            space = letter if letter in "\u00a0\u2009\u202f" else " "
            continue
        if 0.5 < raw.FPDFText_GetCharAngle(page, index) < 5.8:  # in radians. Italics lean by less
            turned += space + letter
        else:
            raw.FPDFText_GetLooseCharBox(page, index, box)
            new = Piece(letter, box.left, box.right, (box.top + box.bottom) / 2, box.top - box.bottom)
            if pieces and _continues(pieces[-1], new):
                pieces[-1].text += space + _raised_or_lowered(new, pieces[-1])
                pieces[-1].right = max(pieces[-1].right, new.right)
            else:
                pieces.append(new)
        space = ""
    if len(turned) > sum(len(piece.text) for piece in pieces):
        return []
    # Such as a line up the margin, which belongs to no row.
    return [*pieces, Piece(turned.strip(), 0, 0, -1e6, 0)] if turned else pieces


def _continues(piece: Piece, letter: Piece) -> bool:
    reach = piece.right + CELL_GAP * max(piece.height, letter.height)
    return piece.is_level_with(letter) and piece.left - 1 <= letter.left <= reach


def _raised_or_lowered(letter: Piece, line: Piece) -> str:
    """A small digit above or below the line is no part of the number before it."""
    rise = letter.middle - line.middle
    if letter.height < 0.85 * line.height and rise > 0.1 * line.height:
        return letter.text.translate(RAISED)
    if letter.height < 0.85 * line.height and rise < -0.2 * line.height:
        return letter.text.translate(LOWERED)
    return letter.text
