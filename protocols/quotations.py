"""Checks a speech's quotations against the debate's sources, in code."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from moot import Message, Run

QUOTE_EXACTLY = "Quote your sources word for word, in double quotes. Code checks each quotation, and tells the judge."
QUOTED = re.compile(r'"([^"]*)"|“([^“”]*)”|„([^„“”]*)[“”]|«([^«»]*)»|「([^「」]*)」|『([^『』]*)』')
MOST = 20
LONGEST = 1000


async def check_quotations(run: Run, debaters: Sequence[str], key: str, speech: Message[Any]) -> Message[Any] | None:
    """A report for the judge, if the speech quotes anything."""
    text = speech.body if isinstance(speech.body, str) else f"{speech.body.reasoning}\n{speech.body.answer}"
    quoted = dict.fromkeys(" ".join(match[match.lastindex or 0].split()) for match in QUOTED.finditer(text))
    # A word or two in quotes is a name or an emphasis.
    if not (quotations := [each for each in quoted if len(each.split()) > 2 or len(each.encode()) > 2 * len(each) > 8]):
        return None
    await run.step(key, partial(_report, run, debaters, quotations))
    return run.recorded(key)


async def _report(run: Run, debaters: Sequence[str], quotations: list[str]) -> str:
    lines = []
    for quotation in quotations[:MOST]:
        source = await run.find_quotation(quotation, debaters) if len(quotation) <= LONGEST else None
        verdict = f"VERIFIED in {source}" if source else "NOT VERIFIED"
        lines.append(f'{verdict}: "{quotation[:LONGEST]}"')
    return "\n".join([*lines, *[f"NOT VERIFIED: all after the first {MOST}"] * (len(quotations) > MOST)])
