"""For a model that needs Responses to call tools, behind a gateway that may serve only Chat Completions."""

from __future__ import annotations

from contextlib import suppress

from typing_extensions import override

from moot.core.errors import ModelError
from moot.core.messages import ModelReply
from moot.models.provider import OnText, Request
from moot.models.transports.base import HttpError
from moot.models.wires.chat import Chat
from moot.models.wires.responses import Responses


class NotServed(ModelError):
    """The server has no such path."""


class ResponsesOrChat(Responses):
    """Speaks Responses, until the server turns out to answer only in Chat Completions."""

    _chat: Chat | None = None

    @override
    async def complete(self, request: Request, on_text: OnText | None) -> ModelReply:
        if self._chat:
            return await self._chat.complete(request, on_text)
        with suppress(NotServed):
            return await super().complete(request, on_text)
        chat = Chat(self.model, self.endpoint)
        chat.transport = self.transport
        reply = await chat.complete(request, on_text)
        self._chat = chat
        return reply

    @override
    def status_error(self, error: HttpError) -> ModelError:
        failure = super().status_error(error)
        return NotServed(str(failure)) if error.status in (404, 405, 501) else failure
