"""The terms by which text is indexed and searched. Scripts with no spaces go by pairs of characters."""

from __future__ import annotations

import re
import unicodedata

from moot.templates import MARKS

UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
)
RUN = re.compile(rf"([{UNSPACED}]+)|(?:(?![{UNSPACED}_])[\w{MARKS}])+")
HAN = re.compile("[\u3400-\u9fff\U00020000-\U0003134f]")
ACCENTS = re.compile("[\u0300-\u036f]")
LONGEST_TERM = 40
COMMON = frozenset(
    re.findall(
        r"\w+",
        "a about an and are as at be been but by can could did do does for from had has have he her his how i if in "
        "into is it its me my of on or our s she should so t than that the their them then there these they this to "
        "us was we were what when where which who why will with would you your",
    )
)


def terms(text: str) -> list[str]:
    """Changing what this returns needs a migration that indexes stored text again."""
    folded = unicodedata.normalize("NFC", ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()))
    found: list[str] = []
    for match in RUN.finditer(folded):
        if run := match[1]:  # a Han character is often a word by itself
            found += [*(run[n : n + 2] for n in range(len(run) - 1)), *(HAN.findall(run) if run[1:] else run)]
        elif match[0] not in COMMON:
            found.append(match[0][:LONGEST_TERM])
    return found
