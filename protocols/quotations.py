"""Checks a speech's quotations against the debate's sources, in code."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from moot import Message, Run
from moot.spec import quotations_in

QUOTE_EXACTLY = "Quote your sources word for word, in double quotes. Code checks each quotation, and tells the judge."
MAX_QUOTATIONS = 20
MAX_LENGTH = 1000


async def check_quotations(run: Run, debaters: Sequence[str], key: str, speech: Message[Any]) -> Message[Any] | None:
    """A report for the judge, if the speech quotes anything."""
    text = speech.body if isinstance(speech.body, str) else f"{speech.body.reasoning}\n{speech.body.answer}"
    if not (quotations := quotations_in(text)):
        return None
    await run.step(key, partial(_report, run, debaters, quotations), idempotent=True)
    return run.recorded(key)


async def _report(run: Run, debaters: Sequence[str], quotations: list[str]) -> str:
    lines = []
    for quotation in quotations[:MAX_QUOTATIONS]:
        source = await run.find_quotation(quotation, debaters) if len(quotation) <= MAX_LENGTH else None
        verdict = f"VERIFIED in {source}" if source else "NOT VERIFIED"
        lines.append(f'{verdict}: "{quotation[:MAX_LENGTH]}"')
    if len(quotations) > MAX_QUOTATIONS:
        lines.append(f"NOT VERIFIED: all after the first {MAX_QUOTATIONS}")
    return "\n".join(lines)
