"""The headers, footers and page numbers that interrupt a sentence which runs from one page into the next."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from moot.documents.document import Section

MOST_LINES = 3  # at either end of a page
PAGE_NUMBER = re.compile(
    r"[-– ]*(?:(?:page|seite|p[aá]gina|p\.) ?)?\d{1,4}(?: ?(?:of|von|de|sur|di|van|/) ?\d{1,4})?[-– ]*", re.IGNORECASE
)


def without_footers(sections: Sequence[Section]) -> list[Section]:
    """Each page without the lines at its ends that only number it, or that another page has there too."""
    pages = [[line.strip() for line in section.text.splitlines() if line.strip()] for section in sections]
    seen = Counter[str]()
    for section, lines in zip(sections, pages, strict=True):
        seen.update({_unnumbered(line, section) for line in lines[:MOST_LINES] + lines[-MOST_LINES:]})
    bodies = []
    for section, lines in zip(sections, pages, strict=True):
        ends = [0, -1] * MOST_LINES if section.place.startswith("page") else []  # the top and the bottom, in turn
        for end in ends:
            if lines and (PAGE_NUMBER.fullmatch(lines[end]) or seen[_unnumbered(lines[end], section)] > 1):
                del lines[end]
        bodies.append(Section(section.place, "\n".join(lines)))
    return bodies


def _unnumbered(line: str, section: Section) -> str:
    return " ".join("#" if word == str(section.page) else word for word in line.split())
