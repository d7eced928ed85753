"""An Office equation on one line, as a person would type it: `x=(-b+sqrt(D))/(2a)`."""

from __future__ import annotations

Parts = list[tuple[str, str]]  # the name and the text of each child of an element
PLAIN = ("", "r", "t")  # the elements that hold only text


class Equation:
    """Builds an equation's text from the elements inside an `oMath`."""

    def __init__(self) -> None:
        self._open: list[Parts] = [[]]

    @property
    def is_whole(self) -> bool:
        """Whether every element inside it has ended."""
        return len(self._open) == 1

    @property
    def text(self) -> str:
        """All of it, once it is whole."""
        return _written("oMath", self._open[0])

    def opened(self, setting: str | None) -> None:
        """An element begins. One that only sets something, such as the sign of a sum, has that as its text."""
        self._open.append([] if setting is None else [("", setting)])

    def add(self, text: str) -> None:
        """Some text of the innermost element."""
        self._open[-1].append(("", text))

    def closed(self, name: str) -> None:
        """An element ends."""
        parts = self._open.pop()
        if name.endswith("Pr"):  # its parent's settings
            self._open[-1] += [(f"@{setting}", value) for setting, value in parts]
        elif name != "del":
            self._open[-1].append((name, _written(name, parts)))


def _written(name: str, parts: Parts) -> str:
    part = dict(parts)
    base, items = part.get("e", ""), [text for kind, text in parts if kind in ("e", "mr")]
    scripts = _script("_", part.get("sub")) + _script("^", part.get("sup"))
    match name:
        case "f":
            between = " choose " if part.get("@type") == "noBar" else "/"
            return _grouped(part.get("num", "")) + between + _grouped(part.get("den", ""))
        case "sSub" | "sSup" | "sSubSup":
            return base + scripts
        case "sPre":
            return f"{scripts} {base}"
        case "limLow" | "limUpp":
            return base + _script("_" if name == "limLow" else "^", part.get("lim"))
        case "rad":
            return f"root({part['deg']}, {base})" if part.get("deg") else f"sqrt({base})"
        case "nary":
            return f"{part.get('@chr', '∫')}{scripts} {base}"
        case "func":
            return f"{part.get('fName', '')} {_grouped(base)}"
        case "d":
            return part.get("@begChr", "(") + part.get("@sepChr", "|").join(items) + part.get("@endChr", ")")
        case "acc":
            return _grouped(base) + part.get("@chr", "\u0302")
        case "bar":
            return f"bar({base})"
        case "mr":
            return ", ".join(items)
        case "m":
            return f"[{'; '.join(items)}]"
        case "eqArr":
            return "; ".join(items)
    return _side_by_side([(kind, text) for kind, text in parts if text and not kind.startswith("@")])


def _side_by_side(parts: Parts) -> str:
    """Keeps a fraction, a power or a root from running into its neighbour."""
    texts = [""]
    for number, (kind, text) in enumerate(parts):
        before, after = texts[-1][-1:], parts[number + 1][1][0] if number + 1 < len(parts) else ""
        if kind == "f" and (before.isalnum() or after.isalnum() or after == "("):
            text = f"({text})"
        is_plain = kind in PLAIN and parts[number - 1][0] in PLAIN
        if before.isalnum() and text[0].isalnum() and not is_plain:
            text = f" {text}"
        texts.append(text)
    return "".join(texts)


def _script(sign: str, text: str | None) -> str:
    return sign + _grouped(text) if text else ""


def _grouped(text: str) -> str:
    return text if len(text) == 1 or text.isdecimal() else f"({text})"
