"""The text of any document. What cannot be read raises Unreadable, with a remedy."""

from __future__ import annotations

import re
from pathlib import Path
from urllib.parse import urldefrag, urljoin

from moot.core.charsets import HTML_KINDS, decoded, page_charset
from moot.core.messages import MAX_BYTES
from moot.documents.document import Document, Section, Unreadable, sections_in
from moot.documents.formats import format_of, read_as, refuse_if_misnamed

HIDDEN = re.compile(r"display\s*:\s*none", re.IGNORECASE)


def read_document(path: str | Path) -> Document:
    """A file, whose suffix says what kind it is. Raises OSError if it cannot be opened."""
    path = Path(path)
    if path.exists() and not path.is_file():
        raise Unreadable("this is not an ordinary file", "name a file that holds text")
    with path.open("rb") as file:
        return _document(file.read(MAX_BYTES + 1), path.suffix)


def read_text(path: str | Path) -> str:
    """The text of `read_document`."""
    return _text(read_document(path))


def text_of(data: bytes, kind: str = "", charset: str | None = None, url: str | None = None) -> str:
    """The text in some bytes. `kind` is a media type or a suffix, and an unknown one means plain text in `charset`.

    With no `charset`, text is UTF-8 and a page is in the one that it declares. Given its `url`, a page keeps its links,
    and its title is left to the caller.
    """
    return _text(_document(data, kind, charset, url))


def _text(document: Document) -> str:
    """A document of one page needs no mark."""
    first, *others = document.sections or [Section("", "")]
    return first.text if first.place == "page 1" and not others else document.text


def _document(data: bytes, kind: str, charset: str | None = None, url: str | None = None) -> Document:
    if len(data) > MAX_BYTES:
        raise Unreadable(f"the file is over the limit of {MAX_BYTES // 10**6} MB", "split it")
    kind = kind.partition(";")[0].strip().lower()
    if format := format_of(kind):
        document = read_as(format, data)
        if document.scans and not any(section.text.strip() for section in sections_in(document.text)):
            raise Unreadable("the PDF holds no text, so it may be a scan", "run OCR on it first, or attach it to a run")
        return document
    refuse_if_misnamed(data, None)
    if kind not in HTML_KINDS:
        return Document([Section("", _plain(data, charset))])
    markup = _plain(data, charset or page_charset(data))
    try:
        return Document([Section("", _html(markup, url))])
    except Exception as error:  # on a damaged file, a parser may raise anything
        raise Unreadable("the file is damaged, too complex or not HTML", "save a new copy of it") from error


def _plain(data: bytes, charset: str | None) -> str:
    try:
        return decoded(data, charset).replace("\r\n", "\n").replace("\r", "\n")
    except LookupError:
        raise Unreadable(f"{charset!r:.50} is not a known encoding", "save the text as UTF-8") from None
    except ValueError as error:
        raise Unreadable(f"the file is binary, or is {error}", "save it as UTF-8 text, PDF or Office") from None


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
        is_hidden = HIDDEN.search(element.attrib.pop("style", "")) or "hidden" in element.attrib
        if is_hidden or element.tag == "template":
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
