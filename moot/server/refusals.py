"""Errors as HTTP answers."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.types import Scope

from moot.core.errors import CrewError, RunError
from moot.core.messages import well_formed
from moot.core.records import Record
from moot.store.damage import Damaged

MOST_FAULTS = 50

log = logging.getLogger("moot")


class Problem(Record):
    """Why a request was refused."""

    detail: str


REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem} for status in (400, 401, 403, 404, 409, 413, 429, 503)
}


@contextmanager
def field(name: str) -> Iterator[None]:
    """Blame this field of the body for any fault that names none."""
    try:
        yield
    except CrewError as error:
        raise CrewError(fault._replace(location=fault.location or (name,)) for fault in error.faults) from None


async def handle_error(request: Request, error: Exception) -> JSONResponse:
    """The app's handler for errors."""
    return error_response(route_of(request.scope), error)


def route_of(scope: Scope) -> str:
    """A request's path, without the prefix under which the app is mounted."""
    return str(scope["path"]).removeprefix(scope.get("root_path", ""))


def error_response(path: str, error: Exception) -> JSONResponse:
    """An error, in the form that the callers of this route expect."""
    status, detail = _status_and_detail(error)
    headers = error.headers if isinstance(error, HTTPException) else None
    if not path.startswith("/v1/"):
        return JSONResponse({"detail": detail}, status, headers)
    return JSONResponse(openai_error(_in_one_line(detail), status), 400 if status == 422 else status, headers)


def openai_error(message: str, status: int, code: str | None = None) -> dict[str, Any]:
    """An error's body, as OpenAI's clients read it."""
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def error_message(error: Exception) -> str:
    """An error as one line, for a protocol that has no place for a list of faults."""
    return _in_one_line(_status_and_detail(error)[1])


def _status_and_detail(error: Exception) -> tuple[int, Any]:
    """Neither a caller's input nor a path on this machine is echoed."""
    if isinstance(error, HTTPException):
        return error.status_code, well_formed(error.detail)
    if isinstance(error, RequestValidationError):
        return 422, [_fault(each["loc"], each["msg"], each["type"]) for each in error.errors()[:MOST_FAULTS]]
    if isinstance(error, CrewError):
        return 422, [_fault(("body", *f.location), f.message, "value_error") for f in error.faults[:MOST_FAULTS]]
    if isinstance(error, RunError):
        return 409, well_formed(str(error))
    log.error("%s", error)
    if isinstance(error, Damaged):
        return 409, "this run is damaged in the store, and cannot be read; the server's log says more"
    return 503, "the store cannot be used; the server's log says why"


def _in_one_line(detail: Any) -> str:
    if isinstance(detail, str):
        return detail
    return "; ".join(f"{'.'.join(map(str, each['loc'][1:])) or 'body'}: {each['msg']}" for each in detail)


def _fault(location: Any, message: str, kind: str) -> dict[str, Any]:
    place = [well_formed(part[:200]) if isinstance(part, str) else part for part in location]
    return {"loc": place, "msg": well_formed(message[:2000]), "type": kind}
