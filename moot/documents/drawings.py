"""Tells from the shapes on a PDF's page whether it has a chart or a drawing, and not only rules and boxes."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

SEGMENTS = {b"l", b"c", b"v", b"y", b"re"}  # the operators that add to a shape
FILLS = {b"f", b"F", b"f*", b"B", b"B*", b"b", b"b*"}
STROKES, UNSEEN = {b"S", b"s"}, b"n"
MANY_SLANTS = 6  # as in a line chart or a pie
MANY_CURVES = 50  # a box with round corners has four
FEW_BARS, THIN = 3, 3  # a box that is thinner, in points, is a rule


class Shapes:
    """Counts the shapes that a page's operators draw."""

    def __init__(self) -> None:
        self.segments = 0
        self._slants = self._curves = 0
        self._pen = 0.0, 0.0
        self._boxes: list[list[float]] = []  # of the shape that is being drawn
        self._lengths: dict[tuple[str, int, int], set[int]] = defaultdict(set)  # of the bars of one base and breadth

    @property
    def has_drawing(self) -> bool:
        """A guess, since nothing in a PDF says what its shapes are for."""
        has_bars = any(len(lengths) >= FEW_BARS for lengths in self._lengths.values())
        return has_bars or self._slants >= MANY_SLANTS or self._curves >= MANY_CURVES

    def notice(self, operator: bytes, operands: Any) -> None:
        """Take the next operator. One that draws no shape is passed over."""
        if operator in SEGMENTS:
            self.segments += 1
        if operator in FILLS:
            for box in self._boxes:
                self._add_bar(*box)
        if operator in FILLS or operator in STROKES or operator == UNSEEN:
            self._boxes = []
        elif operator in SEGMENTS or operator == b"m":
            self._add(operator, [float(each) for each in operands if isinstance(each, int | float)])

    def _add(self, operator: bytes, numbers: list[float]) -> None:
        if operator == b"re" and len(numbers) == 4:
            self._boxes.append(numbers)
        elif len(numbers) >= 2:
            x, y = numbers[-2:]
            if operator == b"l" and min(abs(x - self._pen[0]), abs(y - self._pen[1])) > THIN:
                self._slants += 1
            elif operator in (b"c", b"v", b"y"):
                self._curves += 1
            self._pen = x, y

    def _add_bar(self, x: float, y: float, width: float, height: float) -> None:
        if min(abs(width), abs(height)) > THIN:
            for base in y, y + height:
                self._lengths["upright", round(base), round(width)].add(round(height))
            self._lengths["lying", round(x), round(height)].add(round(width))
