"""What the agent loop asks of a provider, in no vendor's terms."""

from __future__ import annotations

import string
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from pydantic_core import to_json

from moot.core.errors import ModelError
from moot.core.messages import Image as Image
from moot.core.messages import ModelReply
from moot.core.shapes import Schema, Shape
from moot.models.model import Model

OnText = Callable[[str], None]

PROSE = (string.ascii_lowercase + " ").encode()
TURN_TOKENS = 16
TEMPLATE_TOKENS = 48  # a server's own framing of a prompt
TOOLS_TOKENS = 600  # the instructions that providers add when tools are offered
IMAGE_TOKENS = 5000
USUAL_IMAGE_TOKENS = 1500
BYTES_A_TOKEN = 3.6


@dataclass(frozen=True)
class UserTurn:
    """What the model is told in one turn: texts and pictures, in order."""

    parts: tuple[str | Image, ...]
    stable: int = 0  # how many leading parts later prompts are likely to repeat

    @property
    def text(self) -> str:
        """Its texts as one, without the pictures."""
        return "\n\n".join([part for part in self.parts if isinstance(part, str)])

    @property
    def images(self) -> list[Image]:
        """Its pictures."""
        return [part for part in self.parts if not isinstance(part, str)]


@dataclass(frozen=True)
class ToolOutput:
    """The result of a tool call, as the model is shown it."""

    call_id: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()


@dataclass(frozen=True)
class ToolSchema:
    """A tool as the model is offered it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Schema


Turns = Sequence[UserTurn | ModelReply | ToolOutput]


class SharedText(str):
    """Text that many prompts hold, and that is therefore measured only once."""

    @cached_property
    def counts(self) -> tuple[int, int]:
        """As `_counts`."""
        return _counts(self.encode())


def _counts(data: bytes) -> tuple[int, int]:
    """Its bytes, and those that are not lower-case prose."""
    return len(data), len(data.translate(None, PROSE))


class Size(NamedTuple):
    """How much a prompt holds. It is added up turn by turn, so that a long one is not measured anew at each call."""

    characters: int = 0  # of its text, counting the break after each part
    text: int = 0  # the same, in bytes
    calls: int = 0  # the bytes of its tool calls
    dense: int = 0  # those of all these bytes that are not lower-case prose
    images: int = 0
    thinking: int = 0  # tokens, which are read again

    def plus(self, turns: Turns, system: str = "") -> Size:
        """With these turns too."""
        characters, length, calls, dense, images, thinking = self
        parts: list[str | Image] = [system]
        for turn in turns:
            if isinstance(turn, UserTurn):
                parts += turn.parts
            elif isinstance(turn, ToolOutput):
                parts += (turn.text, *turn.images)
            else:
                parts.append(turn.text)
                size, dense_size = _counts(to_json(turn.tool_calls) if turn.tool_calls else b"")
                calls, dense = calls + size, dense + dense_size
                thinking += turn.usage.output_tokens if turn.native and turn.usage else 0
        for part in parts:
            if not isinstance(part, str):
                images += 1
            elif part:
                size, dense_size = part.counts if isinstance(part, SharedText) else _counts(part.encode())
                characters, length, dense = characters + len(part) + 2, length + size + 2, dense + dense_size + 2
        return Size(characters, length, calls, dense, images, thinking)


@dataclass(frozen=True)
class Request:
    """`turns` starts with a user's, never ends with the model's, and follows each tool call with its output."""

    agent: str
    system: str
    turns: Turns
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
        size, unseen = self.size, [*self.tools, self.shape.schema] if self.shape else self.tools
        data = to_json(unseen) if unseen else b""
        dense = size.dense + len(data.translate(None, PROSE))
        prose = size.text + size.calls + len(data) - dense
        framing = TEMPLATE_TOKENS + TURN_TOKENS * len(self.turns) + (TOOLS_TOKENS if self.tools else 0)
        return framing + IMAGE_TOKENS * size.images + size.thinking + dense + (prose + 2) // 3

    def typical_tokens(self) -> float:
        """A likely count of the input, where `estimate_tokens` is an upper one."""
        size = self.size
        length = size.text + size.calls + len(to_json(self.tools))
        return length / BYTES_A_TOKEN + size.thinking + USUAL_IMAGE_TOKENS * size.images + 8 * len(self.turns)

    @cached_property
    def size(self) -> Size:
        """That of its system prompt and turns."""
        return Size().plus(self.turns, self.system)

    def extended(self, turns: Turns, may_call_tools: bool, shape: Shape | None) -> Request:
        """The next request of the same conversation."""
        longer = replace(self, turns=[*self.turns, *turns], may_call_tools=may_call_tools, shape=shape)
        vars(longer)["size"] = self.size.plus(turns)
        return longer

    def limited(self, max_tokens: int) -> Request:
        """The same request, with this limit on its reply."""
        limited = replace(self, max_tokens=max_tokens)
        vars(limited)["size"] = self.size
        return limited


class CountedVectors(list[list[float]]):
    """What `Provider.embed` returns if its server said how many tokens it read."""

    def __init__(self, vectors: list[list[float]], input_tokens: int) -> None:
        super().__init__(vectors)
        self.input_tokens = input_tokens


class Provider(ABC):
    """Serves one model on one event loop. Retries, limits and the journal are the engine's business."""

    default_max_tokens = 4096  # the output limit when one is needed and the crew gives none
    default_concurrency: int | None = None
    always_waits = False  # whether each call lets the event loop turn, as one over a network does
    sees_tools = True
    sees_images = True  # until its server says otherwise
    leaves_markup = True  # its replies' text may hold the model's thinking, or its tool calls
    thinks_unmarked = False  # its latest reply began with thinking that had only a closing mark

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
