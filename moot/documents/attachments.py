"""A file as an attachment. `Attachment` lies below this package, and reaches it by an entry point."""

from __future__ import annotations

import base64
import mimetypes
from pathlib import PurePath

from moot.core.charsets import HTML_KINDS, decoded, page_charset
from moot.core.messages import IMAGE_TYPES, Attachment, well_formed
from moot.documents.document import Unreadable
from moot.documents.formats import MAX_PDF_SECONDS, format_of, read_as, refuse_if_misnamed
from moot.documents.pictures import draw_scans

OTHER_IMAGES = (".tif", ".tiff", ".bmp", ".heic", ".heif", ".avif")


def attachment_of(name: str, data: bytes) -> Attachment:
    """The attachment for a file, whose suffix says what kind it is. Raises Unreadable."""
    suffix, media_type = PurePath(name).suffix.lower(), mimetypes.guess_type(name)[0]
    if format := format_of(suffix):
        document = read_as(format, data)
        return Attachment(
            name=name,
            media_type=format.media_type,
            text=well_formed(document.text),
            scans=draw_scans(data, document.scans, MAX_PDF_SECONDS) if document.scans else (),
            left_out=tuple(document.left_out),
        )
    refuse_if_misnamed(data, None)
    if media_type in IMAGE_TYPES:
        return Attachment(name=name, media_type=media_type, image=base64.b64encode(data).decode())
    if suffix in OTHER_IMAGES:
        raise Unreadable(f"models do not read {suffix} images", "save it as PDF, PNG, JPEG, GIF or WebP")
    try:
        return Attachment(name=name, text=decoded(data, page_charset(data) if suffix in HTML_KINDS else None))
    except ValueError as error:
        remedy = "save it as UTF-8 text, as PDF, .docx, .xlsx or .pptx, or as PNG, JPEG, GIF or WebP"
        raise Unreadable(f"it is {error}", remedy) from None
