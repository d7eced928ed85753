"""Ways to read an answer out of a text."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from fractions import Fraction

from moot.core.answers import NUMBER, canonical

LETTERS = tuple("ABCDEFGHIJ")
MINUS = re.compile(r"(?<![\w)%-])-[$¢-¥\u20a0-\u20c0]?$")  # not the dash of 10-12
LATEX_COMMA = re.compile(r"(?<=\d)(\{,\}|\\,|,\\!)(?=\d{3})")
LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")
DENIED = re.compile(r"(\bnot|n['\u2019]t|\bneither|\bnor)( an?)?[ *_\"'`]+$", re.IGNORECASE)
MARKED = r"(?i:answer|choice|option|verdict|decision)\W{0,4}(?i:is\W{1,4})?"
AN_ENGLISH_WORD = r"(?![AI](?:'| (?!is\b|or\b|and\b)[a-z]))"
WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")  # Chinese and Japanese by the sign
ARTICLES = ("a", "an", "the")
CANNOT_TELL = re.compile(
    r"^\W*(unknown|unanswerable|undetermined|n/a|not known|not sure)\W*$"
    r"|\b(i|we)( really)? (do not|don't) (know|have (enough|any|that|the|access|information|data|details|a way))\b"
    r"|\b(i|we)('ve| have) no (idea|access|knowledge|record)\b"
    r"|\b(cannot|can not|can't|could not|couldn't|unable to|not able to|impossible to|not possible to|no way (to|of))"
    r"( be)? (tell|told|say|know|answer|determin|predict|verif|confirm|find|found|guess)"
    r"|\b(not enough|insufficient|no) (\w+ )?(information|data|evidence|sources?)\b"
    r"|\b(sources?|documents?|pages?) (do not|does not|don't|doesn't) (say|cover|mention|contain)\b"
)


def folded(text: str) -> str:
    """Without the differences of case, spacing and style that a reader overlooks."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'").split())


def last_number(text: str) -> Fraction | None:
    """The last number in a text, if there is one. `3/4` is one number."""
    text = LATEX_FRACTION.sub(r"\1/\2", LATEX_COMMA.sub(",", folded(text).replace("−", "-")))
    if not (found := list(NUMBER.finditer(text))[-2:]) or max(len(each[0]) for each in found) > 400:
        return None
    first, last = found[0], found[-1]
    value = Fraction(canonical(last[0]))
    if text[first.end() : last.start()] == "/" and value:
        value, last = Fraction(canonical(first[0])) / value, first
    return -value if MINUS.search(text, max(0, last.start() - 2), last.start()) else value


def chosen(text: str, choices: Collection[str]) -> str | None:
    """The choice that a text is, or marks as its answer, or names alone and does not deny."""
    by_folded = {folded(choice): choice for choice in choices}
    if (whole := folded(text).strip("*_`\"'()[]., ")) in by_folded:
        return by_folded[whole]
    either = "|".join(map(re.escape, sorted(choices, key=len, reverse=True)))
    lettered = all(len(choice) == 1 for choice in choices)
    named = rf"(?<!\w){AN_ENGLISH_WORD}({either})(?!\w)" if lettered else rf"(?<!\w)((?i:{either}))(?!\w)"
    found = re.findall(MARKED + named, text)[-1:] or [
        each[1] for each in re.finditer(named, text) if not DENIED.search(text, max(0, each.start() - 16), each.start())
    ]
    picks = {by_folded.get(folded(each)) for each in found}
    return picks.pop() if len(picks) == 1 else None


def overlap(text: str, wanted: str) -> float:
    """The F1 score of their words, without articles."""
    ours, theirs = (Counter(w for w in WORD.findall(folded(each)) if w not in ARTICLES) for each in (text, wanted))
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total()) if ours or theirs else 1


def abstains(text: str) -> bool:
    """Whether a text says that it cannot answer."""
    return not text.strip() or bool(CANNOT_TELL.search(folded(text)))
