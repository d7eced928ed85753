"""What a server's error means: its cause in plain words, and whether another attempt can help."""

from __future__ import annotations

import re
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from moot.core.errors import ModelError
from moot.core.messages import as_text
from moot.models.transports.base import HttpError, parsed

TOO_LONG = re.compile(
    r"context.{0,20}(length|window|size|limit)|(prompt|input|request).(is.)?too.(long|large)|too many (input )?tokens"
    r"|input token count|(input )?tokens exceed|token count exceeds|maximum (prompt|allowed|input|model) length"
    r"|reduce the length of the messages|length is \d+ while limit is|`inputs` (tokens|must have less)"
    r"|model token limit|range of input length|max_(model|seq)_len",
    re.IGNORECASE,
)
FULL_CONTEXT = re.compile(r"context_length_exceeded|exceed_context_size|context size has been exceeded", re.IGNORECASE)
PERMANENT = re.compile(r"insufficient_quota|invalid_prompt")  # whatever the status
MISWRITTEN = re.compile(r"tool_use_failed|json_validate_failed|output_parse_failed")  # by the model, on Groq
RETRY_DELAY = re.compile(r'retryDelay\\?":\s*\\?"(\d+(?:\.\d+)?)s')  # Google's
NOT_CONNECTED = {"ClientConnectorError", "ConnectionTimeoutError", "ConnectError", "ConnectTimeout"}
PROXY_REFUSED = {"ClientHttpProxyError", "ProxyError"}


class PromptTooLong(ModelError):
    """The prompt does not fit the model's window. A shorter one may."""


def is_too_long(failure: BaseException) -> bool:
    """Whether a prompt was refused for its length. A provider from elsewhere says so only in words."""
    if isinstance(failure, PromptTooLong):
        return True
    return isinstance(failure, ModelError) and not failure.retry and bool(TOO_LONG.search(str(failure)))


def status_error(error: HttpError, key_advice: str) -> ModelError:
    """The error for a response whose status is a failure."""
    status, text = error.status, error.text
    message = f"HTTP {status}: {_cause(text)}"
    if MISWRITTEN.search(text):
        return ModelError(message, retry=True, maybe_billed=True)
    if status == 413 or FULL_CONTEXT.search(text) or (status in (400, 422) and TOO_LONG.search(message)):
        return PromptTooLong(message)
    if status in (401, 403):
        return ModelError(f"{message} ({key_advice})")
    transient = (status in (408, 409, 429) or status >= 500) and not PERMANENT.search(text)
    return ModelError(message, retry=transient, retry_after=_retry_after(error.headers, text))


def reported_error(body: Any) -> ModelError:
    """An error that came under status 200: in a stream, or in place of the reply."""
    message, text = f"the server reported: {_cause(body)}", str(body)
    is_throttling = re.search(r"\b429\b|rate.limit|throttl|please wait", text, re.IGNORECASE)
    if FULL_CONTEXT.search(text) or (TOO_LONG.search(message) and not is_throttling):
        return PromptTooLong(message)
    return ModelError(message, retry=not PERMANENT.search(text), maybe_billed=True)


def connection_error(error: BaseException, where: str) -> ModelError:
    """The error for a connection or a stream that failed, in either transport."""
    causes = list(_causes(error))
    kinds = {kind.__name__ for cause in causes for kind in type(cause).__mro__}
    if certificate := next((cause for cause in causes if type(cause) is ssl.SSLCertVerificationError), None):
        remedy = "if it is signed by an authority of your own, name that one's file in SSL_CERT_FILE"
        why = getattr(certificate, "verify_message", certificate)
        return ModelError(f"the certificate of {where} is not trusted ({why}); {remedy}")
    if kinds & PROXY_REFUSED:
        status = re.match(r"\d{3}", str(next(cause for cause in causes if type(cause).__name__ in PROXY_REFUSED)))
        refusal = f"the proxy refused to connect to {where}" + (f" (HTTP {status[0]})" if status else "")
        return ModelError(f"{refusal}; check HTTPS_PROXY and NO_PROXY", retry=not status or status[0] >= "500")
    if kinds & NOT_CONNECTED:
        why = getattr(causes[-1], "strerror", None) or str(causes[-1]) or "it timed out"
        remedy = "check that the server is up, and any proxy that the environment names"
        return ModelError(f"cannot connect to {where}; {remedy} ({why})", retry=True)
    cause = error.__cause__ or error
    return ModelError(f"the connection failed: {str(cause) or type(cause).__name__}", retry=True, maybe_billed=True)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _cause(body: Any) -> str:
    """The words of an error, however deep its server has wrapped them, with what it says beside them."""
    if isinstance(body, str):
        with suppress(ValueError, RecursionError):
            if isinstance(inner := parsed(body), dict | list):
                return _cause(inner)
        return " ".join(body.split())
    if isinstance(body, list):
        return "; ".join(map(_cause, body))
    if not isinstance(body, dict):
        return as_text(body)
    words = _cause(next((body[key] for key in ("error", "message", "detail", "msg") if body.get(key)), "")) or str(body)
    if isinstance(body.get("loc"), list):  # the field that a server's validation refused
        words = f"{'.'.join(map(str, body['loc']))}: {words}"
    if isinstance(upstream := body.get("metadata"), dict) and upstream.get("raw"):
        words += f" ({upstream.get('provider_name') or 'the provider'}: {_cause(upstream['raw'])})"
    if "failed_generation" in body:
        words += f" ({body.get('code')}; the model wrote: {as_text(body['failed_generation']) or 'nothing'})"
    return words


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    """The seconds that a response asks us to wait, if it says."""
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return float(delay[1]) if (delay := RETRY_DELAY.search(text)) else None
