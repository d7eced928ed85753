"""A client's list of messages, as a run's task, history and attachments."""

from __future__ import annotations

import base64
import mimetypes
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple, Self

from moot.core.concurrency import call_off_loop
from moot.core.errors import CrewError, Fault
from moot.core.messages import IMAGE_TYPES, MAX_BYTES, Attachment
from moot.documents.formats import format_of
from moot.server.bodies import MOST_FILES, File
from moot.server.refusals import field

SPEAKERS = ("user", "assistant")
DATA_URL = re.compile(r"data:([^;,]*)(?:;[^;,]*){0,5};base64,(.*)", re.DOTALL)


@dataclass(frozen=True)
class Upload:
    """A file in a message. `content` is its bytes in base64, or None if the message only says where it is."""

    content: str | None
    media_type: str = ""
    name: str | None = None
    is_image: bool = False

    @classmethod
    def from_url(cls, url: str, name: str | None = None, *, is_image: bool = False) -> Self:
        """The file that a `data:` URL holds. No other URL is ever fetched."""
        found = DATA_URL.fullmatch(url)
        return cls(found[2], found[1], name, is_image) if found else cls(None, "", name, is_image)


@dataclass(frozen=True)
class ClientMessage:
    """One message, whichever API it came by."""

    role: str
    text: str
    uploads: Sequence[Upload] = ()

    @classmethod
    def of(cls, role: str, texts: Iterable[str], uploads: Sequence[Upload]) -> Self:
        """A message that came in parts."""
        return cls(role, "\n".join(filter(None, texts)), uploads)


class RunInput(NamedTuple):
    """What a run is started with."""

    task: str
    history: list[dict[str, str]]
    attachments: list[Attachment]


async def run_input(messages: Sequence[ClientMessage], field: str, speakers: Sequence[str] = SPEAKERS) -> RunInput:
    """The last message is the task, and the earlier ones of the `speakers` are the history. Faults name the `field`.

    The rest, such as a system message, is data: the crew has instructions of its own.
    """
    if not messages or messages[-1].role != "user":
        raise CrewError([Fault((field,), "the last message is the task, so it must be the user's")])
    *earlier, last = messages
    uploads = [upload for message in messages for upload in message.uploads]
    try:
        files = await call_off_loop(_attachments, uploads) if uploads else []
    except CrewError as error:
        raise CrewError(Fault((field,), fault.message) for fault in error.faults) from None
    history = [{"role": each.role, "content": each.text} for each in earlier if each.role in speakers]
    others = (f"{each.role}: {each.text}" for each in earlier if each.text and each.role not in speakers)
    if said := "\n\n".join(others):
        files.insert(0, Attachment(name="the caller's other messages", text=said))
    return RunInput(last.text, history, files)


def with_suffix(name: str, media_type: str) -> str:
    """A file is read by its name's suffix, so one that has none gets that of its media type."""
    if PurePath(name).suffix:
        return name
    media_type = media_type.partition(";")[0].strip().lower()
    if format := format_of(media_type):  # Python knows Office's types only from a table that a machine may lack
        return name + format.suffixes[0]
    return name + (mimetypes.guess_extension(media_type) or "")


def _attachments(uploads: list[Upload]) -> list[Attachment]:
    images, documents = [each for each in uploads if each.is_image], [each for each in uploads if not each.is_image]
    if len(documents) > MOST_FILES:
        raise CrewError(f"send at most {MOST_FILES} files")
    return [
        *(_image(each, f"image {number}") for number, each in enumerate(images, 1)),
        *attachments_in([_file(each, f"file {number}") for number, each in enumerate(documents, 1)]),
    ]


def _image(upload: Upload, name: str) -> Attachment:
    try:
        if upload.content and upload.media_type in IMAGE_TYPES and base64.b64decode(upload.content, validate=True):
            return Attachment(name=name, media_type=upload.media_type, image=upload.content)
    except ValueError:
        pass
    raise CrewError(f"send {name} as a base64 data: URL of a PNG, JPEG, GIF or WebP")


def _file(upload: Upload, fallback: str) -> File:
    name = "".join(filter(str.isprintable, upload.name or ""))[-190:] or fallback
    if upload.content is None:
        raise CrewError(f"send the bytes of {name} in base64; no URL is fetched, and no file is kept by its id")
    return File(name=with_suffix(name, upload.media_type), content=upload.content)


def attachments_in(files: list[File]) -> list[Attachment]:
    """A small upload may unpack to much text, so the limit on one file is also that on all of them."""
    attachments, size = [], 0
    for index, file in enumerate(files):
        try:
            data = base64.b64decode("".join(file.content.split()), validate=True)
        except ValueError:
            raise CrewError([Fault(("attachments", index, "content"), "expected the file's bytes in base64")]) from None
        with field("attachments"):
            attachments.append(attachment := Attachment.from_bytes(file.name, data))
            size += len(attachment.text) + sum(len(scan.base64) for scan in attachment.scans)
            if index and size > MAX_BYTES:
                raise CrewError("what the files hold is over the limit of 20 MB; send fewer")
    return attachments
