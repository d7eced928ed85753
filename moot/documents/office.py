"""What Word, Excel and PowerPoint files share: XML parts that refer to each other.

Each part is read as a stream, since a tree of it takes twenty times its size.
"""

from __future__ import annotations

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import XMLParser

from moot.documents.archives import TooLarge, blocks, check_ratio, check_total

MAX_UNPACKED_BYTES = 50_000_000
MAX_DEPTH = 256

Attributes = dict[str, str]


class Link(NamedTuple):
    """One part's reference to another. `kind` is such as `slide` or `comments`."""

    kind: str
    part: str


class Reader:
    """A handler for each XML element of a part, by its name without a namespace. `path` has those that are open."""

    def __init__(self) -> None:
        self.root = ""
        self.path: list[str] = []

    def opened(self, name: str, attributes: Attributes) -> None:
        """An element begins."""

    def data(self, text: str) -> None:
        """Some of the text of the innermost element."""

    def closed(self, name: str) -> None:
        """An element ends."""

    def start(self, tag: str, attributes: Attributes) -> None:
        """Called by the parser. An attribute that names a link keeps `r:`, since `r:id` may stand beside `id`."""
        name = tag.rpartition("}")[2]
        self.root = self.root or name
        self.path.append(name)
        if len(self.path) > MAX_DEPTH:
            raise ValueError("the XML is nested too deeply")
        self.opened(
            name, {key.replace("/relationships}", "}r:").rpartition("}")[2]: attributes[key] for key in attributes}
        )

    def end(self, tag: str) -> None:
        """Called by the parser."""
        self.closed(self.path[-1])
        self.path.pop()

    def doctype(self, *_: str | None) -> None:
        """Called by the parser."""
        raise ValueError("Office declares no entities")


class Package:
    """An Office file. Its methods raise TooLarge, or anything at all if it is damaged."""

    def __init__(self, data: bytes, most_bytes: int = MAX_UNPACKED_BYTES) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(data))
        check_total(self._archive, most_bytes)
        check_ratio(self._archive, len(data))
        self._names = set(self._archive.namelist())
        # Many parts may refer to one, which is then read many times.
        self._bytes_left = 1_000_000 + 3 * sum(part.file_size for part in self._archive.infolist())
        (self.main,) = self.linked("", "officeDocument")

    def read(self, part: str, reader: Reader) -> None:
        """Tell a reader of each element of a part."""
        parser = XMLParser(target=reader)
        for block in self._blocks(part):
            parser.feed(block)
        parser.close()

    def holds(self, part: str, pattern: re.Pattern[bytes]) -> bool:
        """Whether some short pattern stands in a part's XML, which is far quicker to tell than to read it."""
        tail = b""
        for block in self._blocks(part):
            if pattern.search(tail + block):
                return True
            tail = block[-50:]
        return False

    def _blocks(self, part: str) -> Iterator[bytes]:
        for block in blocks(self._archive, self._archive.getinfo(part)):
            self._bytes_left -= len(block)
            if self._bytes_left < 0:
                raise TooLarge("three readings of each of its parts")
            yield block

    def elements(self, part: str, name: str) -> list[Attributes]:
        """The attributes of each element of this name."""
        self.read(part, found := _Elements(name))
        return found.attributes

    def links(self, part: str) -> dict[str, Link]:
        """What a part refers to inside the file, by id."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        links = {}
        for link in self.elements(listing, "Relationship") if listing in self._names else ():
            target = posixpath.normpath(posixpath.join("/", folder, link["Target"])).lstrip("/")
            if link.get("TargetMode") != "External" and target in self._names:
                links[link.get("Id", target)] = Link(link["Type"].rpartition("/")[2], target)
        return links

    def linked(self, part: str, kind: str) -> list[str]:
        """The parts of one kind that a part refers to, in order and each once."""
        return list(dict.fromkeys(link.part for link in self.links(part).values() if link.kind == kind))


class _Elements(Reader):
    """Collects the attributes of the elements of one name."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name
        self.attributes: list[Attributes] = []

    def opened(self, name: str, attributes: Attributes) -> None:
        if name == self._name:
            self.attributes.append(attributes)
