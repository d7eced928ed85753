"""The text of a document: plain text, PDF, Word or HTML. What cannot be read raises ValueError, with a remedy."""

from __future__ import annotations

import io
import logging
import re
import time
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urldefrag, urljoin

MAX_BYTES = 20_000_000
MAX_UNPACKED_BYTES = 50_000_000
MAX_PDF_SECONDS = 50

WORD_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
WORD_DUPLICATES = ("{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback", f"{W}moveFrom")
WORD_CHARACTERS = {f"{W}tab": "\t", f"{W}br": "\n", f"{W}cr": "\n", f"{W}noBreakHyphen": "-"}
WORD_ASIDES = ("footnotes", "endnotes", "header", "footer")  # the parts that hold text besides the body
HIDDEN = re.compile(r"display\s*:\s*none", re.IGNORECASE)
QUIET = logging.NullHandler()


class _Unreadable(ValueError):
    """In our own words, unlike what a parser raises."""


def read_text(path: str | Path) -> str:
    """A file's text. Its suffix says what kind it is. Raises OSError if it cannot be opened."""
    path = Path(path)
    if path.exists() and not path.is_file():
        raise _Unreadable("this is not an ordinary file; name a file that holds text")
    with path.open("rb") as file:
        return text_of(file.read(MAX_BYTES + 1), path.suffix)


def text_of(data: bytes, kind: str = "", charset: str | None = None, url: str | None = None) -> str:
    """`kind` is a media type, or a suffix such as `.pdf`. Any other is plain text, in `charset` or else UTF-8.

    Given its `url`, a page keeps its links, and its title is left to the caller.
    """
    if len(data) > MAX_BYTES:
        raise _Unreadable(f"the file is over the limit of {MAX_BYTES // 10**6} MB; split it")
    match kind.partition(";")[0].strip().lower():
        case ".pdf" | "application/pdf":
            return _parsed("PDF", _pdf, data)
        case word if word in (".docx", WORD_TYPE):
            return _parsed("Word", _word, data)
        case ".html" | ".htm" | ".xhtml" | "text/html" | "application/xhtml+xml":
            return _parsed("HTML", partial(_html, url=url), _plain(data, charset))
    return _plain(data, charset)


def _plain(data: bytes, charset: str | None) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), charset or "utf-8").read()
    except LookupError:
        raise _Unreadable(f"{charset!r:.50} is not a known encoding; save the text as UTF-8") from None
    except UnicodeError:
        text = None
    if text is None or "\0" in text:
        raise _Unreadable(
            f"the file is binary, or is not {charset or 'UTF-8'} text; save it as UTF-8 text, PDF or Word (.docx)"
        )
    return text.removeprefix("\ufeff")


def _parsed(name: str, parse: Callable[[Any], str], source: bytes | str) -> str:
    try:
        return parse(source)
    except _Unreadable:
        raise
    except Exception as error:  # on a damaged file, a parser may raise anything
        raise _Unreadable(f"the file is damaged, too complex or not {name}; save a new copy of it") from error


def _pdf(data: bytes) -> str:
    from pypdf import PdfReader
    from pypdf.errors import DependencyError, FileNotDecryptedError

    logging.getLogger("pypdf").addHandler(QUIET)  # or it prints each flaw that it reads past
    deadline = time.monotonic() + MAX_PDF_SECONDS

    def keep_time(*_: Any) -> None:
        if time.monotonic() > deadline:
            raise _Unreadable(f"the PDF takes over {MAX_PDF_SECONDS} s to read; split it")

    try:
        pages = [page.extract_text(visitor_operand_before=keep_time) for page in PdfReader(io.BytesIO(data)).pages]
    except (FileNotDecryptedError, DependencyError):
        raise _Unreadable("the PDF is encrypted; save a copy with no password or protection") from None
    if not any(page.strip() for page in pages):
        raise _Unreadable("the PDF holds no text, so it may be a scan; run OCR on it first")
    return "\n\n".join(page.strip() or f"[Page {n} holds no text.]" for n, page in enumerate(pages, 1))


def _word(data: bytes) -> str:
    from docx import Document
    from docx.oxml.parser import parse_xml

    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise _Unreadable("the Word file is encrypted, or in the old .doc format; save it as .docx with no password")
    document = Document(_unpacked(data))
    texts = [_word_text(document.element.body)]
    for kind in WORD_ASIDES:
        links = (link for link in document.part.rels.values() if link.reltype.endswith(f"/{kind}"))
        parts = dict.fromkeys(link.target_part for link in links if not link.is_external)
        if found := dict.fromkeys(filter(None, (_word_text(parse_xml(part.blob)) for part in parts))):
            texts.append("\n".join([f"{kind.title()}:", *found]))
    return "\n\n".join(texts).strip()


def _word_text(part: Any) -> str:
    for duplicate in list(part.iter(*WORD_DUPLICATES)):
        duplicate.clear()
    return "\n".join(_word_lines(part)).strip()


def _unpacked(data: bytes) -> io.BytesIO:
    """A copy with no compression, made by reads that stop at the declared sizes, since an archive can lie."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as packed, zipfile.ZipFile(copy, "w") as unpacked:
        if sum(part.file_size for part in packed.infolist()) > MAX_UNPACKED_BYTES:
            raise _Unreadable(f"the Word file unpacks to over the limit of {MAX_UNPACKED_BYTES // 10**6} MB; split it")
        for part in packed.infolist():
            if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile("Word does not compress in this way")
            with packed.open(part) as content:
                unpacked.writestr(part.filename, content.read(part.file_size))
    return copy


def _word_lines(parent: Any) -> Iterator[str]:
    """From the XML, as python-docx's own `text` leaves out tracked insertions, content controls and text boxes."""
    for element in parent:
        if element.tag == f"{W}p":
            pieces = (piece for run in element.iter(f"{W}r") for piece in run)
            yield "".join((p.text or "") if p.tag == f"{W}t" else WORD_CHARACTERS.get(p.tag, "") for p in pieces)
        elif element.tag == f"{W}tr":
            cells = (cell for cell in element if cell.tag in (f"{W}tc", f"{W}sdt"))
            yield " | ".join(" ".join(_word_lines(cell)).strip() for cell in cells)
        else:
            yield from _word_lines(element)


def _html(markup: str, url: str | None) -> str:
    from inscriptis.css_profiles import CSS_PROFILES
    from inscriptis.html_engine import Inscriptis
    from inscriptis.model.config import ParserConfig
    from lxml import html

    parser = html.HTMLParser(encoding="utf-8", huge_tree=True)
    if (tree := html.etree.fromstring(markup.encode(errors="replace"), parser)) is None:
        return ""
    # Margins and aligned columns are drawn in spaces, which a small page could turn into gigabytes.
    for element in list(tree.iter("*")):
        if HIDDEN.search(element.attrib.pop("style", "")) or "hidden" in element.attrib or element.tag == "template":
            element.clear(keep_tail=True)
        if element.tag == "a" and url and (target := _link(url, element.get("href", ""))):
            element.tail = f" <{target}>{element.tail or ''}"
        if element.tag in ("td", "th"):
            element.tag, element.tail = "span", "" if element.getnext() is None else " | "
        elif element.tag in ("table", "tr"):
            element.tag = "div"
    text = Inscriptis(tree, ParserConfig(css=CSS_PROFILES["strict"])).get_text()
    text = "\n".join(line.rstrip() for line in text.splitlines()).strip()
    title = "" if url else " ".join(tree.findtext("head/title", "").split())
    return text if text.startswith(title) else f"{title}\n\n{text}".strip()


def _link(page: str, href: str) -> str | None:
    try:
        target = urldefrag(urljoin(page, href.strip())).url
    except ValueError:
        return None
    return target if target.startswith(("http://", "https://")) and target != page and len(target) < 500 else None
