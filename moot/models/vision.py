"""What becomes of the pictures in a prompt when its model reads none."""

from __future__ import annotations

import re
from dataclasses import replace

from moot.core.errors import ModelError
from moot.core.messages import Image, Scan, ToolImage
from moot.models.model import Model
from moot.models.provider import Request, ToolOutput, UserTurn

# How servers refuse any image, as against a bad one.
NO_IMAGES = re.compile(
    r"(does not|doesn't|do not) support (image|vision|multi-?modal)(?! (format|type|size))|not a multi-?modal model"
    r"|image inputs? (is|are) not supported|image_url.? is only supported|unknown variant .image_url"
    r"|no endpoints found that support image|missing data required for image input"
    r"|content.{0,3} must be a string",
    re.IGNORECASE,
)
SCAN_REMEDY = "use a model that reads images, or run OCR on the file first"
NOT_SHOWN = "[The tool also gave an image, which you cannot be shown. Say so if it matters.]"


def may_read_images(model: Model) -> bool:
    """False if that is known without asking. Any other model's server is left to say, which costs nothing."""
    return model.provider != "local"


def has_tool_images(request: Request) -> bool:
    """Whether its prompt holds an image from a tool."""
    return any(isinstance(image, ToolImage) for image in _images(request))


def refuses_images(failure: BaseException, request: Request) -> bool:
    """Whether a server has turned down a scan or a tool's image because its model reads no images at all."""
    is_refusal = isinstance(failure, ModelError) and bool(NO_IMAGES.search(str(failure)))
    return is_refusal and any(isinstance(image, Scan | ToolImage) for image in _images(request))


def without_images(request: Request) -> Request:
    """With a note for each image from a tool. Raises ModelError for a scan, since that is the work itself."""
    for image in _images(request):
        if isinstance(image, Scan):
            raise ModelError(f"it cannot read images, and page {image.page} of an attachment is a scan; {SCAN_REMEDY}")
    turns = list(request.turns)
    for place, turn in enumerate(turns):
        if isinstance(turn, ToolOutput) and turn.images:
            turns[place] = replace(turn, text=f"{turn.text}\n{NOT_SHOWN}", images=())
        elif isinstance(turn, UserTurn):
            turns[place] = replace(turn, parts=tuple(NOT_SHOWN if isinstance(p, ToolImage) else p for p in turn.parts))
    return replace(request, turns=turns)


def _images(request: Request) -> list[Image]:
    told = [part for turn in request.turns if isinstance(turn, UserTurn) for part in turn.parts]
    returned = [image for turn in request.turns if isinstance(turn, ToolOutput) for image in turn.images]
    return [part for part in (*told, *returned) if isinstance(part, Image)]
