"""The terms by which text is indexed and searched. Scripts with no spaces go by pairs of characters."""

from __future__ import annotations

import re
import unicodedata

from moot.core.templates import MARKS

UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
)
RUN = re.compile(rf"([{UNSPACED}]+)|(?:(?![{UNSPACED}_])[\w{MARKS}])+")
HAN = re.compile("[\u3400-\u9fff\U00020000-\U0003134f]")
ACCENTS = re.compile("[\u0300-\u036f]")
# What a writer may put in or leave out. The marks of Hindi, Thai and others are letters, and are not here.
OPTIONAL = re.compile(
    "["
    "\u0610-\u061a\u064b-\u065f\u0670\u06d6-\u06dc\u06df-\u06e8\u06ea-\u06ed\u0898-\u089f\u08ca-\u08ff"  # Arabic
    "\u0640"  # the tatweel, which only stretches a word
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\ufb1e"  # Hebrew
    "\u0711\u0730-\u074a\u0816-\u082d\u0859-\u085b"  # Syriac, Samaritan and Mandaic
    "\u0483-\u0487\u1ab0-\u1aff\u1dc0-\u1dff\ufe20-\ufe2f"  # rarer accents
    "\u00ad\u061c\u200d-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufe00-\ufe0f\ufeff"  # unseen hints on layout
    "]"
)
# Each usual spelling, and what writers and keyboards put for it. An alef's hamza is one of the marks above.
SPELLINGS = {
    "\u0627": "\u0671\u0672\u0673",  # alef
    "\u064a": "\u0649\u06cc",  # yeh: alef maksura, and the Persian one
    "\u0643": "\u06a9",  # kaf
    "\u0647": "\u0629\u06c1\u06c3\u06d5",  # heh: teh marbuta, and those of Urdu and Persian
    "\u05d5\u05d5": "\u05f0",  # Yiddish's double letters
    "\u05d5\u05d9": "\u05f1",
    "\u05d9\u05d9": "\u05f2",
    **{str(digit): chr(0x0660 + digit) + chr(0x06F0 + digit) for digit in range(10)},  # Arabic and Persian digits
}
USUAL = {variant: usual for usual, variants in SPELLINGS.items() for variant in variants}
VARIANT = re.compile(f"[{''.join(USUAL)}]")
LONGEST_TERM = 40
COMMON = frozenset(
    re.findall(
        r"\w+",
        "a about an and are as at be been but by can could did do does for from had has have he her his how i if in "
        "into is it its me my of on or our s she should so t than that the their them then there these they this to "
        "us was we were what when where which who why will with would you your",
    )
)


def fold(text: str) -> str:
    """One spelling for a text, whatever its case, accents, ligatures and optional marks. Its lines stay lines."""
    bare = OPTIONAL.sub("", ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()))
    return unicodedata.normalize("NFC", VARIANT.sub(lambda match: USUAL[match[0]], bare))


def has_variants(text: str) -> bool:
    """Whether `fold` changes more in a text than its case, accents and ligatures."""
    letters = unicodedata.normalize("NFKD", text)
    return bool(OPTIONAL.search(letters) or VARIANT.search(letters))


def terms(text: str) -> list[str]:
    """A text's search terms. Changing what this returns needs a migration that indexes stored text again."""
    found: list[str] = []
    for match in RUN.finditer(fold(text)):
        if run := match[1]:  # a Han character is often a word by itself
            found += [*(run[n : n + 2] for n in range(len(run) - 1)), *(HAN.findall(run) if run[1:] else run)]
        elif match[0] not in COMMON:
            found.append(match[0][:LONGEST_TERM])
    return found
