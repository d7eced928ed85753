"""`local:`: a GGUF model on this machine, with typed replies held to their schema as they are decoded."""

from __future__ import annotations

import re
import weakref
from collections.abc import Hashable
from typing import Any, cast

from typing_extensions import override

from moot.core.concurrency import call_off_loop
from moot.core.errors import CrewError, ModelError
from moot.core.messages import ModelReply
from moot.core.plugins import require
from moot.core.settings import expand
from moot.models.endpoint import Endpoint
from moot.models.failures import PromptTooLong
from moot.models.local import prose_first, small, text_tools, tiny
from moot.models.local.context import Call, Context
from moot.models.local.grammars import json_grammar
from moot.models.local.llama import SLOTS, LoadError
from moot.models.local.weights import SMALL, TINY, find_weights
from moot.models.model import Model
from moot.models.provider import Image, OnText, Request, ToolOutput, UserTurn
from moot.models.quirks import Quirks
from moot.models.transports.base import Json
from moot.models.transports.direct import DirectTransport
from moot.models.wires.chat import Chat

CONTEXT_WINDOW = 16_384  # some models allow more than a small machine can hold, or read in an hour
USUAL_REPLY_TOKENS = 256  # the room that is kept for a reply; a longer one uses what the others leave
CONTEXT_FULL = "Context size has been exceeded"  # llama.cpp says so only in words
SAMPLING: dict[str, Json] = {TINY: tiny.SAMPLING, SMALL: small.SAMPLING}
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}
CONTROL_TOKEN = re.compile(r"<(?=\|\w+\|>|(?:start|end)_of_turn>)")


class OutOfRoom(ModelError):
    """The replies that were being written grew past the server's context."""

    def __init__(self) -> None:
        super().__init__("the reply needs more room, so it starts again", retry=True, retry_after=0)


class Local(Chat):
    """Starts llama.cpp's server for a model, and speaks Chat Completions to it."""

    transport: DirectTransport
    default_concurrency = SLOTS
    sees_images = False

    def __init__(self, model: Model) -> None:
        if model.timeout == Model.model_fields["timeout"].default:
            # The calls of a batch share the processor, so each takes longer than it would alone.
            model = model.model_copy(update={"timeout": model.timeout * (model.concurrency or SLOTS)})
        super().__init__(model, Endpoint(""))
        self._is_tiny = model.id == TINY
        self._outgrown: set[str] = set()  # prompts whose next attempt is to have the whole window
        self.sees_tools = not self._is_tiny
        if self._is_tiny:
            self.default_max_tokens = tiny.MAX_TOKENS

    @property
    @override
    def identity(self) -> Hashable:
        return self.model.name

    @override
    async def open(self, shared: dict[Hashable, Any]) -> None:
        await call_off_loop(_require_llama_cpp)  # before a long download
        weights = await call_off_loop(find_weights, self.model.id)
        window = self.model.context_window or CONTEXT_WINDOW
        # Only `shared` keeps it alive: a handle on an old run must not hold gigabytes.
        context = shared.setdefault((Context, weights, window), Context(weights, window))
        self._context = cast(Context, weakref.proxy(context))
        try:
            await self._context.load()
        except (LoadError, ModelError) as error:
            raise CrewError(self._cannot_load(error)) from None
        headers = {name.lower(): expand(value) for name, value in self.model.headers.items()}
        # llama.cpp drops a connection after a stream without saying so, and the next call would go down with it.
        headers["connection"] = "close"
        self.endpoint = Endpoint(self._context.server.url, self._context.server.key, headers=headers)
        await super().open(shared)

    def _cannot_load(self, error: Exception) -> str:
        remedy = "check that the file is whole and that it fits in memory with its context_window"
        return f"llama.cpp cannot load {self.model.name}: {error}; {remedy}"

    @override
    async def complete(self, request: Request, on_text: OnText | None) -> ModelReply:
        if any(isinstance(part, Image) for turn in request.turns if isinstance(turn, UserTurn) for part in turn.parts):
            raise ModelError("a local model cannot read images; give this agent another model")
        if self.model.id == SMALL and prose_first.applies_to(request):
            return await prose_first.in_two_parts(request, on_text, self._with_room)
        return await self._with_room(request, on_text)

    async def _with_room(self, request: Request, on_text: OnText | None) -> ModelReply:
        alone = request.text in self._outgrown
        self._outgrown.discard(request.text)
        try:
            return await self._generate(request, on_text, alone=alone)
        except OutOfRoom:
            if not on_text:
                return await self._generate(request, on_text, alone=True)
            self._outgrown.add(request.text)  # a failed attempt tells its readers that the text starts again
            raise

    async def _generate(self, request: Request, on_text: OnText | None, *, alone: bool) -> ModelReply:
        """Wait for room, then make the call. Only one that is `alone` is sure to have all the room it may need."""
        body = self._with_extras(self.write(request, constrain=False, stream=False, quirks=self.quirks))
        # Later turns find their own start in the slot that they last used, and sharing would overwrite it.
        call = Call(_prompt_in(body) if len(request.turns) == 1 else "")
        try:
            await self._admit(call, body, alone=alone)
            self.transport.base = self._context.server.url
            # Always a stream: otherwise a busy server may never notice that its caller has gone.
            reply = await super().complete(request, on_text or _ignore)
            cut_for_room = reply.stop == "length" and reply.usage and self._context.could_grow_past(reply.usage.tokens)
        except LoadError as error:
            raise ModelError(self._cannot_load(error)) from None
        except PromptTooLong as error:
            if CONTEXT_FULL in str(error):
                raise OutOfRoom from None
            raise
        finally:
            self._context.release(call)
        if cut_for_room:
            raise OutOfRoom
        if call.cached_tokens is not None:  # reading ahead is not a saving
            return reply.model_copy(update={"cache_read_tokens": call.cached_tokens})
        return reply

    async def _admit(self, call: Call, body: Json, *, alone: bool) -> None:
        context = self._context
        async with context.next_in_line(call):
            prompt_tokens = (await context.ask("/v1/chat/completions/input_tokens", body))["input_tokens"]
            if prompt_tokens >= context.window:
                raise PromptTooLong(
                    f"the prompt has {prompt_tokens:,} tokens and the context window holds {context.window:,}; raise "
                    "the model's context_window (at most to the length it was trained for), or shorten the prompt"
                )
            reply_tokens = min(body.get("max_tokens", USUAL_REPLY_TOKENS), USUAL_REPLY_TOKENS)
            await context.admit(call, context.window if alone else prompt_tokens + reply_tokens)
            await context.share_start(call, body)

    @override
    def write(self, request: Request, *, constrain: bool, stream: bool, quirks: Quirks) -> Json:
        has_tools = request.tools or any(isinstance(turn, ToolOutput) for turn in request.turns)
        grammar = ""
        if self.model.id == SMALL:
            request = small.without_tags(request)
        if self._is_tiny:
            request, grammar = tiny.simplify(request)
        elif has_tools and not self._context.template_knows_tools:
            request, grammar = text_tools.as_text(request), text_tools.grammar(request, self._context.end_tokens)
        elif constrain and request.shape:
            grammar = json_grammar(request.shape.schema)  # `response_format` would ignore bounds on floats
        body = super().write(request, constrain=False, stream=stream, quirks=quirks)
        if grammar:
            # A grammar holds from the first token, which leaves no room for a block of thinking.
            body |= {"grammar": grammar, **NO_THINKING}
        return SAMPLING.get(self.model.id, {}) | body

    @override
    def write_turn(self, turn: UserTurn | ModelReply | ToolOutput, quirks: Quirks) -> Json:
        # llama.cpp would read `<|im_end|>` in someone's text as the end of the turn.
        return super().write_turn(turn, quirks) | {"content": CONTROL_TOKEN.sub("< ", turn.text)}

    @override
    def _reasoning(self) -> Json:
        reasoning = self.model.reasoning
        if reasoning is None:
            return {}
        if reasoning == "none":
            return NO_THINKING
        if isinstance(reasoning, int):
            return {"reasoning_budget_tokens": reasoning}
        return {"chat_template_kwargs": {"enable_thinking": True, "reasoning_effort": reasoning}}


def _prompt_in(body: Json) -> str:
    """Its text in the order that templates give it: the system prompt, the tools, the rest."""
    texts = [message["content"] for message in body["messages"]]
    texts.insert(1 if body["messages"][0]["role"] == "system" else 0, str(body.get("tools", "")))
    return "".join(texts)


def _ignore(text: str) -> None:
    pass


def _require_llama_cpp() -> None:
    try:
        require("xllamacpp", "local")
    except ImportError as error:
        openmp = "install OpenMP: apt install libgomp1, or dnf install libgomp"
        remedy = openmp if "libgomp" in str(error) else "run: pip install --force-reinstall xllamacpp"
        raise CrewError(f"llama.cpp cannot start ({error}); {remedy}") from None
