"""What a server should have taken out of a model's text, and did not: its thinking, and its tool calls."""

from __future__ import annotations

from moot.core.messages import ModelReply
from moot.models.markup.calls import calls_in, may_be_a_call
from moot.models.markup.thinking import answer_in, begins_unmarked, is_undecided
from moot.models.provider import OnText, Provider, Request


async def complete_plainly(provider: Provider, request: Request, on_text: OnText | None) -> ModelReply:
    """As `provider.complete`, with no markup in the text or in the stream."""
    if not provider.leaves_markup:
        return await provider.complete(request, on_text)
    stream = _PlainStream(request, on_text, provider.thinks_unmarked) if on_text else None
    reply = await provider.complete(request, stream.add if stream else None)
    text, calls = answer_in(reply.text, request), reply.tool_calls
    provider.thinks_unmarked = begins_unmarked(reply.text)
    if request.tools and not calls and reply.stop == "end" and (calls := calls_in(text, request)):
        text = ""
    if stream:
        stream.end(text)
    if text is reply.text:
        return reply
    native = reply.native if calls is reply.tool_calls or not calls else None  # it would lack the calls
    return reply.model_copy(update={"text": text, "tool_calls": calls, "native": native})


class _PlainStream:
    """Holds a stream back for as long as what has come may turn out to be markup."""

    def __init__(self, request: Request, on_text: OnText, thinks_unmarked: bool) -> None:
        self._request, self._on_text, self._thinks_unmarked = request, on_text, thinks_unmarked
        self._held: str | None = ""

    def add(self, piece: str) -> None:
        if self._held is None:
            self._on_text(piece)
            return
        self._held += piece
        if is_undecided(self._held, self._request, unmarked=self._thinks_unmarked):
            return
        answer = answer_in(self._held, self._request)
        if not (self._request.tools and may_be_a_call(answer, self._request)):
            self._held = None
            self._on_text(answer)

    def end(self, text: str) -> None:
        if self._held and text:
            self._on_text(text)
