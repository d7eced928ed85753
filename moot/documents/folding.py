"""Puts a text in the form in which it is searched: lower case, single spaces, and one style of quote marks."""

from __future__ import annotations

import re
import unicodedata

LOOK_ALIKES = str.maketrans("‘’“”‐‑–—−", "''\"\"-----", "*_`\u00ad")
WIDE = re.compile(r"[^\x00-\u2e7f]")  # of the scripts that put no spaces between words
SPACE_BESIDE_WIDE = re.compile(rf"(?<={WIDE.pattern}) | (?={WIDE.pattern})")
# NFKC makes plain digits of these, and so would make 5001 of `500¹`, and 11/2 of `1½`.
SMALL, FRACTION = "[⁰¹²³⁴-⁹₀-₉①-⒛]", "[¼-¾⅐-⅞]"
BESIDE_A_DIGIT = re.compile(rf"(?:(?<=\d)|(?<=\d[.,]))(?={SMALL}|{FRACTION})|(?<={SMALL})(?=\d)")
NO_AMOUNT = re.compile(rf"{SMALL}+|(?:(?<!\d)\d+ ?)?{FRACTION}")
GROUPED_BY_NO_BREAK = re.compile(r"(?<!\d)(?<!\d[.,])[1-9]\d{0,2}(?:[\u00a0\u2009\u202f]\d{3}(?!\d)){1,6}")
# What keeps two numbers apart, but would be folded into one space or into nothing.
BETWEEN_NUMBERS = re.compile(r"(?<=\d)(?:(?:\s{2,}|[\t\n\r])(?=\d{3}(?!\d))|[*_`]+(?=\d))")

BROKEN = "\x02"  # stands for a hyphen at the end of a line, which may or may not belong to the word
LINE_END_HYPHEN = re.compile(r"(?<=\w)[-‐\u00ad] *\r?\n\s*(?=[^\W\d])")


def folded(text: str) -> str:
    """The text as it is searched for words."""
    if re.search(f"{SMALL}|{FRACTION}", text):  # which is far quicker than to look beside each digit
        text = BESIDE_A_DIGIT.sub("^", text)
    text = unicodedata.normalize("NFKC", text)
    return SPACE_BESIDE_WIDE.sub("", " ".join(text.casefold().translate(LOOK_ALIKES).split()))


def folded_loosely(text: str) -> str:
    """As it is searched for words that run over a line's end, or from one cell of a table into the next."""
    return folded(LINE_END_HYPHEN.sub(BROKEN, text).replace("|", " "))


def folded_for_numbers(text: str) -> str:
    """As it is searched for numbers and dates. A space between digits is then one that the document has as such."""
    text = GROUPED_BY_NO_BREAK.sub(lambda number: "'".join(number[0].split()), text)
    return folded(BETWEEN_NUMBERS.sub(" | ", NO_AMOUNT.sub("^", text)))
