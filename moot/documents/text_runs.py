"""What a run of Office text means besides its letters: how it is set, its symbols, and Word's older form fields."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby

from moot.documents.document import note
from moot.documents.office import Attributes

# Set in line with the rest, a footnote's mark or a power would become part of the number before it.
RAISED = str.maketrans("0123456789+-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")
LOWERED = str.maketrans("0123456789+-−", "₀₁₂₃₄₅₆₇₈₉₊₋₋")
OFF = ("0", "false", "off")
# For each font of symbols, the letters whose places it uses, and what it shows there.
SYMBOLS = {
    "Wingdings": dict(zip("þýx¨oqüû", "☑☒☒☐☐☐✓✗", strict=True)),
    "Wingdings 2": dict(zip("RT£PO", "☑☒☐✓✗", strict=True)),
    "Symbol": dict(zip("abgdmpsDSW£³±´¸¹»°-·®", "αβγδμπσΔΣΩ≤≥±×÷≠≈°−•→", strict=True)),
}


class StruckOut(str):
    """Text with a line through it."""


class RunStyle:
    """How a run is set. PowerPoint says so in the attributes of its `rPr`, and Word in the elements inside that."""

    def __init__(self) -> None:
        self._digits: dict[int, int] = {}
        self._is_struck = False

    def notice(self, name: str, attributes: Attributes) -> None:
        """One of those elements begins."""
        value = attributes.get("val", "")
        if name == "rPr":
            self._is_struck = attributes.get("strike", "noStrike") != "noStrike"
            if (height := attributes.get("baseline", "0")).strip("0%"):
                self._digits = LOWERED if height.startswith("-") else RAISED
        elif name in ("strike", "dstrike") and value not in OFF:
            self._is_struck = True
        elif name == "vertAlign":
            self._digits = {"superscript": RAISED, "subscript": LOWERED}.get(value, {})
        elif name == "rStyle" and value in ("FootnoteReference", "EndnoteReference"):
            self._digits = RAISED

    def applied(self, text: str) -> str:
        """Some of the run's text, as it is set."""
        text = text.translate(self._digits)
        return StruckOut(text) if self._is_struck else text


def joined(pieces: Iterable[str]) -> str:
    """A paragraph's text. What is struck out is given in a note, so that no value is found in it."""
    texts = []
    for is_struck, group in groupby(pieces, key=lambda piece: isinstance(piece, StruckOut)):
        text = "".join(group)
        texts.append(note(f"struck out: {text}") if is_struck and text.strip() else text)
    return "".join(texts)


def symbol(attributes: Attributes) -> str | None:
    """What Word's `sym` shows, if that is known."""
    try:
        letter = chr(int(attributes.get("char", ""), 16) % 0xF000)
    except ValueError:
        return None
    return SYMBOLS.get(attributes.get("font", ""), {}).get(letter)


class FormField:
    """The state of a `checkBox` or a `ddList`, which is in the elements inside it and in no text."""

    def __init__(self) -> None:
        self._settings: dict[str, str] = {}
        self._entries: list[str] = []

    def notice(self, name: str, attributes: Attributes) -> None:
        """One of those elements begins."""
        if name == "listEntry":
            self._entries.append(attributes.get("val", ""))
        else:
            self._settings[name] = attributes.get("val", "1")

    def shown(self, kind: str) -> str:
        """The box, or the entry that is chosen."""
        default = self._settings.get("default", "0")
        if kind == "checkBox":
            return "☐" if self._settings.get("checked", default) in OFF else "☒"
        entries = {str(number): entry for number, entry in enumerate(self._entries)}
        return entries.get(self._settings.get("result", default), "")
