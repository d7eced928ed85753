"""One request through an official SDK, by its cheapest public path: `client.post` on the aiohttp transport."""

from __future__ import annotations

import json
import os
import re
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from importlib import import_module
from typing import Any, ClassVar, TypeVar

from pydantic_core import from_json, to_json

from moot.concurrency import call_off_loop
from moot.errors import ModelError
from moot.messages import ModelReply, ToolCall, well_formed
from moot.models.endpoint import Endpoint as Endpoint
from moot.models.model import Model
from moot.models.prices import price_of
from moot.models.provider import OnText, Provider, Request
from moot.plugins import import_quickly

Json = dict[str, Any]
T = TypeVar("T")

SCHEMA_REFUSED = re.compile(r"response_format|schema|output_config|text\.format|structured output|grammar", re.I)
LASTING = re.compile(r"insufficient_quota|context_length_exceeded|invalid_prompt")  # whatever the status
LONGEST_ERROR = 500


class SdkProvider(Provider):
    """A wire format: a subclass says how to write a request and read a reply."""

    sdk_name: ClassVar[str] = "openai"
    path: ClassVar[str]

    def __init__(self, model: Model, endpoint: Endpoint) -> None:
        super().__init__(model)
        self.endpoint = endpoint
        self.default_max_tokens = 16_000 if endpoint.hosted else 4096
        self._refused_schemas: set[str] = set()

    @abstractmethod
    def write(self, request: Request, *, constrain: bool, stream: bool) -> Json: ...

    @abstractmethod
    def read(self, response: Json) -> ModelReply: ...

    @abstractmethod
    async def gather(self, events: AsyncIterator[Json], on_text: OnText) -> Json | None:
        """Put a stream together as the unstreamed response. None if it broke off."""

    @property
    def identity(self) -> Hashable:
        return self.model.name, self.endpoint.url, self.endpoint.key

    async def open(self, shared: dict[Hashable, Any]) -> None:
        await call_off_loop(import_quickly, self.sdk_name, "aiohttp")
        self._sdk = import_module(self.sdk_name)
        self._client = await call_off_loop(self.make_client, self._sdk)
        await call_off_loop(price_of, self.model)  # the table is slow to load, and would stall every run on the loop

    def make_client(self, sdk: Any) -> Any:
        client = sdk.AsyncOpenAI(**self.endpoint.client_options(sdk))
        if not self.endpoint.own_sdk:
            client.organization = client.project = client.admin_api_key = None
        return client

    async def close(self) -> None:
        await self._client.close()

    def keep(self, native: list[Json]) -> list[Json]:
        """What a reply must send back unchanged, marked with its format: one model may be reached in several."""
        return [{"path": self.path}, *native]

    def kept(self, turn: ModelReply) -> list[Json]:
        """What this model, in this format, kept. Nothing for a turn that another made."""
        mark, *native = turn.native or [{}]
        return native if turn.model == self.model.name and mark.get("path") == self.path else []

    async def complete(self, request: Request, on_text: OnText | None) -> ModelReply:
        # A vendor's service refuses one schema at a time; another server that refuses one takes none.
        schema = request.shape.instruction if request.shape and self.endpoint.native else "any"
        # On a compatible server a schema suppresses tool calls, so only a turn that may call none is constrained.
        allowed = self.endpoint.native or not (request.tools and request.may_call_tools)
        constrain = bool(request.shape) and allowed and schema not in self._refused_schemas
        body = self.write(request, constrain=constrain, stream=on_text is not None)
        try:
            return await self._exchange(self.path, body, on_text, self.read, constrain)
        except SchemaRefused:
            self._refused_schemas.add(schema)  # the prompt holds the schema too
            raise

    async def embed(self, texts: list[str]) -> list[list[float]]:
        def read(response: Json) -> list[list[float]]:
            rows = sorted(response["data"], key=lambda row: row.get("index", 0))
            vectors = [[float(number) for number in row["embedding"]] for row in rows]
            if len(vectors) != len(texts) or {len(vector) for vector in vectors} != {len(vectors[0]) or None}:
                raise ValueError("not one vector for each text")
            return vectors

        return await self._exchange("/embeddings", {"model": self.model.id, "input": texts}, None, read, False)

    async def _exchange(
        self, path: str, body: Json, on_text: OnText | None, read: Callable[[Json], T], constrained: bool
    ) -> T:
        try:
            return read(await self._send(path, body, on_text))
        except self._sdk.APIStatusError as error:
            failure = self._refusal(error, constrained)
        except ModelError as error:
            failure = error
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            failure = ModelError(f"the reply was malformed ({type(error).__name__})", retry=True, maybe_billed=True)
        except Exception as error:  # the SDKs pass some transport errors on as they are
            failure = self._breakdown(error)
        failure.args = (well_formed(self.endpoint.redact(str(failure))[:LONGEST_ERROR]),)
        raise failure from None

    async def _send(self, path: str, body: Json, on_text: OnText | None) -> Json:
        url = str(self._client.base_url).rstrip("/") + path  # the SDK is slow to join them
        # Empty options of our own spare the SDK a deep copy of its defaults.
        post = partial(self._client.post, url, content=to_json(body), options={"params": {}, "headers": {}})
        if on_text is None:
            response = _parsed(await post(cast_to=bytes))
        else:
            async with await post(cast_to=object, stream=True, stream_cls=self._sdk.AsyncStream[object]) as events:
                if (gathered := await self.gather(aiter(events), on_text)) is None:
                    raise ModelError("the stream broke off", retry=True, maybe_billed=True)
            response = _parsed(json.dumps(gathered))
        if response.get("error"):
            raise reported(response)
        return response

    def _refusal(self, error: Any, constrained: bool) -> ModelError:
        status, body = error.status_code, error.body
        if status == 200:
            return reported(body)
        message = f"HTTP {status}: {_words(body)}"
        if status in (400, 422) and constrained and SCHEMA_REFUSED.search(str(body)):
            return SchemaRefused(message, retry=True, retry_after=0)
        if status in (401, 403):
            key_env = self.endpoint.key_env
            message += f" (check {key_env})" if key_env else " (name the key's variable in the model's api_key_env)"
        passing = (status in (408, 409, 429) or status >= 500) and not LASTING.search(str(body))
        return ModelError(message, retry=passing, retry_after=retry_after(error.response.headers))

    def _breakdown(self, error: BaseException) -> ModelError:
        if body := getattr(error, "body", None):
            return reported(body)
        cause = error.__cause__ or error
        if type(cause).__name__ in ("ConnectError", "ConnectTimeout"):
            where = self.model.base_url or self.endpoint.base
            return ModelError(f"cannot connect to {where}; check that the server is up", retry=True)
        return ModelError(f"the connection failed: {str(cause) or type(cause).__name__}", retry=True, maybe_billed=True)


class SchemaRefused(ModelError):
    pass


def _parsed(text: str | bytes) -> Json:
    try:
        return dict(from_json(text))
    except ValueError:  # JSON can hold half a surrogate pair anywhere, and the journal cannot
        return dict(from_json(well_formed(json.dumps(json.loads(text), ensure_ascii=False))))


def reported(body: Any) -> ModelError:
    """An error that came under status 200: in a stream, or in place of the reply."""
    return ModelError(f"the server reported: {_words(body)}", retry=not LASTING.search(str(body)), maybe_billed=True)


def _words(body: Any) -> str:
    detail = body.get("error") or body if isinstance(body, dict) else body
    return str(detail.get("message", detail) if isinstance(detail, dict) else detail or "")


def retry_after(headers: Any) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(str(headers["retry-after"])).timestamp() - time.time())
    return None


def tool_call(id: str | None, name: str | None, arguments: Any) -> ToolCall:
    """A call as a server sent it, with arguments that may be JSON text, an object or nothing."""
    if isinstance(arguments, str):
        with suppress(ValueError):
            parsed = from_json(arguments.strip() or "{}", allow_inf_nan=False)
            arguments = parsed if isinstance(parsed, dict) else arguments
    elif not isinstance(arguments, dict):
        arguments = {} if arguments is None else str(arguments)
    return ToolCall(id=id or f"call_{os.urandom(8).hex()}", name=name or "unnamed", arguments=arguments)


def sendable_arguments(call: ToolCall) -> Json:
    """Servers refuse a history that holds malformed arguments."""
    return call.arguments if isinstance(call.arguments, dict) else {}
