"""Options that several commands take, and the reading of their values."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import click

from moot.core.charsets import decoded
from moot.core.errors import CrewError, Fault
from moot.core.messages import MAX_BYTES, well_formed

F = TypeVar("F", bound=Callable[..., Any])

TEMPORAL = "moot.temporal"


def together(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    """Several options as one decorator."""

    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


utf8 = well_formed  # the type of an argument that is stored, since a shell may pass any bytes
run = click.argument("run", type=utf8)
store = click.option(
    "--store",
    metavar="FILE|URL",
    help="A SQLite file, :memory: or postgresql://... Default: MOOT_STORE or .moot/moot.db.",
)
scope = click.option("--scope", metavar="NAME", type=utf8, help="The user or tenant that the run belongs to.")
json = click.option("--json", is_flag=True, help="Print JSON.")
quiet = click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
model = click.option(
    "-m", "--model", metavar="[AGENT=]MODEL", multiple=True, type=utf8, help="provider:name, for every agent or one."
)
budget = click.option(
    "--budget",
    metavar="LIMIT=N",
    multiple=True,
    type=utf8,
    help="A total of calls, tokens, usd or seconds, such as calls=10,usd=0.5 or writer.calls=3.",
)
inputs = click.option(
    "-i", "--input", "inputs", metavar="NAME=VALUE", multiple=True, type=utf8, help="An input of the crew."
)
yes = click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
case = click.option("--case", "cases", metavar="ID", multiple=True, help="Only this case of a scenario.")
no_input = click.option("--no-input", is_flag=True, help="Never ask. A run that needs a person waits, and exits 4.")


def _keep_for_temporal(context: click.Context, option: click.Parameter, value: Any) -> None:
    if value is not None:
        context.meta.setdefault(TEMPORAL, {})[option.name] = value


_for_temporal = partial(click.option, expose_value=False, callback=_keep_for_temporal, default=None)
temporal = together(
    _for_temporal("--temporal", "address", metavar="HOST:PORT", help="Use Temporal's workers. Default: MOOT_TEMPORAL."),
    _for_temporal("--namespace", metavar="NAME", help="Temporal's namespace (default)."),
    _for_temporal("--task-queue", metavar="NAME", help="The workers' queue (moot)."),
    _for_temporal("--tls/--no-tls", help="Whether to reach Temporal over TLS."),
)
following = together(scope, store, temporal, json, quiet, no_input)  # for a command that follows a run


def temporal_flags() -> dict[str, Any]:
    """The flags about Temporal that this command was given."""
    context = click.get_current_context(silent=True)
    return dict(context.meta.get(TEMPORAL, {})) if context else {}


def on_workers() -> bool:
    """Whether this command's runs go to Temporal."""
    return bool("address" in temporal_flags() or os.environ.get("MOOT_TEMPORAL"))


def chosen_temporal() -> Any:
    """What this command's flags say of Temporal, or None if they say nothing."""
    if not (flags := temporal_flags()):
        return None
    if not on_workers():
        raise click.UsageError("--namespace, --task-queue and --tls go with --temporal HOST:PORT")
    from moot.cluster import Temporal

    return Temporal(**flags)


def limit(default: int) -> Callable[[F], F]:
    """The `--limit` option, with this default."""
    about = f"The most to list ({default}); 0 lists all."
    return click.option("-n", "--limit", metavar="N", type=click.IntRange(0, 10**9), default=default, help=about)


class Flags:
    """Reads flags inside a `with` block, at whose end all of their faults are raised together."""

    def __init__(self) -> None:
        self.faults: list[Fault] = []

    def __enter__(self) -> Flags:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self.faults and isinstance(error, CrewError | None):
            raise CrewError([*self.faults, *(error.faults if error else ())]) from None

    def inputs(self, given: Sequence[str]) -> dict[str, str]:
        """Each `-i NAME=VALUE`."""
        return self._pairs("-i", given, r"(?s)([^=]+)=(.*)", "NAME=VALUE")

    def bindings(self, given: Sequence[str]) -> dict[str, str]:
        """Each `--bind TASK=AGENT`."""
        return self._pairs("--bind", given, r"(.+)=([^=]+)", "TASK=AGENT")

    def models(self, given: Sequence[str]) -> dict[str, str]:
        """Each `--model [AGENT=]MODEL`, with `*` for all agents."""
        named = [each if re.match(r"[^:]*=", each) else f"*={each}" for each in given]
        return self._pairs("--model", named, r"(?s)([^=]+)=(.*)", "MODEL or AGENT=MODEL")

    def budget(self, given: Sequence[str]) -> dict[str, float]:
        """Each `--budget LIMIT=N`."""
        parts = [part.strip() for each in given for part in each.split(",")]
        pattern = r"([^=]+?) *= *((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
        pairs = self._pairs("--budget", parts, pattern, "LIMIT=NUMBER, such as calls=10, tokens=50000 or usd=0.5")
        return {limit: float(number) for limit, number in pairs.items()}

    def _pairs(self, flag: str, given: Sequence[str], pattern: str, form: str) -> dict[str, str]:
        pairs: dict[str, str] = {}
        for each in given:
            if not (match := re.fullmatch(pattern, each)):
                self.faults.append(Fault((), f"{flag} {each[:100]!r}: expected {form}"))
            elif pairs.setdefault(match[1], match[2]) != match[2]:
                what = "every agent" if match[1] == "*" else f"'{match[1]}'"
                self.faults.append(Fault((), f"{flag} is given twice for {what}; keep one"))
        return pairs


def text_or_stdin(text: str) -> str:
    """`-` stands for standard input."""
    if text != "-":
        return text
    data = sys.stdin.buffer.read(MAX_BYTES + 1) if sys.stdin else b""
    if len(data) > MAX_BYTES:
        raise CrewError("standard input is over the limit of 20 MB")
    try:
        return decoded(data)
    except ValueError as error:
        raise CrewError(f"standard input is {error}; convert it, or give an image with --attach") from None
