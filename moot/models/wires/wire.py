"""What the three wire formats share: one attempt at a reply, in the dialect that the server turns out to speak."""

from __future__ import annotations

import json
import re
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Hashable, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

from typing_extensions import override

from moot.core.concurrency import call_off_loop
from moot.core.errors import ModelError
from moot.core.messages import ModelReply, well_formed
from moot.core.shapes import Shape
from moot.models.endpoint import Endpoint
from moot.models.failures import MISWRITTEN, PromptTooLong, connection_error, reported_error, status_error
from moot.models.model import Model
from moot.models.prices import price_of
from moot.models.provider import CountedVectors, OnText, Provider, Request, UserTurn
from moot.models.quirks import Quirk, Quirks, quirks_in
from moot.models.transports.base import HttpError, Json, Transport, parsed
from moot.models.transports.direct import DirectTransport
from moot.models.wires.history import fitted, with_images_after_tools
from moot.models.wires.schemas import strict_schema

T = TypeVar("T")

SCHEMA_REFUSED = re.compile(
    r"response_format|schema|output_config\.format|output_config\W+(is|extra)|text\.format|structured output|grammar",
    re.I,
)
REPLY_IN_JSON = "Reply with one JSON object, and nothing else."
LONGEST_ERROR = 800


class Wire(Provider):
    """A wire format: a subclass says how to write a request and read a reply."""

    sdk_name: ClassVar[str] = "openai"
    path: ClassVar[str]
    tool_results_hold_images: ClassVar[bool] = True
    always_waits = True
    transport: Transport

    def __init__(self, model: Model, endpoint: Endpoint) -> None:
        super().__init__(model)
        self.endpoint, self.quirks = endpoint, endpoint.quirks
        self.default_max_tokens = endpoint.max_tokens + model.reasoning_tokens
        self.leaves_markup = not endpoint.native or model.provider == "azure"  # which serves open models too
        self._refused_schemas: set[str] = set()

    @abstractmethod
    def write(self, request: Request, *, constrain: bool, stream: bool, quirks: Quirks) -> Json:
        """The body of a request. With `constrain`, the server is to hold the reply to its schema."""

    @abstractmethod
    def read(self, response: Json, body: Json) -> ModelReply:
        """The reply in the response to a request with this body."""

    @abstractmethod
    async def read_stream(self, events: AsyncIterator[Json], on_text: OnText) -> Json | None:
        """Put a stream together as the unstreamed response. None if it broke off."""

    def addressed(self, body: Json) -> tuple[str, Json]:
        """The path that a body goes to, and the body as it is sent."""
        return self.path, body

    @property
    @override
    def identity(self) -> Hashable:
        return self.model.name, self.endpoint.url, self.endpoint.key

    @override
    async def open(self, shared: dict[Hashable, Any]) -> None:
        if self.model.client or self.endpoint.cloud:
            from moot.models.transports.sdk import SdkTransport

            self.transport = SdkTransport(self.endpoint, self.sdk_name, self.model.client)
        else:
            self.transport = DirectTransport(self.endpoint)
        await call_off_loop(price_of, self.model)  # the table is slow to load, and would stall every run on the loop
        await self.transport.open()

    @override
    async def close(self) -> None:
        await self.transport.close()

    def tag_native(self, native: list[Json], **notes: str) -> list[Json]:
        """What a reply must send back unchanged, marked with its format: one model may be reached in several."""
        return [{"path": self.path, **notes}, *native]

    def native_of(self, turn: ModelReply) -> list[Json]:
        """What this model, in this format, kept. Nothing for a turn that another made."""
        mark, *native = turn.native or [{}]
        return native if turn.model == self.model.name and mark.get("path") == self.path else []

    @override
    async def complete(self, request: Request, on_text: OnText | None) -> ModelReply:
        # A vendor's service refuses one schema at a time; another server that refuses one takes none.
        schema = request.shape.instruction if request.shape and self.endpoint.native else "any"
        # On a compatible server a schema suppresses tool calls, so only a turn that may call none is constrained.
        allowed = self.endpoint.native or not (request.tools and request.may_call_tools)
        constrain = bool(request.shape) and allowed and schema not in self._refused_schemas
        if constrain and request.shape and self.endpoint.native and strict_schema(request.shape):
            request = _without_schema(request, request.shape)
        if not self.tool_results_hold_images:
            request = with_images_after_tools(request)
        quirks = self.quirks
        while True:
            body = self.write(
                fitted(request, self.model.name, quirks), constrain=constrain, stream=bool(on_text), quirks=quirks
            )
            try:
                reply = await self._exchange(*self.addressed(self._with_extras(body)), on_text, self.read, body)
            except HttpError as error:
                failure = self.status_error(error)
                is_complaint = error.status in (400, 422, 500) and not isinstance(failure, PromptTooLong)
                is_complaint = is_complaint and not MISWRITTEN.search(error.text)
                if is_complaint and (found := quirks_in(error.text) - quirks):
                    quirks |= found  # a refused request costs nothing, so this is still the same attempt
                    continue
                if is_complaint and error.status != 500 and constrain and SCHEMA_REFUSED.search(error.text):
                    self._refused_schemas.add(schema)  # the next attempt has it in the prompt
                    failure = ModelError(str(failure), retry=True, retry_after=0)
                raise self._safe(failure) from None
            self.quirks |= quirks - {Quirk.STALE_THINKING}
            return reply

    @override
    async def embed(self, texts: list[str]) -> list[list[float]]:
        def read(response: Json, body: Json) -> list[list[float]]:
            rows = sorted(response["data"], key=lambda row: row.get("index", 0))
            vectors = [[float(number) for number in row["embedding"]] for row in rows]
            sizes = {len(vector) for vector in vectors}
            if len(vectors) != len(texts) or len(sizes) != 1 or 0 in sizes:
                raise ValueError("not one vector for each text")
            tokens = (response.get("usage") or {}).get("prompt_tokens")
            return CountedVectors(vectors, tokens) if isinstance(tokens, int) and tokens > 0 else vectors

        body = self._with_extras({"model": self.model.id, "input": texts})
        try:
            return await self._exchange("/embeddings", body, None, read, body)
        except HttpError as error:
            raise self._safe(self.status_error(error)) from None

    def status_error(self, error: HttpError) -> ModelError:
        """The error for a response whose status is a failure."""
        if self.model.client or self.endpoint.cloud:
            return status_error(error, "check that the identity that is used may call this model")
        key_env = self.endpoint.key_env
        return status_error(
            error, f"check {key_env}" if key_env else "name the key's variable in the model's api_key_env"
        )

    async def _exchange(
        self, path: str, sent: Json, on_text: OnText | None, read: Callable[[Json, Json], T], body: Json
    ) -> T:
        """Raises HttpError, or else ModelError."""
        try:
            return read(await self._send(path, sent, on_text), body)
        except HttpError:
            raise
        except ModelError as error:
            failure = error
        except OSError as error:  # before ValueError, which a bad certificate is too
            failure = connection_error(error, self.model.base_url or self.endpoint.base)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            failure = ModelError(f"the reply was malformed ({type(error).__name__})", retry=True, maybe_billed=True)
        except Exception as error:  # each HTTP client has errors of its own
            failure = connection_error(error, self.model.base_url or self.endpoint.base)
        raise self._safe(failure) from None

    async def _send(self, path: str, body: Json, on_text: OnText | None) -> Json:
        if on_text is None:
            response: Json = parsed(await self.transport.post(path, body))
        else:
            async with aclosing(self.transport.stream(path, body)) as events:
                if (gathered := await self.read_stream(_until_error(events), on_text)) is None:
                    raise ModelError("the stream broke off", retry=True, maybe_billed=True)
            response = parsed(json.dumps(gathered))
        if response.get("error"):
            raise reported_error(response)
        return response

    def _with_extras(self, body: Json) -> Json:
        return _merged(body, self.model.extra_body) if self.model.extra_body else body

    def _safe(self, failure: ModelError) -> ModelError:
        """Fit to be stored."""
        failure.args = (well_formed(self.endpoint.redact(str(failure))[:LONGEST_ERROR]),)
        return failure


async def _until_error(events: AsyncIterator[Json]) -> AsyncIterator[Json]:
    async for event in events:
        if event.get("error") or event.get("type") == "error":
            raise reported_error(event)
        yield event


def _merged(body: Json, extras: Mapping[str, Any]) -> Json:
    merged = dict(body)
    for key, value in extras.items():
        both_are_objects = isinstance(value, dict) and isinstance(body.get(key), dict)
        merged[key] = _merged(body[key], value) if both_are_objects else value
    return merged


def _without_schema(request: Request, shape: Shape) -> Request:
    """For a server that shows the model the schema itself."""

    def shortened(turn: UserTurn) -> UserTurn:
        return replace(turn, parts=tuple(REPLY_IN_JSON if part == shape.instruction else part for part in turn.parts))

    return replace(request, turns=[shortened(turn) if isinstance(turn, UserTurn) else turn for turn in request.turns])
