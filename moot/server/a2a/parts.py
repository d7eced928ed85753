"""What a caller's message holds: a run to start, or the answer to a question."""

from __future__ import annotations

import base64
from typing import Any

from a2a import types
from a2a.helpers import get_text_parts
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError
from pydantic import ValidationError

from moot.core.digest import digest
from moot.core.messages import as_text
from moot.interop.a2a_data import data_in
from moot.server.bodies import Start
from moot.server.client_messages import with_suffix

A2A_NAMES = {"thread": "contextId", "scope": "tenant", "attachments": "files"}  # of the fields of `Start`


def start_in(message: types.Message, crew: str, scope: str) -> Start:
    """Text is the task, data the inputs, and files are attachments. The same message id gives the same run id."""
    _refuse_unusable(message)
    inputs: dict[str, Any] = {}
    for data in _data_in(message):
        if not isinstance(data, dict):
            raise InvalidParamsError('a data part holds the crew\'s inputs, so it is an object, such as {"name": 1}')
        inputs |= data
    files = [part for part in message.parts if part.HasField("raw")]
    id = f"a2a-{digest(crew, message.message_id)}"
    fields = {
        "crew": crew,
        "task": "\n".join(get_text_parts(message.parts)),
        "inputs": inputs,
        "scope": scope,
        "id": id,
        "thread": message.context_id or id,
        "attachments": [_file(part, number) for number, part in enumerate(files, 1)],
    }
    try:
        return Start.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        field = str(next(iter(fault["loc"]), "message"))
        raise InvalidParamsError(f"{A2A_NAMES.get(field, field)}: {fault['msg']}") from None


def answer_in(message: types.Message) -> str:
    """Its text, and any data as JSON."""
    _refuse_unusable(message)
    if any(part.HasField("raw") for part in message.parts):
        raise ContentTypeNotSupportedError("an answer is text or data; send a file with the first message of a task")
    answer = "\n".join([*get_text_parts(message.parts), *map(as_text, _data_in(message))])
    if not answer.strip():
        raise InvalidParamsError("the answer is empty; send it as text or data")
    return answer


def _refuse_unusable(message: types.Message) -> None:
    if message.role != types.Role.ROLE_USER:
        raise InvalidParamsError("a caller's message has the role ROLE_USER")
    for part in message.parts:
        if part.HasField("url"):
            raise ContentTypeNotSupportedError("this server fetches no URL; send the file's bytes as `raw`")
        if not part.WhichOneof("content"):
            raise InvalidParamsError("each part needs `text`, `data` or `raw`")


def _data_in(message: types.Message) -> list[Any]:
    try:
        return [data_in(part) for part in message.parts if part.HasField("data")]
    except ValueError:
        raise InvalidParamsError("a data part holds NaN or an infinity; send only finite numbers") from None


def _file(part: types.Part, number: int) -> dict[str, str]:
    name = with_suffix(part.filename or f"file {number}", part.media_type)
    return {"name": name, "content": base64.b64encode(part.raw).decode()}
