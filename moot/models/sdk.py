"""One request through an official SDK, by its cheapest public path: `client.post` on the aiohttp transport."""

from __future__ import annotations

import os
import re
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from importlib import import_module
from typing import Any, ClassVar

from pydantic_core import from_json

from moot.concurrency import call_off_loop
from moot.errors import ModelError
from moot.messages import ModelReply, ToolCall
from moot.models.model import Model
from moot.models.provider import OnText, Provider, Request

Json = dict[str, Any]

CONNECT_SECONDS = 10
SCHEMA_REFUSED = re.compile(r"response_format|json_schema|output_config|text\.format|structured output", re.IGNORECASE)
OUT_OF_CREDIT = "insufficient_quota"


@dataclass(frozen=True)
class Endpoint:
    url: str
    key: str = field(default="", repr=False)
    key_env: str = ""
    hosted: bool = False  # a vendor's own service, where models allow long replies
    native: bool = False  # it can enforce an output schema and still call tools
    own_sdk: bool = False  # the SDK's other settings in the environment are meant for it


class SdkProvider(Provider):
    """A wire format: a subclass says how to write a request and read a reply."""

    sdk_name: ClassVar[str] = "openai"
    path: ClassVar[str]

    def __init__(self, model: Model, endpoint: Endpoint) -> None:
        super().__init__(model)
        self.endpoint = endpoint
        self.default_max_tokens = 16_000 if endpoint.hosted else 4096
        self._refuses_schemas = False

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
        self._sdk = await call_off_loop(import_module, self.sdk_name)
        self._client = await call_off_loop(self.make_client, self._sdk)

    def make_client(self, sdk: Any) -> Any:
        client = sdk.AsyncOpenAI(**self.client_options(sdk))
        if not self.endpoint.own_sdk:
            client.organization = client.project = client.admin_api_key = None
        return client

    def client_options(self, sdk: Any) -> Json:
        ambient = "" if self.endpoint.own_sdk else os.environ.get(f"{self.sdk_name.upper()}_CUSTOM_HEADERS", "")
        names = [line.partition(":")[0].strip() for line in ambient.splitlines()]
        key = self.endpoint.key or "none"  # the SDKs insist on one, and would take it from the environment
        on_this_machine = bool(re.match(r"https?://(localhost|127\.0\.0\.1|\[::1\])[:/]", self.endpoint.url + "/"))
        return {
            "api_key": key,
            "base_url": self.endpoint.url,
            "max_retries": 0,
            "timeout": sdk.Timeout(None, connect=CONNECT_SECONDS),
            "default_headers": {name: self._own_header(name, key) or sdk.Omit() for name in names},
            "http_client": sdk.DefaultAioHttpClient(follow_redirects=False, trust_env=not on_this_machine),
        }

    def _own_header(self, name: str, key: str) -> str | None:
        ours = {"openai": ("authorization", f"Bearer {key}"), "anthropic": ("x-api-key", key)}[self.sdk_name]
        return ours[1] if name.lower() == ours[0] else None

    async def close(self) -> None:
        await self._client.close()

    async def complete(self, request: Request, on_text: OnText | None) -> ModelReply:
        # On a compatible server a schema suppresses tool calls, so only a turn that may call none is constrained.
        calls_tools = bool(request.tools) and request.may_call_tools
        constrain = bool(request.shape) and not self._refuses_schemas and (self.endpoint.native or not calls_tools)
        body = self.write(request, constrain=constrain, stream=on_text is not None)
        try:
            if on_text is None:
                return self.read(from_json(await self._client.post(self.path, body=body, cast_to=bytes)))
            stream_cls = self._sdk.AsyncStream[object]
            events = await self._client.post(self.path, body=body, cast_to=object, stream=True, stream_cls=stream_cls)
            async with events:
                if response := await self.gather(aiter(events), on_text):
                    return self.read(response)
            raise ModelError("the stream broke off", retry=True, maybe_billed=True)
        except self._sdk.APIStatusError as error:
            raise self._refusal(error, constrain) from None
        except ModelError as error:
            error.args = (self._redact(str(error)),)
            raise
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise ModelError(
                f"the reply was malformed ({type(error).__name__})", retry=True, maybe_billed=True
            ) from None
        except Exception as error:  # the SDKs pass some transport errors on as they are
            raise self._breakdown(error) from None

    def _refusal(self, error: Any, constrained: bool) -> ModelError:
        status, body = error.status_code, error.body
        detail = body.get("error", body) if isinstance(body, dict) else body
        words = str(detail.get("message", detail) if isinstance(detail, dict) else detail or "")
        message = f"HTTP {status}: {self._redact(words)}"
        if status in (400, 422) and constrained and SCHEMA_REFUSED.search(str(body)):
            self._refuses_schemas = True  # the prompt holds the schema too
            return ModelError(message, retry=True, retry_after=0)
        if status in (401, 403):
            key_env = self.endpoint.key_env
            message += f" (check {key_env})" if key_env else " (name the key's variable in the model's api_key_env)"
        # An error inside a stream arrives under the stream's status of 200.
        passing = (status in (200, 408, 409, 429) or status >= 500) and OUT_OF_CREDIT not in str(body)
        wait = retry_after(error.response.headers)
        return ModelError(message, retry=passing, retry_after=wait, maybe_billed=status == 200)

    def _breakdown(self, error: BaseException) -> ModelError:
        cause = error.__cause__ or error
        if type(cause).__name__ in ("ConnectError", "ConnectTimeout"):
            # The URL as the file gives it: a variable's value may hold a secret.
            where = self.model.base_url or re.sub(r"//[^/]*@|\?.*", "//", self.endpoint.url)
            return ModelError(f"cannot connect to {where}; check that the server is up", retry=True)
        return ModelError(f"the connection failed: {self._redact(str(cause))}", retry=True, maybe_billed=True)

    def _redact(self, text: str) -> str:
        return (text.replace(self.endpoint.key, "[key]") if len(self.endpoint.key) > 3 else text)[:500]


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
