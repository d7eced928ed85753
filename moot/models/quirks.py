"""Where a server departs from its wire format. A vendor's are known, and any other's are learnt from its refusals."""

from __future__ import annotations

import re
from enum import StrEnum


class Quirk(StrEnum):
    """Each value matches the words with which a server refuses a request that ignores it."""

    NO_STREAM_OPTIONS = r"stream_options|include_usage"
    NO_SYSTEM_ROLE = (
        r"system (role|message|prompt)s? (is |are )?not (supported|allowed)|(not |un)support.{0,30}\bsystem\b"
        r"|roles must alternate|only user and assistant roles|developer instruction is not enabled"
    )
    NO_USER_AFTER_TOOL = r"role .{0,2}user.{0,2} after role .{0,2}tool|roles must alternate"
    NINE_CHARACTER_IDS = r"tool call id.{0,120}(length (of )?9|9 (alphanumeric )?characters)"
    NO_THINKING_BACK = (
        r"reasoning(_content|_details)?\W{1,3}(is )?(unsupported|not supported|not permitted)"
        r"|(extra_forbidden|unknown|unrecognized).{0,80}messages.{0,40}reasoning"
    )
    THINKING_WITH_EVERY_CALL = (
        r"reasoning_content.{0,60}(must be passed back|is missing)|missing .{0,2}reasoning_content"
    )
    SIGNED_CALLS = r"missing a .?thought_signature"
    NO_ENCRYPTED_THINKING = r"encrypted content is not supported|(unknown|unsupported) parameter\W+include\b"
    NO_AUTOMATIC_CACHE = r"(?<![\w.])cache_control\W+extra inputs"
    # This one is a fault of one conversation, and not of the server.
    STALE_THINKING = (
        r"invalid .?signature.? in .?thinking|invalid_encrypted_content|content.{0,80}could not be verified"
    )


Quirks = frozenset[Quirk]


def quirks_in(complaint: str) -> Quirks:
    """Those that a server's refusal speaks of."""
    return frozenset(quirk for quirk in Quirk if re.search(quirk.value, complaint, re.IGNORECASE | re.DOTALL))
