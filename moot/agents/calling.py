"""One model call: reserve, announce, attempt and settle, with retries and fallbacks."""

from __future__ import annotations

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from moot.agents.compaction import TOO_LONG
from moot.agents.member import Job
from moot.budget import Reservation
from moot.errors import ModelError
from moot.messages import Entry, Message, ModelCall, ModelReply, Usage, as_text, further_calls
from moot.models.model import Model
from moot.models.prices import price_of
from moot.models.provider import Provider, Request

FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 20
LONGEST_RETRY_AFTER = 120  # seconds; past this a fallback, or a later resume, serves better than waiting


@dataclass
class Call:
    job: Job
    step: str
    request: Request
    prompt: tuple[Entry, ...]
    caused_by: str
    compact: Callable[[Call, str], Awaitable[bool]]  # given a provider's complaint, shortens this call if it can
    fresh: bool = False


async def call_model(call: Call, model: Model) -> Message[ModelReply]:
    failures: list[str] = []
    for candidate in model.chain():
        try:
            reply = await _with_retries(call, candidate)
        except ModelError as error:
            failures.append(f"{candidate.name}: {error}")
            continue
        if failures:
            call.job.stretch.bus.warn(f"fell back to {candidate.name} after {failures[-1]}")
        return reply
    raise ModelError(f"{call.job.agent} got no reply from " + "; nor from ".join(failures))


async def _with_retries(call: Call, model: Model) -> Message[ModelReply]:
    stretch = call.job.stretch
    provider, limiter = await stretch.provider(model)
    if call.request.tools and not provider.sees_tools:
        stretch.bus.warn(f"{model.name} is offered no tools, so {call.job.agent} answers without them")
    retries = 0
    while True:
        await limiter.enter(model.concurrency or provider.default_concurrency, model.rpm)
        try:
            reply = await _attempt(call, provider, retries)
        finally:
            limiter.leave()
        if reply.body.retry_in is None:
            return reply
        retries += 1
        await stretch.bus.commit()
        error = reply.body.error or ""
        if not reply.body.retry_in and TOO_LONG.search(error) and not await call.compact(call, error):
            raise ModelError(
                f"{error} (nothing is left to drop; shorten the task, or use a model with a larger window)"
            )
        await asyncio.sleep(reply.body.retry_in)


def _backoff(failure: BaseException | None, model: Model, retries: int) -> float | None:
    """How long to wait before another attempt. None if there will be none."""
    if not isinstance(failure, ModelError) or retries == model.retries:
        return None
    if not failure.retry:
        return 0 if TOO_LONG.search(str(failure)) else None
    if failure.retry_after is None:
        return float(round(min(FIRST_BACKOFF * 2**retries, LONGEST_BACKOFF) * random.uniform(0.5, 1), 3))
    if failure.retry_after > LONGEST_RETRY_AFTER:
        failure.args = (f"{failure} (it asks for a wait of {failure.retry_after:,.0f} seconds)",)
        return None
    return failure.retry_after


async def _attempt(call: Call, provider: Provider, retries: int) -> Message[ModelReply]:
    """An answer, or a failure that is to be retried. Any other failure is raised."""
    job, stretch, model = call.job, call.job.stretch, provider.model
    post = partial(stretch.bus.post, step=call.step, sender=job.agent, labels=job.labels)
    stretch.refuse_if_closed()
    estimate = call.request.estimate_tokens()
    limit = model.max_tokens or provider.default_max_tokens
    price = price_of(model, estimate)
    reservation = await stretch.ledger.reserve(job.agent, estimate, limit, price, thrifty=not model.max_tokens)
    intent = ModelCall(model=model.name, prompt=call.prompt, fresh=call.fresh, reserved=reservation.usage)
    announced = post("model_call", body=intent, caused_by=call.caused_by)
    usage: Usage | None = None
    started = time.monotonic()
    try:
        await stretch.bus.commit()
        stretch.bus.refuse_if_cancelled()
        reply, failure = await _outcome(call, provider, reservation)
        usage = reply.usage if failure else _priced(call, model, reply, reservation)
    finally:
        seconds = time.monotonic() - started
        stretch.ledger.settle(reservation, usage)
        stretch.ledger.spend_time(job.agent, seconds)
    # A reply that only the budget cut short is no answer: with more to spend, it is asked for again.
    if reply.stop == "length" and reservation.squeezed:
        failure = reservation.squeezed()
    retry_in = _backoff(failure, model, retries)
    ending = {
        "model": model.name,
        "usage": usage,
        "seconds": round(seconds, 4),
        "error": failure and str(failure),
        "retry_in": retry_in,
    }
    message: Message[ModelReply] = post("model_reply", body=reply.model_copy(update=ending), caused_by=announced.id)
    if failure and retry_in is None:
        raise failure
    return message


async def _outcome(call: Call, provider: Provider, reservation: Reservation) -> tuple[ModelReply, BaseException | None]:
    """What to journal, and what to raise afterwards if that is no answer."""
    model, bus = provider.model, call.job.stretch.bus
    max_tokens = reservation.usage.output_tokens if reservation.binding else model.max_tokens
    on_text = partial(bus.delta, call.job.task.step, call.job.agent) if bus.delta_listeners else None
    time_left, account = call.job.stretch.ledger.time_left(call.job.agent)
    request = replace(call.request, max_tokens=max_tokens) if max_tokens else call.request
    try:
        async with asyncio.timeout(min(model.timeout, time_left)):
            reply = await provider.complete(request, on_text)
    except ModelError as error:
        return ModelReply(usage=None if error.maybe_billed else Usage()), error
    except TimeoutError:
        if account and time_left <= model.timeout:
            return ModelReply(), account.stop("seconds")
        return ModelReply(), ModelError(f"no reply within its timeout of {model.timeout:g} seconds", retry=True)
    return reply, None


def _priced(call: Call, model: Model, reply: ModelReply, reservation: Reservation) -> Usage:
    bus, reserved = call.job.stretch.bus, reservation.usage
    if reply.usage:
        read, written = reply.usage.input_tokens, reply.usage.output_tokens
    else:
        bus.warn(f"{model.name} reports no usage, so its tokens are upper estimates")
        read = reserved.input_tokens
        written = min(reserved.output_tokens, len(as_text([reply.text, reply.tool_calls]).encode()))
    price = price_of(model, read)
    usd = price.cost(read, written, reply.cache_read_tokens, reply.cache_write_tokens) if price else None
    if reservation.binding and (read + written > reserved.tokens or (usd or 0) > (reserved.usd or 0) + 1e-12):
        bus.warn(
            f"an estimate fell short at '{call.job.task.step}': {reserved.tokens:,} tokens were reserved and "
            f"{read + written:,} were used, so the budget may be overspent"
        )
    calls = 1 + (further_calls(reply.usage) if reply.usage else 0)
    return Usage(calls=calls, input_tokens=read, output_tokens=written, usd=usd)
