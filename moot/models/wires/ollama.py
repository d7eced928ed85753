"""Ollama drops what does not fit its window and says nothing. On Chat Completions the window cannot be set either."""

from __future__ import annotations

from contextlib import suppress

from typing_extensions import override

from moot.core.messages import ModelReply
from moot.models.failures import PromptTooLong
from moot.models.provider import OnText, Request
from moot.models.transports.base import parsed
from moot.models.wires.chat import Chat

SMALLEST_WINDOW = 2048
USUAL_WINDOWS = [SMALLEST_WINDOW << n for n in range(8)]
KEPT = 8  # at most, of the tokens at the start of a prompt that is cut
REMEDY = "start Ollama with a larger OLLAMA_CONTEXT_LENGTH, or set num_ctx in the model's Modelfile"


class Ollama(Chat):
    """Tells from the tokens that the server has read whether it has cut the prompt, and then takes no answer."""

    @override
    async def complete(self, request: Request, on_text: OnText | None) -> ModelReply:
        reply = await super().complete(request, on_text)
        if not reply.usage or request.estimate_tokens() < SMALLEST_WINDOW:
            return reply
        read, typical, window = reply.usage.input_tokens, request.typical_tokens(), await self._window()
        if typical < 0.6 * (window or SMALLEST_WINDOW):
            return reply
        # A long message is cut to the whole window, or by later versions to half of it. Earlier messages are dropped.
        windows = [window] if window else USUAL_WINDOWS
        was_cut = [
            size for size in windows if size - 1 <= read <= size or (0 <= read - size // 2 <= KEPT and typical > size)
        ]
        if window and len(request.turns) > 1 and typical > window:
            was_cut = [window]
        if was_cut or read < len(request.text.split()):  # no tokenizer has fewer tokens than words
            size = was_cut[0] if was_cut else window or read
            about = max(round(typical), size + 1)
            raise PromptTooLong(f"Ollama cut a prompt of about {about} tokens to fit a context of {size}; {REMEDY}")
        return reply

    async def _window(self) -> int | None:
        """That of the model as it is loaded now, if the server tells."""
        with suppress(Exception):  # an older version, or a proxy that serves /v1 alone
            loaded = parsed(await self.transport.get("/api/ps"))["models"]
            names = (self.model.id, f"{self.model.id}:latest")
            return next(int(model["context_length"]) for model in loaded if model["name"] in names)
        return None
