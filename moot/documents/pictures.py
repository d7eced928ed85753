"""Pictures in a form and size that every provider takes: the scanned pages of a PDF, and what tools return."""

from __future__ import annotations

import base64
import io
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from moot.core.messages import IMAGE_TYPES, MAX_BYTES, Image, Scan, ToolImage
from moot.documents.document import Unreadable

MOST_SCANS = 100  # the most images that Anthropic takes in a request
PAGE_SIDE = 1600  # pixels along a page's longer side, at which small print is still clear
LONGEST_SIDE = 2000  # Anthropic takes none larger in a request with many images
LARGEST_IMAGE = 3_750_000  # bytes, which are 5 MB as base64
MOST_PIXELS = 50_000_000
PDFIUM = threading.Lock()  # it must never run in two threads at once


def draw_scans(pdf: bytes, pages: Sequence[int], seconds: float) -> tuple[Scan, ...]:
    """These pages of a PDF as pictures. Raises Unreadable."""
    import pypdfium2

    if len(pages) > MOST_SCANS:
        raise Unreadable(f"{len(pages)} pages are scans, over the limit of {MOST_SCANS}", "split it, or run OCR on it")
    scans: list[Scan] = []
    try:
        with PDFIUM, closing(pypdfium2.PdfDocument(pdf)) as document:
            deadline = time.monotonic() + seconds
            document.init_forms()
            for number in pages:
                scans.append(Scan("image/jpeg", _drawn(document, number), number))
                if time.monotonic() > deadline:
                    raise Unreadable(f"its scans take over {seconds} s to draw", "split it")
                if sum(len(scan.base64) for scan in scans) > MAX_BYTES:
                    raise Unreadable("its scans, as images, are over the limit of 20 MB", "split it, or run OCR on it")
    except (pypdfium2.PdfiumError, ZeroDivisionError):
        raise Unreadable("the PDF is damaged, so its scans cannot be drawn", "save a new copy of it") from None
    return tuple(scans)


def fit_to_send(picture: Any) -> ToolImage:
    """An `Image`, or one of Pillow's, made smaller if it must be. Raises ValueError if it is no picture.

    A provider would refuse a bad one, and with it every later request of that task.
    """
    import PIL.Image

    try:
        data = base64.b64decode(picture.base64) if isinstance(picture, Image) else _saved(picture, "PNG")
        with PIL.Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF"]) as opened:
            if opened.width * opened.height > MOST_PIXELS:
                raise PIL.Image.DecompressionBombError
            opened.load()
            media_type = opened.get_format_mimetype()
            if media_type in IMAGE_TYPES and len(data) <= LARGEST_IMAGE and max(opened.size) <= LONGEST_SIDE:
                return ToolImage(media_type, _encoded(data))
            smaller = opened.convert("RGBA")
    except PIL.Image.DecompressionBombError:
        raise ValueError(f"it is over the limit of {MOST_PIXELS:,} pixels") from None
    except Exception:  # on a damaged file, a parser may raise anything
        raise ValueError("it is damaged, or is not PNG, JPEG, GIF, WebP, BMP or TIFF") from None
    smaller.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    on_white = PIL.Image.alpha_composite(PIL.Image.new("RGBA", smaller.size, "white"), smaller)
    return ToolImage("image/jpeg", _encoded(_saved(on_white.convert("RGB"), "JPEG")))


def _drawn(document: Any, number: int) -> str:
    # Each is closed here, under the lock, and not whenever the collector comes to it.
    with closing(document[number - 1]) as page, closing(page.render(scale=PAGE_SIDE / max(page.get_size()))) as bitmap:
        return _encoded(_saved(bitmap.to_pil().convert("RGB"), "JPEG"))


def _saved(picture: Any, format: str) -> bytes:
    file = io.BytesIO()
    picture.save(file, format, quality=80)
    return file.getvalue()


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()
