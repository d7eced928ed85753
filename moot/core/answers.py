"""When two short answers are the same."""

from __future__ import annotations

import re
import unicodedata
from decimal import Decimal

GROUPED = r"[1-9]\d{0,2}(?P<comma>[, _'])\d{3}(?:(?P=comma)\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3}"  # 1,000 or 1,00,000
NUMBER = re.compile(
    rf"(?<![a-z\d_.])(?<!\d,)(?P<number>(?:(?:{GROUPED})(?!\d)|\d+)(?:\.\d+)?|\.\d+)"
    r"(?P<exponent>e[-+]?\d{1,2}\b)?(?!\.?\d)"
)


def canonical(answer: str) -> str:
    """The same for answers that differ only in case, spacing, number format or a final full stop."""

    def number(match: re.Match[str]) -> str:
        digits = format(Decimal(re.sub("[, _']", "", match["number"]) + (match["exponent"] or "")), "f")
        return digits.rstrip("0").rstrip(".") if "." in digits else digits

    text = unicodedata.normalize("NFKC", re.sub("[⁰¹²³⁴-⁹]+", r"^\g<0>", answer))  # 10² is not 102
    text = " ".join(text.casefold().replace("−", "-").split()).removeprefix("+")
    return re.sub(r"(?<!\d) | (?!\d)", "", NUMBER.sub(number, text)).rstrip(".。")
