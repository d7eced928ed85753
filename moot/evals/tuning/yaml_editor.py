"""Edits a YAML file's text, and keeps its comments, order, quotes and indentation."""

from __future__ import annotations

import io
import re
from collections.abc import Callable
from difflib import SequenceMatcher
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import CommentMark
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString
from ruamel.yaml.tokens import CommentToken

# How far a mapping is indented, and a list's dash. The library does not remember either, so the best fit is taken.
INDENTS = ((2, 2), (2, 0), (4, 4), (4, 2), (4, 0), (3, 3))
LONGEST_FLOW = 80


class YamlDocument:
    """A YAML document. Raises YAMLError."""

    def __init__(self, text: str = "{}") -> None:
        self._opening = text[: match.end()] if (match := re.match(r"(\s*#.*\n|\s*\n)*---.*\n", text)) else ""
        text = text.removeprefix(self._opening)
        self.root: Any = _yaml(*INDENTS[0]).load(text)
        self._indents = max(INDENTS, key=lambda indents: _likeness(text, _dumped(self.root, indents)))

    def __str__(self) -> str:
        return self._opening + _dumped(self.root, self._indents)

    def only(self, key: str) -> YamlDocument:
        """The mapping under one of its keys, as a document of its own."""
        if self.root[key].fa.flow_style():
            return YamlDocument(plain_text(self.root[key]))
        lines = _dumped(CommentedMap({key: self.root[key]}), self._indents).splitlines(keepends=True)[1:]
        while not lines[-1].startswith(" "):  # these are about the next key
            lines.pop()
        return YamlDocument("".join(re.sub(f"^ {{1,{self._indents[0]}}}", "", line) for line in lines))

    def reword(self, data: Any, new_words: Callable[[str, Any], str]) -> None:
        """Pass each key and text through a function, with the nearest part of `data`, which is what it came to mean."""
        _reword(self.root, data, new_words, set())

    def patch(self, old: Any, new: Any, written: Callable[[Any], Any]) -> None:
        """Make a document that means `old` mean `new`. Each new value is passed through `written`."""
        self.root = _patched(self.root, old, new, written)


def plain_text(data: Any) -> str:
    """Data as a document with no comments."""
    root = CommentedMap({key: _styled(part) for key, part in data.items()})
    return _dumped(root, INDENTS[0])


def _yaml(mapping: int, dash: int) -> YAML:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 10**6
    yaml.indent(mapping=mapping, sequence=dash + 2, offset=dash)
    return yaml


def _dumped(root: Any, indents: tuple[int, int]) -> str:
    text = io.StringIO()
    _yaml(*indents).dump(root, text)
    return text.getvalue()


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one.splitlines(), other.splitlines()).quick_ratio()


def _styled(data: Any, *, in_flow: bool = False) -> Any:
    """What is short goes on one line, and text of several lines in a block."""
    if isinstance(data, str):
        is_block = "\n" in data and not in_flow and data.replace("\n", "").isprintable() and not data[0].isspace()
        if is_block:
            return LiteralScalarString(data)
        needs_quotes = not data.isprintable() or bool(re.search("[:?]", data))
        return DoubleQuotedScalarString(data) if needs_quotes else data
    if not isinstance(data, dict | list):
        return data
    in_flow = in_flow or (len(str(data)) <= LONGEST_FLOW and "\\n" not in str(data))
    if isinstance(data, list):
        node: Any = CommentedSeq(_styled(item, in_flow=in_flow) for item in data)
    else:
        node = CommentedMap({_styled(key, in_flow=True): _styled(part, in_flow=in_flow) for key, part in data.items()})
    if in_flow:
        node.fa.set_flow_style()
    return node


def _reword(node: Any, data: Any, new_words: Callable[[str, Any], str], seen: set[int]) -> None:
    if id(node) in seen:  # through an alias
        return
    seen.add(id(node))
    is_map = isinstance(node, CommentedMap)
    for place, (key, part) in enumerate(list(node.non_merged_items() if is_map else enumerate(node))):
        is_matched = isinstance(data, dict) and key in data if is_map else isinstance(data, list) and key < len(data)
        meant = data[key] if is_matched else data
        if isinstance(part, dict | list):
            _reword(part, meant, new_words, seen)
        elif isinstance(part, str) and (words := new_words(part, meant)) != part:
            node[key] = words
        if isinstance(key, str) and ".py:" in key and (words := new_words(key, data)) != key:
            node.insert(place, words, node.pop(key))
            if key in node.ca.items:
                node.ca.items[words] = node.ca.items.pop(key)
    for merged in getattr(node, "merge", ()):
        _reword(merged, data, new_words, seen)


def _patched(node: Any, old: Any, new: Any, written: Callable[[Any], Any], *, in_flow: bool = False) -> Any:
    """A changed part is a copy, since an alias may share it with a part that is to stay."""
    if old == new:
        return node
    if isinstance(node, CommentedMap) and isinstance(old, dict) and isinstance(new, dict):
        keys: list[Any] = [key for key in {**old, **new} if key in new or key in node]
        removed = [key for key in keys if key not in new]
    elif isinstance(node, CommentedSeq) and isinstance(new, list) and len(node) == len(old) == len(new):
        keys, removed, old = list(range(len(new))), [], dict(enumerate(old))
    else:
        return _styled(written(new), in_flow=in_flow)
    node, in_flow = _copy(node), in_flow or bool(node.fa.flow_style())
    for key in keys:
        if key in removed or (key in old and old[key] == new[key]):
            continue
        is_new = isinstance(node, dict) and key not in node
        if is_new and key in ("name", "model") and not in_flow and node:
            place = sum(each in ("name", "description") for each in list(node)[:2]) if key == "model" else 0
            node.insert(place, key, _styled(written(new[key])))
            continue
        last = list(node)[-1] if is_new and node else key
        below = "" if in_flow else _take_comments_below(node, last)
        part = None if is_new else node[key]
        node[key] = _patched(part, old.get(key, ...), new[key], written, in_flow=in_flow)
        _put_comments_below(node, key, below)
    for key in removed:
        _remove(node, key)
    return node


def _copy(node: Any) -> Any:
    """It has the same comments and style, and no anchor."""
    is_map = isinstance(node, CommentedMap)
    copy: Any = CommentedMap(node.non_merged_items()) if is_map else CommentedSeq(node)
    if is_map and node.merge:
        copy.add_yaml_merge(node.merge)
    copy.ca.comment, copy.ca.end = node.ca.comment, node.ca.end
    copy.ca.items.update({key: list(comments) for key, comments in node.ca.items.items()})
    if node.fa.flow_style():
        copy.fa.set_flow_style()
    return copy


def _remove(node: CommentedMap, key: str) -> None:
    own = [each for each, _ in node.non_merged_items()]
    if any(key in merged for merged in node.merge):
        node[key] = None
        return
    below, place = _take_comments_below(node, key), own.index(key)
    del node[key]
    if place:
        _put_comments_below(node, own[place - 1], below)
    elif below.strip() and len(own) > 1:
        node.ca.items.setdefault(own[1], [None] * 4)[1] = [CommentToken(below, CommentMark(0))]


# The library hangs the lines of comment between two entries on the last value of the first. They are mostly about the
# second, so they have to be moved when that last value changes.


def _last_line(node: Any, key: Any) -> tuple[list[Any], int, bool]:
    """An entry's last comments, which of them follows its value, and whether that value is a block of text."""
    while isinstance(part := _get(node, key), dict | list) and part and not part.fa.flow_style():  # type: ignore[union-attr]
        node, key = part, list(part)[-1] if isinstance(part, dict) else len(part) - 1
    is_block = getattr(part, "style", None) in ("|", ">")
    return node.ca.items.setdefault(key, [None] * 4), 2 if isinstance(node, dict) else 0, is_block


def _get(node: Any, key: Any) -> Any:
    return node.get(key) if isinstance(node, dict) else node[key]


def _take_comments_below(node: Any, key: Any) -> str:
    comments, place, is_block = _last_line(node, key)
    if not (token := comments[place]):
        return ""
    beside, _, below = ("", "", " " * token.column + token.value) if is_block else token.value.partition("\n")
    comments[place] = CommentToken(f"{beside}\n", token.start_mark) if beside else None
    return str(below)


def _put_comments_below(node: Any, key: Any, below: str) -> None:
    if not below:
        return
    comments, place, is_block = _last_line(node, key)
    token = comments[place] or CommentToken("" if is_block else "\n", CommentMark(0))
    comments[place] = CommentToken(token.value + below, token.start_mark)
