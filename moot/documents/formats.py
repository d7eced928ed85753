"""PDF and the Office formats: which one a file is, who reads it, and what to say when it cannot be read."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from moot.documents.archives import TooLarge
from moot.documents.document import Document, Unreadable
from moot.documents.pdf import read_pdf
from moot.documents.slides import read_slides
from moot.documents.word import read_word
from moot.documents.workbooks import read_sheets

MAX_PDF_SECONDS = 50
OFFICE_TYPE = "application/vnd.openxmlformats-officedocument"
OLD_OR_LOCKED = b"\xd0\xcf\x11\xe0"  # how .doc, .xls and .ppt begin, and any Office file that has a password


class Format(NamedTuple):
    """A kind of document. `folder` is where its archive keeps its parts."""

    name: str
    suffixes: tuple[str, ...]
    media_type: str
    folder: str
    read: Callable[[bytes], Document]


PDF = Format("PDF", (".pdf",), "application/pdf", "", lambda data: read_pdf(data, MAX_PDF_SECONDS))
OFFICE = (
    Format("Word", (".docx", ".docm"), f"{OFFICE_TYPE}.wordprocessingml.document", "word/", read_word),
    Format("Excel", (".xlsx", ".xlsm"), f"{OFFICE_TYPE}.spreadsheetml.sheet", "xl/", read_sheets),
    Format("PowerPoint", (".pptx", ".pptm"), f"{OFFICE_TYPE}.presentationml.presentation", "ppt/", read_slides),
)
SUFFIXES = tuple(suffix for format in (PDF, *OFFICE) for suffix in format.suffixes)
OLD_SUFFIXES = (".doc", ".xls", ".ppt")


def format_of(kind: str) -> Format | None:
    """The format that a suffix or a media type, in lower case, stands for."""
    return next((each for each in (PDF, *OFFICE) if kind in (*each.suffixes, each.media_type)), None)


def read_as(format: Format, data: bytes) -> Document:
    """Read a file of this format. Raises Unreadable."""
    refuse_if_misnamed(data, format)
    try:
        return format.read(data)
    except Unreadable:
        raise
    except TooLarge as error:
        raise Unreadable(f"the {format.name} file unpacks to over the limit of {error}", "split it") from None
    except Exception as error:  # on a damaged file, a parser may raise anything
        raise Unreadable(f"the file is damaged, too complex or not {format.name}", "save a new copy of it") from error


def refuse_if_misnamed(data: bytes, named: Format | None) -> None:
    """Raises Unreadable if the content is plainly of another format than its name says, or of an old one."""
    if data.startswith(OLD_OR_LOCKED):
        problem = "the file is encrypted, or in an old Office format (.doc, .xls or .ppt)"
        raise Unreadable(problem, "save it as .docx, .xlsx or .pptx with no password")
    if (found := _format_in(data)) and found is not named:
        raise Unreadable(f"the file is {found.name} under another name", f"rename it to end in {found.suffixes[0]}")


def _format_in(data: bytes) -> Format | None:
    if data.startswith(b"%PDF-"):
        return PDF
    if data.startswith(b"PK\3\4"):
        with suppress(Exception), zipfile.ZipFile(io.BytesIO(data)) as archive:
            names = archive.namelist()
            return next((each for each in OFFICE if any(name.startswith(each.folder) for name in names)), None)
    return None
