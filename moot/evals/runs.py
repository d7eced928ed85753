"""An eval's runs. Each has an id made of what went into it, so the store says which are done."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from moot.agents.samples import Samples, paid_part
from moot.core.digest import digest
from moot.core.messages import Usage
from moot.core.result import Result, add_up, last_status, read_result, total_usage
from moot.evals.cases import Case, decide
from moot.journal.budget import EVAL, RUN, Account, Budget, Ledger
from moot.runtime.crew import Crew, RunOptions, start_run
from moot.runtime.handle import Handle
from moot.runtime.runtime import Runtime
from moot.runtime.start import RunSource


class EvalBudgetSpent(Exception):
    """The eval's budget has stopped a run, which is therefore unfinished and not failed."""


@dataclass
class Runs:
    """Starts, resumes and reads the runs of one eval, within its budget."""

    eval: str
    runtime: Runtime
    where: RunOptions
    budget: Budget
    case_file: Path | None
    reuses: bool = False  # its runs share replies, so what one has used is more than what was paid for it

    def __post_init__(self) -> None:
        self.store = self.runtime.resources.store(self.where.get("store"))
        self._account = Account(EVAL, self.budget.model_copy(update={"seconds": None}))

    def id(self, *parts: object) -> str:
        """The id of its run that these things went into."""
        return run_id(self.eval, *parts)

    async def stored(self, id: str, case: Case) -> Result | None:
        """The result of a run that has ended, if there is one."""
        for run in await self.store.runs(id=id, scope=case.scope):
            result = read_result(id, run.status, await self.store.messages(run))
            return None if run.status in ("queued", "running", "interrupted") or _stopped_by_budget(result) else result
        return None

    async def handle(self, id: str, case: Case) -> Handle[Any]:
        """One of its runs, for a scorer to look into."""
        return await self.runtime.find(id, scope=case.scope, store=self.where.get("store"))

    async def finish(
        self,
        id: str,
        crew: Crew,
        case: Case,
        *,
        simulated: bool = True,
        injected: bool = False,
        retry: bool = False,
        samples: Samples | None = None,
    ) -> Result:
        """Start the run, or go on with it, or read it if it has ended. With `retry`, failing is no end.

        It takes what replies it can from `samples`, and adds its own to them.
        """
        approver = partial(decide, case)
        options = self.where | RunOptions(
            run_id=id, scope=case.scope, inputs=case.inputs, attachments=case.attachments, approver=approver
        )
        before = None if self.runtime.executor.shares_budgets else await self._admit(id, case)
        source = RunSource(
            self.eval, simulated, self._account, file=self.case_file, injected=injected, samples=samples, no_deltas=True
        )
        run = await start_run(crew, case.task, source, options)
        earlier, result = not run.has_begun, await run.result_or_interrupt()
        if result.status == "running":  # in another process
            result = await run.result(wait=True)
        decidable = any([await approver(each) for each in result.pending])
        # Any failure but an outage is the crew's own, and a second chance would flatter it.
        again = result.status == "failed" and (retry or _code(result) == "outage")
        if earlier and (_stopped_by_budget(result) or decidable or again):
            await run.resume([result.status])
            result = await run.result_or_interrupt()
        if samples:
            samples.learn(result.messages)
        if before:
            self._charge(before, before, -1)
            self._charge(result.usage, result.usage)
        if _stopped_by_budget(result) or result.status == "interrupted":
            raise EvalBudgetSpent(result.reason)
        return result

    async def charge_earlier(self) -> None:
        """Charge its budget with what earlier attempts spent. A call that was lost in a crash keeps its reservation."""
        for run in await self.store.runs(eval=self.eval):
            used = held = run.usage
            if not used or not held or run.status == "interrupted" or self.reuses:
                messages = paid_part(await self.store.messages(run, brief=True))
                ledger = Ledger({RUN: Budget()}, messages).run
                used, held = total_usage(messages), Usage(input_tokens=ledger.tokens, usd=ledger.usd)
            self._charge(used, held)

    async def _admit(self, id: str, case: Case) -> Usage:
        """What a run has been charged so far. Workers cannot reserve from the budget, so it is checked between runs."""
        for run in await self.store.runs(id=id, scope=case.scope):
            return run.usage or total_usage(await self.store.messages(run))
        for limit, most in self._account.budget.model_dump(exclude_none=True).items():
            if getattr(self._account, limit) >= most:
                raise EvalBudgetSpent(str(self._account.stop(limit)))
        return Usage()

    def _charge(self, used: Usage, held: Usage, sign: int = 1) -> None:
        self._account.calls += sign * used.calls
        self._account.charge(held, sign)
        self._account.reported["tokens"] += sign * used.tokens
        self._account.reported["usd"] += sign * (used.usd or 0)

    async def spent(self) -> Usage:
        """What all of its runs have used, judges' too."""
        if self.reuses:
            stored = await self.store.runs(eval=self.eval)
            return add_up([total_usage(paid_part(await self.store.messages(run, brief=True))) for run in stored])
        found = await self.runtime.runs(eval=self.eval, store=self.where.get("store"))
        return add_up(run.usage for run in found if run.usage)


def run_id(eval: str, *parts: object) -> str:
    """The id of the run of an eval that these things went into."""
    return f"{eval}-{digest(*parts)[:12]}"


def _code(result: Result) -> str | None:
    status = last_status(result.messages)
    return status.code if status else None


def _stopped_by_budget(result: Result) -> bool:
    return result.status == "stopped" and _code(result) == "eval_budget"
