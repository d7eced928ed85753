"""Characters that look like YAML's spaces and colons, or like nothing, and come with text that is pasted in."""

from __future__ import annotations

import re
import unicodedata

SPACES = "\xa0\u1680\u2000-\u200a\u202f\u205f\u3000"
UNSEEN = "\xad\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff"
COLONS = "\uff1a\ufe55\ufe13\u2236\ua789"
BLANK = f"[{SPACES}{UNSEEN}]"
ANY = re.compile(f"[{SPACES}{UNSEEN}{COLONS}]")
IN_INDENT = re.compile(f"^ *{BLANK}")

# In each pattern, the group that matches is the character.
IN_KEY = re.compile(rf"^([{SPACES}])|^({BLANK})\s|(?:^-|:)({BLANK})")  # a key to YAML, which nobody means
AFTER_DASH = re.compile(rf"^-({BLANK})")
AFTER_KEY = re.compile(rf"^[\w-]+(?::({BLANK})|{BLANK}*([{COLONS}]))")
AT_EDGE = re.compile(rf"^({BLANK})|({BLANK})$|^[A-Za-z_-]+([{UNSEEN}])[A-Za-z_-]+$")


def described(character: str) -> str:
    """A fault's words for one of these characters on its line."""
    if re.match(f"[{COLONS}]", character):
        remedy = "type ': ' in place of the wide colon"
    else:
        remedy = "type a plain space in its place" if re.match(f"[{SPACES}]", character) else "delete it"
    name = unicodedata.name(character, "invisible").lower()
    return f"this line has the character U+{ord(character):04X} ({name}); {remedy}"


def found_by(pattern: re.Pattern[str], text: str) -> str | None:
    """The character that one of the patterns finds in a key or a value."""
    match = pattern.search(text)
    return match[match.lastindex or 0] if match else None


def mended(line: str) -> str:
    """A line as it would have been typed."""
    spaced = re.sub(rf"(:|^ *-)[{UNSEEN}]", r"\1 ", line)
    return re.sub(f"[{COLONS}]", ": ", re.sub(f"[{SPACES}]", " ", re.sub(f"[{UNSEEN}]", "", spaced)))
