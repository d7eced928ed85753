"""The comments on a slide or a sheet."""

from __future__ import annotations

from moot.documents.office import Attributes, Package, Reader


def comments_on(package: Package, part: str) -> list[str]:
    """A line for each, which names its cell if it has one."""
    comments = _Comments()
    for listing in package.linked(part, "comments"):
        package.read(listing, comments)
    return [" ".join("".join(pieces).split()) for pieces in comments.found]


class _Comments(Reader):
    """Collects the pieces of each comment's line."""

    def __init__(self) -> None:
        super().__init__()
        self.found: list[list[str]] = []

    def opened(self, name: str, attributes: Attributes) -> None:
        if name in ("comment", "cm"):
            self.found.append([f"Comment on {attributes['ref']}: " if "ref" in attributes else "Comment: "])
        elif name == "p":
            self._add(" ")

    def data(self, text: str) -> None:
        if self.path[-1] in ("t", "text"):
            self._add(text)

    def _add(self, text: str) -> None:
        if self.found:
            self.found[-1].append(text)
