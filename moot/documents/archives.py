"""Word files and workbooks are zip archives, whose cost is kept in proportion to their size."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator

ALWAYS_ALLOWED = 5_000_000  # unpacked bytes
MAX_RATIO = 200
BLOCK = 1 << 18


class TooLarge(Exception):
    """An archive holds too much. The message is the limit that it is over."""


def check_total(archive: zipfile.ZipFile, most: int) -> None:
    """Raise TooLarge if the archive unpacks to more bytes than this."""
    if _unpacked_size(archive) > most:
        raise TooLarge(f"{most // 10**6} MB")


def check_ratio(archive: zipfile.ZipFile, size: int) -> None:
    """Raise TooLarge if an archive of this size unpacks to far more than a real document would."""
    if _unpacked_size(archive) > max(ALWAYS_ALLOWED, MAX_RATIO * size):
        raise TooLarge(f"{MAX_RATIO} times its size")


def blocks(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> Iterator[bytes]:
    """A part's content, by reads that stop at its declared size, since an archive can lie."""
    if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile("Office does not compress in this way")
    with archive.open(part) as content:
        while block := content.read(BLOCK):
            yield block


def _unpacked_size(archive: zipfile.ZipFile) -> int:
    return sum(part.file_size for part in archive.infolist())
