"""What counts as a quotation in a text."""

from __future__ import annotations

import re

# After a digit, a straight mark means inches, and opens no quotation.
QUOTED = re.compile(r'(?<!\d)"([^"]*)"|“([^“”]*)”|„([^„“”]*)[“”]|«([^«»]*)»|「([^「」]*)」|『([^『』]*)』')


def quotations_in(text: str) -> list[str]:
    """What stands in quote marks, each once. A word or two is a name or an emphasis, and is passed over."""
    quoted = dict.fromkeys(" ".join(match[match.lastindex or 0].split()) for match in QUOTED.finditer(text))
    return [each for each in quoted if len(each.split()) > 2 or _is_long_without_spaces(each)]


def _is_long_without_spaces(words: str) -> bool:
    """As five or more Chinese characters are."""
    return len(words) > 4 and len(words.encode()) > 2 * len(words)
