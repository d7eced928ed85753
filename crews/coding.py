"""The steps of the ready crew `code` that no model does. They work on the crew's workspace, `repo`."""

from __future__ import annotations

import re
from typing import TypedDict

from moot import Context, StepError
from moot.tools.workspace import Finished, Workspace  # type: ignore[import-not-found]

# Prints the command that runs a Python project's tests. unittest would pass over tests that are plain functions.
CHOOSE_COMMAND = """
exec 2>/dev/null
python=python3 start=
for folder in venv .venv; do test -x $folder/bin/python && python=$folder/bin/python; done
for folder in test tests; do test -d $folder && ! test -f $folder/__init__.py && start=" discover -s $folder"; done
test -d src && printf 'PYTHONPATH=src '
if $python -c 'import pytest' >/dev/null || grep -rqE --include='*.py' '^(async )?def test_' test_*.py test tests
then echo "$python -m pytest --verbosity=0 --tb=short"
else echo "$python -m unittest$start"
fi
"""
NOT_FOUND = 127  # the shell's exit code

# How test runners count: pytest, Jest, Vitest, Mocha and Cargo; Maven; RSpec and ExUnit; Node; .NET; PHPUnit.
COUNT = re.compile(
    r"(\d+) pass(?:ed|ing)\b|Tests run: (\d+)|(\d+) (?:example|test)s?, 0 failures|\bpass (\d+)$|Passed: +(\d+)"
    r"|^OK \((\d+) test",
    re.MULTILINE,
)
UNITTEST_COUNT = re.compile(r"^Ran (\d+) tests? in .*\s+OK(?: \(skipped=(\d+))?", re.MULTILINE)
GO_PASS = re.compile(r"^ok\s(?!.*no tests to run)", re.MULTILINE)
NONE_RAN = re.compile(r"\bno tests?\b|\d+ (skipped|deselected)", re.IGNORECASE)

NO_TEST_RAN = "[This does not count as passing, since the output does not show that any test ran.]"
LONGEST_DIFF = 60_000  # characters


class Tests(TypedDict):
    """One run of a project's tests."""

    command: str
    passed: bool
    output: str


async def first_tests(context: Context, test_command: str | None = None) -> Tests:
    """As `run_tests`, but it fails the run if the command is missing, before any model is paid."""
    command, finished = await _run(context, test_command)
    if finished.exit_code == NOT_FOUND or finished.output.rstrip().endswith("No module named pytest"):
        raise StepError(
            f"cannot run the tests with `{command}`: {finished.output.strip()[-300:]}. The sandbox has only the "
            "system's programs and the project's own, such as those in its .venv; install it there, or give another "
            "command with -i test_command=COMMAND"
        )
    return _judged(command, finished)


async def run_tests(context: Context, test_command: str | None = None) -> Tests:
    """Run the project's tests. They pass if the command succeeds, and its output shows that at least one ran."""
    return _judged(*await _run(context, test_command))


async def diff_so_far(context: Context) -> str:
    """All that the run has changed. If that is too long to show, every file is still named."""
    patch: str = await context.toolkits["repo"].diff(context)
    if len(patch) <= LONGEST_DIFF:
        return patch or "No file has been changed."
    shown, _, _ = patch[:LONGEST_DIFF].rpartition("\n")
    rest = re.findall(r"^(?:diff --git|deleted file) .*", patch[len(shown) :], re.MULTILINE)
    return "\n".join(
        [shown, "[The diff is cut here. Read the rest of that file, and any that are named below.]", *rest]
    )


async def _run(context: Context, given: str | None) -> tuple[str, Finished]:
    if given and "test_command" not in context.trusted_inputs:
        raise StepError(
            "an outsider or a model may have written the input 'test_command' here, so it is not run; leave it out, "
            "or give that input `labels: []` in a copy of the crew file"
        )
    workspace: Workspace = context.toolkits["repo"]
    command = given or (await workspace.run(CHOOSE_COMMAND, context)).output.strip()
    finished = await workspace.run(command, context)
    # No change to the project would help with a runner whose output we cannot read.
    if given and _has_succeeded(finished) and _count(finished.output) is None:
        raise StepError(
            f"`{command}` succeeded, but its output does not show that any test ran; if it does run tests, end it "
            "with `&& echo 1 passed`"
        )
    return command, finished


def _judged(command: str, finished: Finished) -> Tests:
    if _has_succeeded(finished) and not _count(finished.output):
        return Tests(command=command, passed=False, output=f"{finished.text}\n{NO_TEST_RAN}")
    return Tests(command=command, passed=_has_succeeded(finished), output=finished.text)


def _has_succeeded(finished: Finished) -> bool:
    return finished.exit_code == 0 and not finished.limit


def _count(output: str) -> int | None:
    """How many tests a command that succeeded has run, or None if its output does not say."""
    counts = [int("".join(groups)) for groups in COUNT.findall(output)]
    counts += [int(ran) - int(skipped or 0) for ran, skipped in UNITTEST_COUNT.findall(output)]
    counts += [1 for _ in GO_PASS.finditer(output)]
    return sum(counts) if counts or NONE_RAN.search(output) else None
