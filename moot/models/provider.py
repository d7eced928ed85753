"""What the agent loop asks of a provider, in no vendor's terms."""

from __future__ import annotations

import string
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from moot.errors import ModelError
from moot.messages import ModelReply
from moot.models.model import Model
from moot.shapes import Schema, Shape

OnText = Callable[[str], None]

PROSE = (string.ascii_lowercase + " ").encode()
TURN_TOKENS = 16
TEMPLATE_TOKENS = 48  # a server's own framing of a prompt
TOOLS_TOKENS = 600  # the instructions that providers add when tools are offered
IMAGE_TOKENS = 5000


@dataclass(frozen=True)
class Image:
    media_type: str
    base64: str

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


@dataclass(frozen=True)
class UserTurn:
    parts: tuple[str | Image, ...]
    stable: int = 0  # how many leading parts later prompts are likely to repeat

    @property
    def text(self) -> str:
        return "\n\n".join(part for part in self.parts if isinstance(part, str))


@dataclass(frozen=True)
class ToolOutput:
    call_id: str
    text: str
    is_error: bool = False


@dataclass(frozen=True)
class ToolSchema:
    name: str
    description: str
    parameters: Schema


@dataclass(frozen=True)
class Request:
    """`turns` starts with a user's, never ends with the model's, and follows each tool call with its output."""

    agent: str
    system: str
    turns: Sequence[UserTurn | ModelReply | ToolOutput]
    tools: Sequence[ToolSchema] = ()
    may_call_tools: bool = True
    shape: Shape | None = None
    max_tokens: int | None = None

    @property
    def text(self) -> str:
        """The whole prompt as one string."""
        return "\n\n".join(filter(None, [self.system, *(turn.text for turn in self.turns)]))

    def estimate_tokens(self) -> int:
        """An upper estimate of the input: a token for three bytes of lower-case prose, and for each other byte."""
        tokens, unseen = TEMPLATE_TOKENS + TURN_TOKENS * len(self.turns), list[Any]()
        for turn in self.turns:
            if isinstance(turn, UserTurn):
                tokens += IMAGE_TOKENS * sum(isinstance(part, Image) for part in turn.parts)
            elif isinstance(turn, ModelReply):
                unseen += turn.tool_calls
                tokens += turn.usage.output_tokens if turn.native and turn.usage else 0  # its thinking is read again
        if self.tools:
            tokens += TOOLS_TOKENS
            unseen += self.tools
        if self.shape:
            unseen.append(self.shape.schema)
        data = self.text.encode() + (to_json(unseen) if unseen else b"")
        dense = len(data.translate(None, PROSE))
        return tokens + dense + (len(data) - dense + 2) // 3


class Provider(ABC):
    """Serves one model on one event loop. Retries, limits and the journal are the engine's business."""

    default_max_tokens = 4096  # the output limit when one is needed and the crew gives none
    default_concurrency: int | None = None
    sees_tools = True

    def __init__(self, model: Model) -> None:
        self.model = model

    @property
    def identity(self) -> Hashable:
        """Providers of one identity are interchangeable, and share `rpm` and `concurrency`."""
        return self.model.name, self.model.base_url

    async def open(self, shared: dict[Hashable, Any]) -> None:  # noqa: B027
        """Get ready, before a run's clock starts. `shared` lasts as long as the runtime, across event loops."""

    @abstractmethod
    async def complete(self, request: Request, on_text: OnText | None) -> ModelReply:
        """Make one attempt, streaming if there is an `on_text`. Raises ModelError."""

    async def embed(self, texts: list[str]) -> list[list[float]]:
        """A vector for each text, in one attempt. Raises ModelError."""
        raise ModelError("this provider has no embedding models")

    async def close(self) -> None:  # noqa: B027
        """Release what `open` took."""
