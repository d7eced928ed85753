"""An app's function that settles a run's requests in a person's place."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from moot.core.concurrency import call_off_loop
from moot.core.errors import describe
from moot.core.messages import Decision, Pending, well_formed
from moot.store import Store

# Returns True or False, an answer, a Decision, or None to leave the request waiting. It may be async.
Approver = Callable[[Pending], Any]


async def put_to(
    approver: Approver, requests: Iterable[Pending], store: Store, run: int, warn: Callable[[str], object]
) -> None:
    """Record the approver's word on each request that has no decision yet."""
    for request in requests:
        if request.id not in await store.decisions(run):
            try:
                decision = _decision(request, await call_off_loop(approver, request))
            except Exception as error:
                decision = None
                warn(well_formed(f"the approver failed, so {request.id} waits: {describe(error)}"))
            if decision:
                await store.decide(run, request.id, decision)


def _decision(request: Pending, word: Any) -> Decision | None:
    if isinstance(word, bool):
        word = Decision(approve=word)
    elif isinstance(word, str):
        word = Decision(answer=word)
    if not isinstance(word, Decision | None):
        raise TypeError(f"it returned {type(word).__name__}; return True, False, an answer, a Decision or None")
    if word and (problem := request.refuses(word)):
        raise ValueError(problem)
    return word
