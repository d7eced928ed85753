"""What an argument may be. Addresses and URLs are matched as parsed, and whatever parses two ways is refused."""

from __future__ import annotations

import glob
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import unquote

from pydantic import PlainValidator

from moot.core.errors import unknown
from moot.core.json_data import non_null
from moot.core.messages import as_text
from moot.core.templates import fill, placeholders

WILD = "\0"  # stands for a pattern's own `*`, so that one in a template's value stays a plain character
HOLE = "\1"  # stands for a placeholder, so that a pattern's kind is read from what its author wrote
NUMBERS = {"integer", "number"}
MAILBOX = r"[A-Za-z0-9._+'=-]{1,64}@[A-Za-z0-9.-]{1,255}"
ADDRESS = re.compile(rf'(?:(?:"[^"<>@\\]*" ?|[^"<>@\\():\[\]]*)<({MAILBOX})>|({MAILBOX}))')
URL = re.compile(
    r"(?:(?P<scheme>[a-z\0][a-z\d+]*)://)?(?P<host>[a-z\d_.\0-]+|\[[a-f\d:.]+\])(?::(?P<port>\d{1,5}))?"
    r"(?P<rest>[/?#][^\s\\]*)?",
    re.IGNORECASE | re.ASCII,
)
PUBLIC_SUFFIX = re.compile(r"\.(ac|co|com|edu|go|gov|ne|net|or|org)\.\w\w", re.IGNORECASE)
PORTS = {"http": "80", "https": "443"}
HEAD = re.compile(r"(?:[^/?#]*://)?[^/?#]*")  # where a URL has its scheme, host and port
DOMAIN_AFTER_HOLE = re.compile(rf"{HOLE}[\w-]*((\.[\w{HOLE}-]+){{2}}|(\.[\w-]+)?:\d)")
ENDS_A_HOST = re.compile(r"[/?#\\,;\s]")


class _Pattern(NamedTuple):
    """A pattern with its values filled in. A `name` is text that may also be the host and path of a URL."""

    kind: Literal["address", "url", "name", "text"]
    text: str


def as_rule(rule: Any) -> Any:
    """A rule as it is written, as a list of patterns or a range. Raises ValueError."""
    if isinstance(rule, dict):
        for key, bound in rule.items():
            if key not in ("min", "max"):
                raise ValueError(unknown("key", str(key), ["min", "max"]))
            try:
                float(bound)
            except (TypeError, ValueError):
                raise ValueError(f"`{key}` must be a number") from None
        if float(rule.get("min", "-inf")) > float(rule.get("max", "inf")):
            raise ValueError("`min` is above `max`")
        if rule:
            return {key: float(bound) for key, bound in rule.items()}
    listed = list(rule) if isinstance(rule, list | tuple) else [rule]
    if not all(isinstance(each, str | int | float) for each in listed):
        raise ValueError('expected a pattern such as "*@example.com", a list of them, or {min: 0, max: 500}')
    return listed


Rule = Annotated[Any, PlainValidator(as_rule)]


def permits(rule: Any, value: Any, values: Mapping[str, Any]) -> bool:
    """Whether a value, or each in a list of them, fits the rule. Patterns are templates over `values`."""
    if isinstance(value, list):
        return all(permits(rule, item, values) for item in value)
    if isinstance(rule, dict):
        number = isinstance(value, int | float) and not isinstance(value, bool)
        return number and rule.get("min", value) <= value <= rule.get("max", value)
    if "*" in rule:
        return True
    if not isinstance(value, str):
        return any(as_text(each) == as_text(value) or (each == value and value is not True) for each in rule)
    patterns = [pattern for each in rule if (pattern := _filled(as_text(each), values)) is not None]
    if WILD in value:
        return False
    if not value.isprintable() and value in rule and not placeholders(value):  # such as a fixed text of several lines
        return True
    addressed = [pattern.text.lower() for pattern in patterns if pattern.kind == "address" and pattern.text.isascii()]
    if addressed and value.isprintable() and (given := mailboxes(value)):
        return all(any(_glob(pattern, mailbox) for pattern in addressed) for mailbox in given)
    return any(_matches(pattern, value) for pattern in patterns)


def is_narrow(rule: Any) -> bool:
    """Whether a rule really limits where data goes. `*`, `*@*`, `https://*` and `*.com` do not."""
    if isinstance(rule, dict):
        return "max" in rule
    return all(_is_narrow(as_text(each).replace("*", WILD)) for each in rule)


def misfit(rule: Any, schema: Mapping[str, Any]) -> str | None:
    """Why no value of an argument's type could ever fit the rule."""
    kinds, choices = _kinds(schema), schema.get("enum")
    if isinstance(rule, dict):
        return "`min` and `max` go with a number; give patterns" if kinds and not kinds & NUMBERS else None
    for each in rule:
        if isinstance(each, str) and (each == "*" or "{" in each):
            continue
        if choices and not any(permits([each], choice, {}) for choice in choices):
            return unknown("choice", as_text(each), map(as_text, choices))
        if kinds and kinds <= NUMBERS and isinstance(each, str):
            return "this argument is a number; give numbers, or a range such as {max: 500}"
    return None


def _kinds(schema: Mapping[str, Any]) -> set[str]:
    """The JSON types of a value, or of a list's items. Empty if it may have any."""
    parts = schema.get("anyOf") or ([schema["items"]] if isinstance(schema.get("items"), dict) else [])
    if parts:
        each = [_kinds(part) for part in non_null(parts)]
        return set().union(*each) if all(each) else set()
    return {schema["type"]} if isinstance(schema.get("type"), str) and schema["type"] != "array" else set()


def describe_rule(rule: Any, values: Mapping[str, Any]) -> str:
    """A rule in words for a model."""
    if isinstance(rule, dict):
        words = {"min": "at least", "max": "at most"}
        return " and ".join(f"{words[key]} {bound:.15g}" for key, bound in rule.items())
    return " or ".join(fill(as_text(each), values) for each in rule) or "empty"


def _filled(template: str, values: Mapping[str, Any]) -> _Pattern | None:
    """None if a value would widen the pattern, as an empty one would `{user}*`, or a dot `users/{user}/*`."""
    template = template.replace("*", WILD)
    fillings = [fill(f"{{{path}}}", values) for path in placeholders(template)]
    if any(not each.strip("./\\" if WILD in template else "") or WILD in each for each in fillings):
        return None
    text, shape = fill(template, values), fill(template, values, lambda name, filling: HOLE)
    if shape == HOLE:  # nothing else is written, so the value is a whole address, URL or name
        if re.fullmatch(MAILBOX, text):
            return _Pattern("address", text)
        return _Pattern("url" if "://" in text and URL.fullmatch(text) else "name", text)
    if _is_address(shape):
        return _Pattern("address", text)
    return _with_host(shape, text, fillings)


def _with_host(shape: str, text: str, fillings: list[str]) -> _Pattern | None:
    """A pattern is matched as a URL only if its values leave the scheme and host that its author wrote in place."""
    head = HEAD.findall(shape)[0]
    inner = fillings[: head[:-1].count(HOLE)]  # those that some of the host follows
    cuts_host = any(ENDS_A_HOST.search(each) for each in inner)
    if "://" in shape or shape.startswith(f"{WILD}."):
        return None if cuts_host else _Pattern("url", text)
    if cuts_host and (DOMAIN_AFTER_HOLE.search(head) or ("." in head and "://" in text)):
        return None
    return _Pattern("text" if cuts_host or "://" in text else "name", text)


def _is_narrow(pattern: str) -> bool:
    if WILD not in pattern:
        return True
    if _is_address(pattern):
        host = pattern.rpartition("@")[2]
    elif "://" in pattern or pattern.startswith(f"{WILD}."):
        host = re.split(r"[/?#]", pattern.split("://")[-1])[0]
    else:  # a name or a path is decided by how it starts, but `example.com*` could go on as any host
        start = pattern.partition(WILD)[0]
        return bool(re.search(r"\w", start)) and not re.fullmatch(r"[\w-]+\.[\w.-]*|https?:?/?", start)
    return WILD not in host or (
        not PUBLIC_SUFFIX.fullmatch(host[1:]) and bool(re.fullmatch(rf"{WILD}(\.[^.{WILD}]+){{2,}}", host))
    )


def _is_address(pattern: str) -> bool:
    return "@" in pattern[1:] and "/" not in pattern


def mailboxes(text: str) -> list[str]:
    """The addresses in a list of them, in lower case. There are none if it holds anything else."""
    found = [ADDRESS.fullmatch(piece.strip()) for piece in re.split("[,;]", text) if piece.strip()]
    return [(match[1] or match[2]).lower() for match in found if match] if all(found) else []


def _matches(pattern: _Pattern, value: str) -> bool:
    kind, text = pattern
    if kind == "address" or _unprintable(value) != _unprintable(text.replace(WILD, "")):
        return False
    if kind == "url" or (kind == "name" and "://" in value and "://" not in text):
        return _matches_url(text, value)
    slips_in_another = any(value.count(separator) > text.count(separator) for separator in (",", ";", "://"))
    path = unquote(unquote(value)) if "://" in value else value
    return not slips_in_another and not has_dot_dot(path) and _glob(text, value)


def _unprintable(text: str) -> list[str]:
    return [] if text.isprintable() else [each for each in text if not each.isprintable()]


def _matches_url(pattern: str, value: str) -> bool:
    wanted, given = URL.fullmatch(pattern), URL.fullmatch(value)
    if not wanted or not given or not _glob(wanted["host"].lower(), given["host"].lower().removesuffix(".")):
        return False
    scheme, rest = (given["scheme"] or "").lower(), given["rest"] or "/"
    if not (_glob(wanted["scheme"].lower(), scheme) if wanted["scheme"] else scheme in ("", *PORTS)):
        return False
    if wanted["port"] and wanted["port"] != (given["port"] or PORTS.get(scheme)):
        return False
    return not wanted["rest"] or (not has_dot_dot(unquote(unquote(rest))) and _glob(wanted["rest"], rest))


def has_dot_dot(path: str) -> bool:
    """Whether a path or a URL goes up through `..`."""
    return ".." in re.split(r"[/\\?#;]", path)


def _glob(pattern: str, text: str) -> bool:
    return fnmatchcase(text, glob.escape(pattern).replace(WILD, "*"))
