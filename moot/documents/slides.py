"""The slides of a PowerPoint file, each with its tables, its speaker's notes and its comments."""

from __future__ import annotations

from moot.documents.comments import comments_on
from moot.documents.document import Document, Section, note
from moot.documents.office import Package
from moot.documents.paragraphs import Paragraphs, diagrams_in, text_in


def read_slides(data: bytes) -> Document:
    """A section for each slide. Raises TooLarge, or anything at all if the file is damaged."""
    package, document = Package(data), Document()
    if not package.elements(package.main, "presentation"):
        raise ValueError("this is another kind of Office file")
    links = package.links(package.main)
    # Sections list the slides again, with no link.
    in_order = [links[each["r:id"]].part for each in package.elements(package.main, "sldId") if "r:id" in each]
    for number, part in enumerate(in_order, 1):
        package.read(part, slide := Paragraphs(document))
        lines = [note("this slide is hidden") if slide.is_hidden else "", slide.text]
        lines += diagrams_in(package, part, document)
        for notes in package.linked(part, "notesSlide"):
            if words := text_in(package, notes, document):
                lines.append(f"Speaker's notes: {words}")
        lines += comments_on(package, part)
        text = "\n".join(line for line in "\n".join(lines).splitlines() if line.strip())
        document.sections.append(Section(f"slide {number}", text or note("this slide is blank")))
    return document
