"""Bytes as text. A charset is given, declared or UTF-8, and never guessed."""

from __future__ import annotations

import codecs
import re
from contextlib import suppress

HTML_KINDS = (".html", ".htm", ".xhtml", "text/html", "application/xhtml+xml")
HAS_NULS = "it holds NUL bytes, as UTF-16, UTF-32 and binary files do"
PAGE_HEAD = 100_000  # bytes in which a page may declare its charset
CHARSET = re.compile(r"""(?:charset|encoding)\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE | re.ASCII)
# What the HTML standard takes these names to mean.
ON_THE_WEB = {"ascii": "cp1252", "iso8859-1": "cp1252", "gb2312": "gbk", "shift_jis": "cp932"}


def decoded(data: bytes, charset: str | None = None) -> str:
    """The text, without its byte-order mark. Raises ValueError with the cause, or LookupError for the charset."""
    problem = f"not {charset or 'UTF-8'} text"
    with suppress(UnicodeError):
        if "\0" not in (text := data.decode(charset or "utf-8")):
            return text.removeprefix("\ufeff")
    raise ValueError(f"{problem}: {HAS_NULS}" if b"\0" in data else problem)


def page_charset(page: bytes) -> str | None:
    """The charset that an HTML page declares, by a byte-order mark, a `meta` element or an XML declaration.

    The parser is asked for the declaration alone, since it would take a page that has none for Latin-1.
    """
    from lxml import html

    if page.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return None if page.startswith(codecs.BOM_UTF8) else "UTF-16"
    head = page[:PAGE_HEAD]
    tree = html.etree.fromstring(head, html.HTMLParser(encoding="iso-8859-1"))
    declarations = [head.partition(b">")[0].decode("latin-1")] if head.startswith(b"<?xml") else []
    for meta in [] if tree is None else tree.iter("meta"):
        is_header = meta.get("http-equiv", "").lower() == "content-type"
        declarations.append(meta.get("content", "") if is_header else f"charset={meta.get('charset', '').strip()}")
    for found in filter(None, map(CHARSET.search, declarations)):
        with suppress(LookupError, UnicodeError):  # as a browser passes over a name that it does not know
            charset = ON_THE_WEB.get(codecs.lookup(found[1]).name, found[1])
            if b"<meta>".decode(charset) == "<meta>":  # a page that could be read this far is not UTF-16
                return charset
    return None
