"""Checks a speech's quotations against the debate's sources, in code."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from moot import Message, Run
from moot.spec import quotations_in

QUOTE_EXACTLY = "Quote your sources word for word, in double quotes. Code checks each quotation, and tells the judge."
MOST = 20
LONGEST = 1000


async def check_quotations(run: Run, debaters: Sequence[str], key: str, speech: Message[Any]) -> Message[Any] | None:
    """A report for the judge, if the speech quotes anything."""
    text = speech.body if isinstance(speech.body, str) else f"{speech.body.reasoning}\n{speech.body.answer}"
    if not (quotations := quotations_in(text)):
        return None
    await run.step(key, partial(_report, run, debaters, quotations), idempotent=True)
    return run.recorded(key)


async def _report(run: Run, debaters: Sequence[str], quotations: list[str]) -> str:
    lines = []
    for quotation in quotations[:MOST]:
        source = await run.find_quotation(quotation, debaters) if len(quotation) <= LONGEST else None
        verdict = f"VERIFIED in {source}" if source else "NOT VERIFIED"
        lines.append(f'{verdict}: "{quotation[:LONGEST]}"')
    if len(quotations) > MOST:
        lines.append(f"NOT VERIFIED: all after the first {MOST}")
    return "\n".join(lines)
