"""The text of a Word file. It has no pages: where they break is up to the program that shows it."""

from __future__ import annotations

from moot.documents.document import Document, Section, note
from moot.documents.numbering import Numbering
from moot.documents.office import Package
from moot.documents.paragraphs import Paragraphs, diagrams_in, text_in

ASIDES = ("footnotes", "endnotes", "comments", "header", "footer")  # the parts that hold text besides the body


def read_word(data: bytes) -> Document:
    """The body, then its notes, headers and footers. Raises TooLarge, or anything at all if the file is damaged."""
    package, document = Package(data), Document()
    package.read(package.main, body := Paragraphs(document, Numbering(package)))
    if body.root != "document":
        raise ValueError("this is another kind of Office file")
    texts = [body.text, *diagrams_in(package, package.main, document)]
    for kind in ASIDES:
        asides = (text_in(package, part, document) for part in package.linked(package.main, kind))
        if found := dict.fromkeys(filter(None, asides)):
            texts.append("\n".join([f"{kind.title()}:", *found]))
    if deleted := " / ".join(filter(str.strip, body.deleted)):
        texts.append(note(f"tracked changes are read as accepted. They delete: {deleted}"))
    elif body.has_changes:
        texts.append(note("tracked changes are read as accepted"))
    document.sections.append(Section("", "\n\n".join(texts).strip()))
    return document
