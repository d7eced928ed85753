"""Thinking that comes in a reply's text, before its answer."""

from __future__ import annotations

import re

from moot.models.provider import Request

# What opens a block, and what closes it.
MARKS = {
    **{f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "reasoning", "seed:think", "mm:think")},
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel|>analysis<|message|>": "<|end|>",
    "<|start|>assistant": "",  # these two stand between that and the answer
    "<|channel|>final<|message|>": "",
    "<|channel>": "<channel|>",
}
OPENING = re.compile(rf"\s*({'|'.join(map(re.escape, MARKS))})")
# A template may end the prompt with the opening mark, so that only the closing one arrives. One that is quoted, or
# stands in the middle of a sentence, is being spoken of.
LONE_CLOSING = re.compile(r"""(?<![`'"])(?<![\w,] )(</think>|</seed:think>|\[/THINK\]|◁/think▷)""")


def answer_in(text: str, request: Request, *, is_whole: bool = True) -> str:
    """The text without the thinking before it. Thinking that is never closed leaves no answer."""
    if not _may_hold_mark(text):
        return text
    if closing := _lone_closing(text):
        text = text[closing.end() :].lstrip()
    while (opening := OPENING.match(text)) and not _is_asked_for(opening[1], request):
        rest, mark = text[opening.end() :], MARKS[opening[1]]
        end = rest.replace(f"`{mark}`", " " * (len(mark) + 2)).find(mark)
        if end < 0 and is_whole and re.match(r" (is|and|tags?|marks?|blocks?)\b", rest):  # a sentence about the mark
            break
        text = rest[end + len(mark) :].lstrip() if end >= 0 else ""
    return text


def begins_unmarked(text: str) -> bool:
    """Whether the text begins with thinking that has no opening mark."""
    return _lone_closing(text) is not None


def is_undecided(start: str, request: Request, *, unmarked: bool) -> bool:
    """Whether the answer may have yet to begin in the start of a stream. `unmarked` is for a model that does so."""
    if unmarked and not OPENING.match(start) and not _lone_closing(start):
        return True
    answer = answer_in(start, request, is_whole=False).lstrip()
    return not answer or (_may_hold_mark(answer) and any(mark.startswith(answer) for mark in MARKS))


def _may_hold_mark(text: str) -> bool:
    """Every mark begins with one of these, which are far quicker to look for."""
    return "<" in text or "[" in text or "◁" in text


def _lone_closing(text: str) -> re.Match[str] | None:
    if not _may_hold_mark(text) or OPENING.match(text):
        return None
    if not any(mark in text for mark in ("think>", "/THINK", "/think")):  # the pattern is slow
        return None
    if not (closing := LONE_CLOSING.search(text)):
        return None
    before = text[: closing.start()]
    is_in_code_or_json = before.count("```") % 2 or (before.lstrip().startswith(("{", "[")) and before.count('"') % 2)
    return None if is_in_code_or_json or any(mark in before for mark in MARKS) else closing


def _is_asked_for(mark: str, request: Request) -> bool:
    """A prompt may ask for a part such as `<reasoning>` in the answer."""
    return mark in ("<thinking>", "<thought>", "<reasoning>") and (mark in request.text or "XML" in request.text)
