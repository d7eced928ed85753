"""What can go wrong, sorted by whose mistake it is."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from typing import Any, NamedTuple

Location = tuple[str | int, ...]


class MootError(Exception):
    """The base of every error that Moot raises."""


class Fault(NamedTuple):
    """One thing wrong with a definition, and where."""

    location: Location
    message: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        path = "".join(f"[{part}]" if isinstance(part, int) or ":" in part else f".{part}" for part in self.location)
        return ": ".join(filter(None, [place, path.lstrip("."), self.message]))


class CrewError(MootError):
    """A crew, or what it was given, is wrong. Nothing has run."""

    def __init__(self, faults: str | Iterable[Fault]) -> None:
        self.faults = [Fault((), faults)] if isinstance(faults, str) else list(faults)
        super().__init__("\n".join(map(str, self.faults)))


class StoreError(MootError):
    """The store cannot be read or written. What it had committed is kept."""


class RunError(MootError):
    """A run is not in the state that was asked for: unknown, busy elsewhere, or not `done`."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class Divergence(RunError):
    """A replay went another way than its journal. `problem` says where and how."""

    def __init__(self, run: str, problem: str, result: Any) -> None:
        super().__init__(f"run {run} diverges from its journal: {problem}", result)
        self.problem = problem


class StepError(MootError):
    """A step produced no answer. A protocol may catch this; otherwise the run fails."""


class ModelError(StepError):
    """A provider did not answer. `retry` asks for another attempt, after `retry_after` seconds if given."""

    def __init__(
        self, message: str, *, retry: bool = False, retry_after: float | None = None, maybe_billed: bool = False
    ) -> None:
        super().__init__(message)
        self.retry = retry
        self.retry_after = retry_after
        self.maybe_billed = maybe_billed


class Halt(BaseException):
    """Stops a run, with this status. It is not an `Exception`, so that no protocol takes it for an answer."""

    code: str | None = None  # as in `Status`

    def __init__(self, status: str, problem: str, remedy: str | None = None) -> None:
        super().__init__(f"{problem}; {remedy}" if remedy else problem)
        self.status, self.problem = status, problem


class Mismatch(Halt):
    """The crew asks for something else at a step than the journal holds."""

    code = "mismatch"

    def __init__(self, step: str, how: str) -> None:
        problem = f"step '{step}' does not match the journal ({how})"
        super().__init__("failed", problem, "resume with the crew that began this run, or start anew")


def nearest(name: str, choices: Iterable[str]) -> str | None:
    """The choice that a misspelt name most likely means."""
    by_folded = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(name[:100].casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


class Unknown(str):
    """The words for an unknown name. They keep the `suggestion`, also when more words are added."""

    suggestion: str | None = None

    def __add__(self, more: str) -> Unknown:
        longer = Unknown(f"{self}{more}")
        longer.suggestion = self.suggestion
        return longer


def check_keywords(given: Iterable[str], known: Collection[str]) -> None:
    """For a function that takes `**options`: raise TypeError, as Python would, for one that is not `known`."""
    for name in given:
        if name not in known:
            raise TypeError(unknown("keyword argument", name, sorted(known)))


def unknown(what: str, name: str, choices: Iterable[str]) -> str:
    """Say that a name is unknown, and what would be right."""
    names, words = list(choices), Unknown(f"unknown {what} '{name}'; ")
    words.suggestion = nearest(name, names)
    if words.suggestion:
        return words + f"did you mean '{words.suggestion}'?"
    if not names:
        return words + "there are none"
    return words + "choose from " + ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")


def suggestion_in(fault: Fault) -> str | None:
    """The name that a fault offers in place of a misspelt one."""
    return fault.message.suggestion if isinstance(fault.message, Unknown) else None


def user_code_location(error: BaseException) -> str:
    """The innermost line of a user's own code that an error, or its cause, passed through."""
    from traceback import walk_tb

    while isinstance(error, MootError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, MootError | Halt):
        return ""
    for frame, line in reversed(list(walk_tb(error.__traceback__))):
        package, file = frame.f_globals.get("__name__", "").partition(".")[0], frame.f_code.co_filename
        if package != "moot" and package not in sys.stdlib_module_names and "site-packages" not in file:
            return f" (at {file}:{line})"
    return ""


def describe(error: BaseException) -> str:
    """An error in words. Ours speak for themselves, and any other is given its class."""
    return str(error) if isinstance(error, MootError | Halt) else f"{type(error).__name__}: {error}"
