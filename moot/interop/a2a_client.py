"""Speaks to a remote agent through the A2A SDK, and to nothing but the origin that the crew names."""

from __future__ import annotations

import base64
import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager

import httpx
from a2a.client import Client, ClientConfig, ClientFactory
from a2a.client.card_resolver import parse_agent_card
from a2a.client.errors import A2AClientError
from a2a.types import a2a_pb2 as a2a
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH, TransportProtocol
from a2a.utils.errors import A2AError, InternalError, InvalidAgentResponseError, TaskNotFoundError

from moot.agents.remote_agent import Connection, NotTaken, Progress, RemoteAgent, TaskLost, TooLong
from moot.core.errors import ModelError
from moot.core.messages import Image, as_text, well_formed
from moot.core.settings import ENV_REFERENCE
from moot.interop.a2a_data import data_in

LONGEST_REPLY = 1_000_000  # characters
LARGEST_RESPONSE = 20_000_000  # bytes. It may hold files, and repeat what was sent
LONGEST_ID = 1000
SHORTEST_SECRET = 8  # a shorter value would be found in ordinary words
BINDINGS: list[str] = [TransportProtocol.JSONRPC, TransportProtocol.HTTP_JSON]
STATES = {
    a2a.TASK_STATE_COMPLETED: "completed",
    a2a.TASK_STATE_INPUT_REQUIRED: "input-required",
    a2a.TASK_STATE_AUTH_REQUIRED: "auth-required",
    a2a.TASK_STATE_FAILED: "failed",
    a2a.TASK_STATE_REJECTED: "rejected",
    a2a.TASK_STATE_CANCELED: "canceled",
}


@asynccontextmanager
async def connect(remote: RemoteAgent) -> AsyncIterator[Connection]:
    """As `RemoteAgent.connect`."""
    try:
        url = httpx.URL(remote.address())
    except httpx.InvalidURL:
        raise NotTaken("that is not a valid address") from None

    async def stay_at_origin(request: httpx.Request) -> None:
        if _origin(request.url) != _origin(url):
            raise NotTaken(
                f"its card or a redirect points to {_origin(request.url)[:200]}, and nothing is sent to another "
                "origin; if you trust that one, name it in the crew"
            )

    async with httpx.AsyncClient(
        headers={**remote.all_headers(), "Accept-Encoding": "identity"},
        timeout=httpx.Timeout(None, connect=min(10, remote.timeout / 2)),  # the engine times the rest
        follow_redirects=True,
        event_hooks={"request": [stay_at_origin], "response": [_limit_size]},
    ) as http:
        connection = _Connection(_secrets_of(remote), _secrets_in_address(remote, url))
        await connection.open(http, url)
        yield connection


class _Connection:
    """A `Connection` over the SDK's client. It redacts `secrets` in all that comes back, and `address` in errors."""

    _client: Client

    def __init__(self, secrets: Sequence[str], address: Sequence[str]) -> None:
        self._secrets, self._address = secrets, address

    async def open(self, http: httpx.AsyncClient, url: httpx.URL) -> None:
        """Read the card, and choose an interface from it."""
        card_url = url.copy_with(path=url.path.rstrip("/") + AGENT_CARD_WELL_KNOWN_PATH)
        try:
            with self._as_model_errors():
                response = await http.get(url if url.path.endswith(".json") else card_url)
                if response.status_code == 404 and not url.path.endswith(".json"):  # it may be the card itself
                    response = await http.get(url)
                card = parse_agent_card(response.raise_for_status().json())
        except ModelError as error:
            raise NotTaken(f"cannot read its card: {error}") from None
        # One at our own origin is preferred. If there is none, the first request says where the card points.
        own = [each for each in card.supported_interfaces if _is_at(each.url, url)]
        if any(each.protocol_binding in BINDINGS for each in own):
            card = a2a.AgentCard(supported_interfaces=own, capabilities=card.capabilities)
        config = ClientConfig(streaming=False, polling=True, httpx_client=http, supported_protocol_bindings=BINDINGS)
        try:
            self._client = ClientFactory(config).create(card)
        except ValueError:
            raise NotTaken("its card offers neither JSON-RPC nor HTTP+JSON") from None

    async def send(self, id: str, parts: Sequence[str | Image], task: str, context: str) -> Progress:
        """As `Connection.send`."""
        message = a2a.Message(
            message_id=id, role=a2a.ROLE_USER, parts=map(_part, parts), task_id=task, context_id=context
        )
        request = a2a.SendMessageRequest(message=message, configuration=a2a.SendMessageConfiguration(history_length=0))
        with self._as_model_errors():
            [response] = [each async for each in self._client.send_message(request)]
            if response.HasField("task"):
                return self._progress(response.task)
            return Progress("completed", *self._words(response.message.parts))

    async def get(self, task: str) -> Progress:
        """As `Connection.get`."""
        with self._as_model_errors():
            return self._progress(await self._client.get_task(a2a.GetTaskRequest(id=task, history_length=0)))

    async def cancel(self, task: str) -> Progress:
        """As `Connection.cancel`."""
        with self._as_model_errors():
            return self._progress(await self._client.cancel_task(a2a.CancelTaskRequest(id=task)))

    def _progress(self, task: a2a.Task) -> Progress:
        if not task.id or len(task.id) + len(task.context_id) > LONGEST_ID:
            raise ModelError("it sent a task with no usable id")
        status, state = task.status, STATES.get(task.status.state, "working")
        results = [part for artifact in task.artifacts for part in artifact.parts] if state == "completed" else []
        stamp = str(status.timestamp.ToNanoseconds()), status.message.message_id[:LONGEST_ID]
        text, data = self._words(results or status.message.parts)
        return Progress(state, text, data, task.id, task.context_id, stamp)

    def _words(self, parts: Sequence[a2a.Part]) -> tuple[str, str]:
        """All of the parts as text, and the last that is data."""
        text, follows_text = "", False
        for part in parts:
            is_text = part.HasField("text")
            # An agent that streams leaves a part for each few letters, so nothing may be put between those.
            if text and not (is_text and follows_text):
                text += "\n\n"
            text += _text_of(part)
            follows_text = is_text
        if len(text) > LONGEST_REPLY:
            raise TooLong(f"its reply is over the limit of {LONGEST_REPLY:,} characters")
        data = [part for part in parts if part.HasField("data")]
        return _redacted(text, self._secrets), _redacted(_text_of(data[-1]), self._secrets) if data else ""

    @contextmanager
    def _as_model_errors(self) -> Iterator[None]:
        try:
            yield
        except ModelError:
            raise
        except Exception as error:  # the SDK lets through whatever a malformed response makes its parsers raise
            cause = error.__cause__ if isinstance(error, A2AClientError) and error.__cause__ else error
            # An HTTP error's own words are left out, since they hold the address with its variables filled in.
            said = _detail_of(cause.response) if isinstance(cause, httpx.HTTPStatusError) else str(error)
            said = _redacted(said, [*self._secrets, *self._address])
            raise _failure(cause, " ".join(said.split())[:400]) from None


def _redacted(text: str, secrets: Sequence[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "[secret]")
    return text


def _detail_of(response: httpx.Response) -> str:
    """The `detail` of an error's body, or else all of it."""
    try:
        body = response.json()
    except (ValueError, RecursionError):
        return response.text
    return well_formed(as_text(body.get("detail", body) if isinstance(body, dict) else body))


def _failure(cause: BaseException, said: str) -> ModelError:
    if isinstance(cause, TaskNotFoundError):
        return TaskLost("it no longer knows its task")
    if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
        return NotTaken(f"it cannot be reached ({str(cause) or type(cause).__name__})", retry=True)
    if isinstance(cause, httpx.HTTPStatusError):
        status = cause.response.status_code
        remedy = "; check its `token` or `headers`" if status in (401, 403) else ""
        kind = NotTaken if status < 500 or status == 503 else ModelError
        detail = f" ({said})" if said else ""
        return kind(f"it answered HTTP {status}{detail}{remedy}", retry=status == 429 or status >= 500)
    if isinstance(cause, httpx.HTTPError):
        return ModelError(f"the connection failed ({type(cause).__name__})", retry=True)
    if isinstance(cause, InternalError | InvalidAgentResponseError | A2AClientError):
        return ModelError(f"it answered with an error: {said}", retry=True)
    if isinstance(cause, A2AError):
        return NotTaken(f"it refused the request: {said}")
    return ModelError(f"its answer is not A2A ({type(cause).__name__})")


def _origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def _is_at(address: str, url: httpx.URL) -> bool:
    try:
        return _origin(httpx.URL(address)) == _origin(url)
    except httpx.InvalidURL:
        return False


def _secrets_of(remote: RemoteAgent) -> list[str]:
    """What its credentials are filled in with. An agent may repeat them, as in an error."""
    names = ENV_REFERENCE.findall(" ".join([remote.token or "", *remote.headers.values()]))
    return [value for name in names if len(value := os.environ[name].strip()) >= SHORTEST_SECRET]


def _secrets_in_address(remote: RemoteAgent, url: httpx.URL) -> list[str]:
    """What variables put in its address. An error page may repeat the address, or only its path or query."""
    values = [os.environ[name].strip() for name in ENV_REFERENCE.findall(remote.url)]
    pieces = [*values, url.path.rstrip("/"), url.query.decode()]
    return [piece for piece in pieces if len(piece) >= SHORTEST_SECRET and piece not in remote.url]


async def _limit_size(response: httpx.Response) -> None:
    if response.headers.get("Content-Encoding", "identity") != "identity":  # which could unpack to any size
        raise ModelError("it compressed its response, though it was asked not to")
    assert isinstance(response.stream, httpx.AsyncByteStream)
    response.stream = _LimitedStream(response.stream)


class _LimitedStream(httpx.AsyncByteStream):
    """A response's body, which is read no further than the limit."""

    def __init__(self, stream: httpx.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > LARGEST_RESPONSE:
                raise TooLong(f"its response is over the limit of {LARGEST_RESPONSE:,} bytes")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def _part(part: str | Image) -> a2a.Part:
    if isinstance(part, str):
        return a2a.Part(text=part)
    return a2a.Part(raw=base64.b64decode(part.base64), media_type=part.media_type)


def _text_of(part: a2a.Part) -> str:
    if part.HasField("data"):
        return as_text(data_in(part))
    name = part.filename or "a file"
    if part.HasField("url"):
        return f"[{name}, which was not fetched: {part.url}]"
    if part.HasField("raw"):
        is_text = part.media_type.startswith(("text/", "application/json"))
        return part.raw.decode("utf-8-sig", "replace") if is_text else f"[{name}, which is not text and was left out]"
    return part.text
