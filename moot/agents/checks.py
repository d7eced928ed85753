"""An agent's `checks`: functions that may reject what it is given, or what it says."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from moot.agents.member import Job
from moot.concurrency import call_off_loop
from moot.errors import StepError, describe
from moot.guard.tool import context_parameter
from moot.messages import Checked, Message, well_formed

Check = Callable[..., Any]
PARAMETERS = ("input", "reply")


def wants(check: Check) -> list[str]:
    """A check is given values by parameter name. One that takes no `reply` runs on the input, before any model."""
    return [name for name in inspect.signature(check).parameters if name in PARAMETERS]


async def check_input(job: Job, checks: Sequence[Check]) -> None:
    verdict = await _verdict(job, job.task, [check for check in checks if "reply" not in wants(check)], None)
    if verdict:
        raise StepError(f"the check '{verdict.check}' rejected the input of {job.agent}: {verdict.reason}")


async def check_reply(job: Job, checks: Sequence[Check], message: Message[Any], value: Any) -> Checked | None:
    return await _verdict(job, message, [check for check in checks if "reply" in wants(check)], value)


async def _verdict(job: Job, subject: Message[Any], checks: Sequence[Check], reply: Any) -> Checked | None:
    """The first rejection, if any. Passes are journalled too, so that a resume takes the same turns."""
    if not checks:
        return None
    bus = job.stretch.bus
    done = bus.find("check", subject.step)
    # A person who resumes a run that failed on its input may have mended the check.
    if not done or (subject.kind == "task" and done.body.reason and job.retrials):
        bus.before_work(subject.step, "a check")
        await bus.commit()
        verdict = Checked()
        for check in checks:
            if reason := await _objection(job, check, reply):
                verdict = Checked(check=_name(check), reason=well_formed(reason))
                break
        done = bus.post(
            "check", subject.step, verdict, sender="moot", to=job.agent, labels=job.labels, caused_by=subject.id
        )
    return done.body if done.body.reason else None


async def _objection(job: Job, check: Check, reply: Any) -> str | None:
    task, messages = job.task.body, job.stretch.bus.by_id
    given = {"input": "\n\n".join([*(messages[q.id].text for q in (*task.sees, *task.delivered)), task.text])}
    arguments: dict[str, Any] = {name: given.get(name, reply) for name in wants(check)}
    if context := context_parameter(check):
        arguments[context] = job.stretch.workshop.context(job.task.step)
    try:
        outcome = await call_off_loop(check, **arguments)
    except (ValueError, AssertionError) as objection:
        outcome = str(objection) or False
    except Exception as error:
        raise StepError(f"the check '{_name(check)}' failed: {describe(error)}") from error
    if not isinstance(outcome, str | bool | None):
        raise StepError(
            f"the check '{_name(check)}' returned {type(outcome).__name__}; return a reason, a bool or None"
        )
    if outcome is False:
        return "it gave no reason"
    return outcome if outcome and outcome is not True else None


def _name(check: Check) -> str:
    return getattr(check, "__name__", type(check).__name__)
