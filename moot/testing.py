"""A scripted model, for testing crews with no provider."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Literal, Self, TypedDict, Unpack

from pydantic import PrivateAttr

from moot.core.errors import CrewError
from moot.core.messages import ModelReply, ToolCall, Usage, as_text
from moot.core.price import Price
from moot.models.model import Model
from moot.models.provider import OnText, Provider, Request

__all__ = ["Request", "ScriptedModel", "call"]

Script = Sequence[Any] | Mapping[str, Any] | Callable[[Request], Any]


class ModelOptions(TypedDict, total=False):
    """The keyword arguments of `ScriptedModel`: those of `Model`, with none required."""

    name: str
    base_url: str | None
    api_key_env: str | None
    api: Literal["chat", "responses", "messages"] | None
    max_tokens: int | None
    temperature: float | None
    reasoning: int | str | None
    top_p: float | None
    seed: int | None
    stop: str | Sequence[str] | None
    headers: Mapping[str, str]
    extra_body: Mapping[str, Any]
    client: object
    context_window: int | None
    price: Price | Mapping[str, Any] | None
    fallback: str | Model | Mapping[str, Any] | Sequence[str | Model | Mapping[str, Any]] | None
    rpm: float | None
    concurrency: int | None
    timeout: float
    retries: int


def call(tool: str, /, **arguments: Any) -> ToolCall:
    """A scripted tool call. A list of these is one reply that makes them all."""
    return ToolCall(id="", name=tool, arguments=arguments)


class ScriptedModel(Model):
    """Replies from a list, from a list for each agent, or from a function of the request.

    A reply is text, data for a typed reply, a `call`, an exception to raise, or a function that returns one of those.
    Use it in a `with` block, or call `verify`, to be told of surplus calls and unused replies.
    """

    _queues: dict[str, list[Any]] = PrivateAttr()
    _function: Callable[[Request], Any] | None = PrivateAttr()
    _requests: list[Request] = PrivateAttr(default_factory=list)
    _surplus: list[str] = PrivateAttr(default_factory=list)

    def __init__(self, script: Script, /, **settings: Unpack[ModelOptions]) -> None:
        settings.setdefault("name", "scripted:model")
        settings.setdefault("retries", 0)
        super().__init__(**settings)
        if isinstance(script, str):
            raise CrewError("a script is a list of replies, such as ['Hello']")
        self._function = script if callable(script) else None
        queues: Mapping[str, Any] = {}
        if not callable(script):
            queues = script if isinstance(script, Mapping) else {"*": script}
        self._queues = {
            agent: list(each) if isinstance(each, list | tuple) else [each] for agent, each in queues.items()
        }

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.verify()

    @property
    def requests(self) -> list[Request]:
        """What it was asked, in order."""
        return self._requests

    def verify(self) -> None:
        """Raise AssertionError if a call found no reply, or a reply was left unused."""
        unused = [f"{len(left)} unused for {agent}: {left!r}" for agent, left in self._queues.items() if left]
        if complaints := self._surplus + unused:
            raise AssertionError("the script did not fit the run: " + "; ".join(complaints))

    def connect(self) -> Provider:
        """A provider that answers from the script."""
        return _ScriptedProvider(self, self._next)

    def _next(self, request: Request) -> Any:
        self._requests.append(request)
        if self._function:
            return self._function
        if queue := self._queues.get(request.agent) or self._queues.get("*"):
            return queue.pop(0)
        self._surplus.append(f"a surplus call by {request.agent}")
        raise AssertionError(f"the script has no reply left for {request.agent}")


class _ScriptedProvider(Provider):
    """Turns each entry of a script into a reply."""

    def __init__(self, model: Model, next_entry: Callable[[Request], Any]) -> None:
        super().__init__(model)
        self._next_entry = next_entry

    @property
    def identity(self) -> Hashable:
        return self.model

    async def complete(self, request: Request, on_text: OnText | None) -> ModelReply:
        reply = self._next_entry(request)
        if callable(reply):
            reply = reply(request)
        if inspect.isawaitable(reply):
            reply = await reply
        if isinstance(reply, BaseException):
            raise reply
        if isinstance(reply, ModelReply):
            return reply if reply.usage else reply.model_copy(update={"usage": _usage(request, reply.text)})
        calls = reply if isinstance(reply, list) else [reply]
        if calls and all(isinstance(each, ToolCall) for each in calls):
            named = (each.model_copy(update={"id": f"call_{len(request.turns)}_{n}"}) for n, each in enumerate(calls))
            return ModelReply(tool_calls=tuple(named), usage=_usage(request, "call"))
        whole = as_text(reply)
        text = whole[: 4 * request.max_tokens] if request.max_tokens else whole
        if on_text:
            on_text(text)
        return ModelReply(text=text, stop="end" if text == whole else "length", usage=_usage(request, text))


def _usage(request: Request, text: str) -> Usage:
    return Usage(input_tokens=max(0, request.size.characters - 2) // 4, output_tokens=(len(text) + 3) // 4)
