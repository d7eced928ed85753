"""`local:`: a GGUF model on this machine, with typed replies held to their schema as they are decoded."""

from __future__ import annotations

import re
import weakref
from collections.abc import Hashable
from typing import Any

from moot.concurrency import call_off_loop
from moot.errors import CrewError, ModelError
from moot.messages import ModelReply
from moot.models import tiny
from moot.models.chat import Chat
from moot.models.grammars import json_grammar
from moot.models.llama import LlamaServer, LoadError
from moot.models.model import Model
from moot.models.provider import Image, OnText, Request, ToolOutput, UserTurn
from moot.models.sdk import Endpoint, Json
from moot.models.weights import TINY, find_weights
from moot.plugins import require

CONTEXT_WINDOW = 16_384  # its memory is taken at the start, so not all that a model may allow
CONTROL_TOKEN = re.compile(r"<(?=\|\w+\|>|(?:start|end)_of_turn>)")


class Local(Chat):
    default_concurrency = 1  # it answers one call at a time, and a call's clock must not run while it queues

    def __init__(self, model: Model) -> None:
        super().__init__(model, Endpoint(""))
        self._is_tiny = model.id == TINY
        self.sees_tools = not self._is_tiny
        if self._is_tiny:
            self.default_max_tokens = tiny.MAX_TOKENS

    @property
    def identity(self) -> Hashable:
        return self.model.name

    async def open(self, shared: dict[Hashable, Any]) -> None:
        await call_off_loop(_require_llama_cpp)  # before a long download
        weights = await call_off_loop(find_weights, self.model.id)
        window = self.model.context_window or (tiny.CONTEXT_WINDOW if self._is_tiny else CONTEXT_WINDOW)
        # Only `shared` keeps it alive: a handle on an old run must not hold gigabytes.
        self._server = weakref.proxy(shared.setdefault((LlamaServer, weights, window), LlamaServer(weights, window)))
        await self._start(CrewError)
        self.endpoint = Endpoint(self._server.url, self._server.key)
        await super().open(shared)

    def make_client(self, sdk: Any) -> Any:
        # llama.cpp drops a connection after a stream without saying so, and the next call would go down with it.
        return super().make_client(sdk).with_options(default_headers={"Connection": "close"})

    async def _start(self, failure: type[Exception]) -> None:
        try:
            await call_off_loop(self._server.start)
        except LoadError as error:
            remedy = "check that the file is whole and that it fits in memory with its context_window"
            raise failure(f"llama.cpp cannot load {self.model.name}: {error}; {remedy}") from None

    async def complete(self, request: Request, on_text: OnText | None) -> ModelReply:
        if any(isinstance(part, Image) for turn in request.turns if isinstance(turn, UserTurn) for part in turn.parts):
            raise ModelError("a local model cannot read images; give this agent another model")
        if not self._server.running:  # killed for its memory, perhaps
            await self._start(ModelError)
        self._client.base_url = self._server.url
        if request.tools and not self._is_tiny and not await self._knows_tools():
            raise ModelError("its chat template knows no tools; name a model that was trained to call them")
        # Always a stream: otherwise a busy server may never notice that its caller has gone.
        return await super().complete(request, on_text or (lambda text: None))

    async def _knows_tools(self) -> bool:
        try:
            properties = await self._client.get("/props", cast_to=object)
        except self._sdk.APIError as error:
            raise self._breakdown(error) from None
        return bool(properties["chat_template_caps"]["supports_tool_calls"])

    def write(self, request: Request, *, constrain: bool, stream: bool) -> Json:
        if self._is_tiny:
            request, grammar = tiny.simplify(request)
            return tiny.SAMPLING | super().write(request, constrain=False, stream=stream) | {"grammar": grammar}
        body = super().write(request, constrain=False, stream=stream)  # `response_format` ignores bounds on floats
        if constrain and request.shape:
            # A grammar holds from the first token, which leaves no room for a block of thinking.
            body["chat_template_kwargs"] = {"enable_thinking": False}
            body["grammar"] = json_grammar(request.shape.schema)
        return body

    def _message(self, turn: UserTurn | ModelReply | ToolOutput) -> Json:
        # llama.cpp would read `<|im_end|>` in someone's text as the end of the turn.
        return super()._message(turn) | {"content": CONTROL_TOKEN.sub("< ", turn.text)}

    def _refusal(self, error: Any, constrained: bool) -> ModelError:
        detail = error.body if isinstance(error.body, dict) else {}
        if detail.get("type") != "exceed_context_size_error":
            return super()._refusal(error, constrained)
        return ModelError(
            f"the prompt has {detail['n_prompt_tokens']:,} tokens and the context window holds {detail['n_ctx']:,}; "
            "raise the model's context_window (at most to the length it was trained for), or shorten the prompt"
        )


def _require_llama_cpp() -> None:
    try:
        require("xllamacpp", "local")
    except ImportError as error:
        openmp = "install OpenMP: apt install libgomp1, or dnf install libgomp"
        remedy = openmp if "libgomp" in str(error) else "run: pip install --force-reinstall xllamacpp"
        raise CrewError(f"llama.cpp cannot start ({error}); {remedy}") from None
