"""An agent's `checks`: functions that may reject what it is given, or what it says."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from moot.agents.member import Job
from moot.core.concurrency import call_off_loop
from moot.core.errors import StepError, describe
from moot.core.messages import Checked, Message, well_formed
from moot.core.origins import Origin
from moot.core.paths import StepPath
from moot.guard.grants import Grant
from moot.guard.tool import Context, context_parameter
from moot.journal.intents import CheckIntent
from moot.journal.journal import Outcome, Step
from moot.memory.settings import Memory

Check = Callable[..., Any]
PARAMETERS = ("input", "reply")


def checks_replies(checks: Sequence[Check]) -> bool:
    """Whether any of them may reject a reply."""
    return any("reply" in wants(check) for check in checks)


def wants(check: Check) -> list[str]:
    """A check is given values by parameter name. One that takes no `reply` runs on the input, before any model."""
    return [name for name in inspect.signature(check).parameters if name in PARAMETERS]


async def check_input(job: Job, checks: Sequence[Check]) -> None:
    """Raises StepError if a check rejects what the agent was given."""
    if not (checks := [check for check in checks if "reply" not in wants(check)]):
        return
    verdict = await _once(job, job.task, lambda context: _first_rejection(job, checks, None, context))
    if verdict.reason:
        raise StepError(f"the check '{verdict.check}' rejected the input of {job.agent}: {verdict.reason}")


@dataclass(frozen=True)
class ReplyChecks:
    """An agent's checks, and what it has besides attachments to find a reply's cited values in."""

    job: Job
    checks: Sequence[Check]
    grants: Sequence[Grant]
    memory: Memory

    async def apply(self, message: Message[Any], value: Any, *, last_chance: bool) -> tuple[Any, Checked | None]:
        """The answer in a reply, with its cited values filled in, and the first rejection of it, if any."""
        from moot.agents.citations import CheckContext, Citations, quotations

        job, checks = self.job, [check for check in self.checks if "reply" in wants(check)]
        citations = Citations(job, self.grants, self.memory, value, quoting=quotations in checks)
        if not checks and not citations.values:
            return value, None

        async def judge(context: Context) -> Checked:
            findings = await citations.look_up(context.labels)
            context = CheckContext(**vars(context), findings=findings, last_chance=last_chance)
            verdict = await _first_rejection(job, checks, citations.filled_in(findings), context)
            return verdict.model_copy(update={"findings": findings})

        verdict = await _once(job, message, judge)
        if not verdict.reason:
            citations.warn_of(verdict.findings)
        return citations.filled_in(verdict.findings), verdict if verdict.reason else None


async def _once(job: Job, subject: Message[Any], judge: Callable[[Context], Awaitable[Checked]]) -> Checked:
    """Passes are journalled too, so that a resume takes the same turns."""

    async def run_checks(step: Step) -> Outcome:
        context = job.team.context(job.session, job.path, within=step.path)
        context.labels.update(job.labels)
        verdict = await judge(context)
        return Outcome(verdict, Origin.derived("moot", job.labels | context.labels))

    # A person who resumes a run that failed on its input may have mended the check.
    intent = CheckIntent(subject.id, job.agent, appeal=subject.kind == "task" and job.resumes_after_failure > 0)
    done = await job.journal.once(StepPath(subject.step), intent, run_checks)
    verdict: Checked = done.body
    if verdict.reason or any(each.field for each in verdict.findings):  # the model is told, or the reply holds it
        job.labels.update(done.labels)
    return verdict


async def _first_rejection(job: Job, checks: Sequence[Check], reply: Any, context: Context) -> Checked:
    for check in checks:
        if reason := await _objection(job, check, reply, context):
            return Checked(check=_name(check), reason=well_formed(reason))
    return Checked()


async def _objection(job: Job, check: Check, reply: Any, context: Context) -> str | None:
    given = {"input": "\n\n".join([*(message.text for _, message in job.messages), job.task.text])}
    arguments: dict[str, Any] = {name: given.get(name, reply) for name in wants(check)}
    if parameter := context_parameter(check):
        arguments[parameter] = context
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
