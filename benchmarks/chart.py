"""A row of bar charts, one for each measure, as SVG."""

from collections.abc import Collection, Mapping
from html import escape

NAMES, PANEL, LONGEST, ROW, TOP = 215, 175, 120, 24, 36
OURS, PEER, FLOOR, INK = "#1f6feb", "#8b949e", "#d0d7de", "#1f2328"


def bars(
    found: Mapping[str, Mapping[str, float]], columns: Mapping[str, tuple[str, str]], ours: str, floors: Collection[str]
) -> str:
    def text(x: float, y: float, words: str, bold: bool) -> str:
        return f'<text x="{x:.0f}" y="{y}" font-weight="{"bold" if bold else "normal"}">{escape(words)}</text>'

    rows = {title: TOP + ROW * number for number, title in enumerate(found)}
    parts = [text(10, y + 13, title, title == ours) for title, y in rows.items()]
    for number, (key, (heading, form)) in enumerate(columns.items()):
        left, most = NAMES + PANEL * number, max(each[key] for each in found.values())
        parts.append(text(left, 22, heading, bold=True))
        for title, y in rows.items():
            width = LONGEST * found[title][key] / most
            colour = OURS if title == ours else FLOOR if title in floors else PEER
            parts.append(f'<rect x="{left}" y="{y}" width="{width:.1f}" height="16" fill="{colour}"/>')
            parts.append(text(left + width + 5, y + 13, form.format(found[title][key]), title == ours))
    size = f'width="{NAMES + PANEL * len(columns)}" height="{TOP + ROW * len(found) + 4}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="{INK}">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
