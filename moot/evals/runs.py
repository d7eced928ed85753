"""An eval's runs. Each has an id made of what went into it, so the store says which are done."""

from __future__ import annotations

from dataclasses import dataclass

from moot.budget import EVAL, RUN, Account, Budget, Ledger
from moot.bus import digest
from moot.crew import Crew, Origin, RunOptions
from moot.evals.cases import Case
from moot.evals.report import add_up
from moot.launching import go_on
from moot.messages import Usage
from moot.result import Result, read_result, total_usage
from moot.runtime import Runtime


class Spent(Exception):
    """The eval's budget has stopped a run, which is therefore unfinished and not failed."""


@dataclass
class Runs:
    eval: str
    runtime: Runtime
    where: RunOptions
    budget: Budget

    def __post_init__(self) -> None:
        self.store = self.runtime._store(self.where.get("store"))
        self._account = Account(EVAL, self.budget.model_copy(update={"seconds": None}))

    def id(self, *parts: object) -> str:
        return f"{self.eval}-{digest(*parts)[:12]}"

    async def stored(self, id: str, case: Case) -> Result | None:
        for run in await self.store.runs(id=id, scope=case.scope):
            result = read_result(id, run.status, await self.store.messages(run))
            return None if run.status in ("queued", "running", "interrupted") or _lacked_funds(result) else result
        return None

    async def finish(self, id: str, crew: Crew, case: Case, *, simulated: bool = True, retry: bool = False) -> Result:
        """Start the run, or go on with it, or read it if it has ended. With `retry`, failing is no end."""
        options = self.where | RunOptions(
            run_id=id, scope=case.scope, inputs=case.inputs, attachments=case.attachments, approver=case._decide
        )
        before = await self._admit(id, case) if self.runtime._remote else None
        handle = await crew._start(case.task, Origin(self.eval, simulated, self._account), options)
        earlier, result = not handle._begun, await handle._result_or_interrupt()
        if result.status == "running":  # in another process
            result = await handle.result()
        decidable = any([await case._decide(each) for each in result.pending])
        again = result.status == "failed" and (retry or _met_an_outage(result))
        if earlier and (_lacked_funds(result) or decidable or again):
            await go_on(handle, [result.status])
            result = await handle._result_or_interrupt()
        if before:
            self._charge(before, before, -1)
            self._charge(result.usage, result.usage)
        if _lacked_funds(result) or result.status == "interrupted":
            raise Spent((result.reason or "").replace("resume with", "go on with"))
        return result

    async def charge_earlier(self) -> None:
        """The budget is a total over all resumes. A call that was lost in a crash keeps its reservation."""
        for run in await self.store.runs(eval=self.eval):
            used = held = run.usage
            if not used or not held or run.status == "interrupted":
                messages = await self.store.messages(run)
                ledger = Ledger({RUN: Budget()}, messages).run
                used, held = total_usage(messages), Usage(input_tokens=ledger.tokens, usd=ledger.usd)
            self._charge(used, held)

    async def _admit(self, id: str, case: Case) -> Usage:
        """What a run has been charged so far. Workers cannot reserve from the budget, so it is checked between runs."""
        for run in await self.store.runs(id=id, scope=case.scope):
            return run.usage or total_usage(await self.store.messages(run))
        for limit, most in self._account.budget.model_dump(exclude_none=True).items():
            if getattr(self._account, limit) >= most:
                raise Spent(str(self._account.stop(limit)).replace("resume with", "go on with"))
        return Usage()

    def _charge(self, used: Usage, held: Usage, sign: int = 1) -> None:
        self._account.calls += sign * used.calls
        self._account.charge(held, sign)
        self._account.reported["tokens"] += sign * used.tokens
        self._account.reported["usd"] += sign * (used.usd or 0)

    async def spent(self) -> Usage:
        found = await self.runtime.runs(eval=self.eval, store=self.where.get("store"))
        return add_up(run.usage for run in found if run.usage)


def _met_an_outage(result: Result) -> bool:
    """Any other failure is the crew's own, and a second chance would flatter it."""
    errors = (message.body.error for message in result.messages if message.kind == "model_reply")
    return any(error and error in (result.reason or "") for error in errors)


def _lacked_funds(result: Result) -> bool:
    return result.status == "stopped" and (result.reason or "").startswith(EVAL)
