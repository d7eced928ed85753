"""Runs a search over a scenario's candidates, and then measures its proposal on the cases that were held out."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import product
from math import ceil, isfinite
from statistics import fmean
from typing import Any

from moot.agents.samples import Samples
from moot.core.concurrency import work_through
from moot.core.digest import digest
from moot.core.errors import CrewError
from moot.core.progress import progress
from moot.evals.cases import Case, pick, without_duplicates
from moot.evals.figures import difference, figures
from moot.evals.grading import Grader
from moot.evals.plan import Plan, entrant, plan_of
from moot.evals.preflight import preflight
from moot.evals.report import Trial
from moot.evals.runs import EvalBudgetSpent, Runs
from moot.evals.settings import CONCURRENCY, ScenarioSettings, TuneOptions, budget_in, check_options
from moot.evals.tuning.aims import Aim, MaxUsd, MinPass, NoWorse, Results
from moot.evals.tuning.candidates import Candidate, candidates_of
from moot.evals.tuning.estimate import cost_unit, estimate
from moot.evals.tuning.report import Measured, Tuning
from moot.evals.tuning.search import ORIGINAL, Search, rule_on
from moot.journal.budget import EVAL, Account
from moot.runtime.crew import RunOptions
from moot.runtime.runtime import default_runtime
from moot.store import StoredEval

Trials = dict[int, list[Trial]]  # by the case's place in its part

FEWEST_CASES = 4
MOST_LOST = 0.1  # the share of the original's cases that outages may take


class _Outage(Exception):
    """The original's model is down."""


class Tuner:
    """Runs a search: from its start, or from where an earlier attempt stopped. Making one spends nothing.

    A search keeps no record of its own. It takes the same steps again, and the runs that are stored cost nothing.
    `log` is given a line whenever a candidate is dropped, and if an earlier attempt is resumed.
    """

    def __init__(
        self,
        scenario: ScenarioSettings,
        cases: Sequence[Case],
        options: TuneOptions,
        log: Callable[[str], object] = lambda line: None,
    ) -> None:
        self.scenario, self.options, self._log = scenario, options, log
        check_options(options, TuneOptions.__optional_keys__)
        self.aim = aim_in(options)
        picked = pick(cases, (), options.get("limit"))
        different = without_duplicates(picked)
        self.searched, self.held_out = split(different)
        self.repeats = options.get("repeats") or scenario.repeats
        self.candidates, self.warnings = candidates_of(scenario, options.get("models") or ())
        if repeated := len(picked) - len(different):
            self.warnings.append(f"{repeated:,} of the cases repeat others, and are left out; they are no new evidence")
        self.budget = budget_in(options)
        self.runtime = options.get("runtime") or default_runtime()
        self.cost_in = cost_unit(self.candidates, needs_usd=isinstance(self.aim, MaxUsd))
        self.search = Search(self.aim, len(self.candidates), len(self.searched), self.repeats)
        self.estimate = estimate(self.candidates, self.search, self.searched, len(self.held_out), self.repeats)
        self.runs: Runs | None = None
        self.chosen: Candidate | None = None  # the crew of the report's `best`, once there is one
        self.out_of_time = False
        self._keys = [candidate.key for candidate in self.candidates]
        self._trials: defaultdict[int, Trials] = defaultdict(dict)
        self._held_out_trials: defaultdict[int, Trials] = defaultdict(dict)
        self._unanswered: dict[str, str] = {}  # by run: why a call of a model got no reply
        self._samples: defaultdict[tuple[str, int], Samples] = defaultdict(Samples)

    async def run(self) -> Tuning:
        """Do what is left, and store the report if that completes it."""
        await self._open()
        most = (len(self.candidates) * len(self.searched) + 2 * len(self.held_out)) * self.repeats
        try:
            with progress(f"Tuning {self.scenario.name}", most) as self._advance:
                async with asyncio.timeout(self.budget.seconds):
                    await self._search()
                    findings = await self._verify(self.search.proposal())
        except EvalBudgetSpent as stop:
            return await self.report("stopped", reason=str(stop))
        except _Outage as outage:
            return await self.report("failed", reason=str(outage))
        except TimeoutError:
            self.out_of_time = True
            return await self.report("stopped", reason=Account(EVAL, self.budget).stop("seconds").problem)
        report = await self.report("done", **findings)
        await self._save(report.model_dump_json())
        return report

    async def report(self, status: str, **findings: Any) -> Tuning:
        """The report so far, with the candidates as far as they have come."""
        assert self.runs
        search = self.search
        tried = {
            each: self._measured(each, self._trials[each]) for each, results in enumerate(search.results) if results
        }
        costs = [each.usd_per_case for each in tried.values()]
        is_known = len(tried) == len(self.candidates) and None not in costs
        all_runs = (len(self.searched) + len(self.held_out)) * self.repeats
        return Tuning(
            id=self.runs.eval,
            scenario=self.scenario.name,
            status=status,
            warnings=[*self.warnings, *self._failure_warnings()],
            aim=str(self.aim),
            cost_in=self.cost_in,
            search_cases=len(self.searched),
            held_out_cases=len(self.held_out),
            tried=list(tried.values()),
            frontier=[tried[each] for each in search.frontier()],
            spent=await self.runs.spent(),
            exhaustive_usd=sum(filter(None, costs)) * all_runs if is_known else None,
            **findings,
        )

    async def _open(self) -> None:
        scenario, options, cases = self.scenario, self.options, [*self.searched, *self.held_out]
        crews = [candidate.crew for candidate in self.candidates]
        self.warnings += preflight(scenario, cases, crews, self.budget, self.runtime.executor)
        if not self.runtime.executor.shares_budgets:
            self.warnings.append("on workers, candidates share no calls, so a search costs more than it does here")
        fingerprint = digest(self._keys, self.repeats, [case.content_id for case in cases])
        original = entrant(scenario.crew.name, "crew", scenario.crew, act=False)
        self._plan = Plan(
            fingerprint=fingerprint, entrants=[original], cases=len(cases), repeats=self.repeats, tunes=True
        )
        id, stored = options.get("id"), await self.runtime.resources.store(options.get("store")).evals()
        for earlier in stored:
            plan = plan_of(earlier)
            if earlier.id == id and not (plan.tunes and earlier.scenario == scenario.name):
                raise CrewError(f"'{id}' is the id of an eval, or of another scenario's search; choose another")
            if earlier.id == id and plan.repeats != self.repeats and not options.get("repeats"):
                raise CrewError(f"the search '{id}' ran each case {plan.repeats} times; give the same `repeats`")
            if plan.tunes and plan.fingerprint == fingerprint and not earlier.finished and not options.get("fresh"):
                id = id or earlier.id
        if any(earlier.id == id for earlier in stored):
            self._log(f"going on with search {id}, whose finished calls are not paid for again")
        where = RunOptions(runtime=self.runtime, store=options.get("store"), deps=options.get("deps"))
        self.runs = Runs(id or secrets.token_hex(4), self.runtime, where, self.budget, scenario.case_file, reuses=True)
        self._grader = Grader(scenario, self.runs, offline=False)
        await self.runs.charge_earlier()
        await self._save()

    async def _save(self, report: str | None = None) -> None:
        assert self.runs
        stored = StoredEval(self.runs.eval, self.scenario.name, self._plan.model_dump_json(), time.time())
        await self.runs.store.keep_eval(stored, report)

    async def _search(self) -> None:
        search, logged = self.search, 0

        def log_drops() -> None:
            nonlocal logged
            for each in search.dropped[logged:]:
                results = search.results[each]
                self._log(f"dropped after {len(results):,} cases, at {results.rate:.0%}: {self.candidates[each].name}")
                self._advance((search.cases - len(results)) * self.repeats)
            logged = len(search.dropped)

        for candidate, count in search.steps():
            log_drops()
            await self._extend(candidate, search.results[candidate], self._trials[candidate], self.searched[:count])
        log_drops()
        if self.aim.is_met_by_original:
            self._advance((search.cases - len(search.results[ORIGINAL])) * self.repeats)

    async def _verify(self, proposal: int) -> dict[str, Any]:
        """The fields of the report that come from the held-out cases."""
        trials, results = self._held_out_trials, {each: Results(repeats=self.repeats) for each in (ORIGINAL, proposal)}
        await self._extend(ORIGINAL, results[ORIGINAL], trials[ORIGINAL], self.held_out)
        if lost := results[ORIGINAL].unanswered:  # or the original's outage would pass for the other's gain
            self.warnings.append(
                f"{len(lost):,} held-out case(s) are left out, since the original got no reply on them"
            )
            self.held_out = [case for place, case in enumerate(self.held_out) if place not in lost]
            kept = (each for place, each in trials[ORIGINAL].items() if place not in lost)
            trials[ORIGINAL], results[ORIGINAL] = {}, Results(repeats=self.repeats)
            for each in kept:
                self._add(results[ORIGINAL], trials[ORIGINAL], each)
        await self._extend(proposal, results[proposal], trials[proposal], self.held_out)
        self._advance((2 - len(results)) * len(self.held_out) * self.repeats)
        ruling = rule_on(self.aim, results[proposal], results[ORIGINAL])
        best = proposal if ruling.taken else ORIGINAL
        self.chosen = self.candidates[best]
        needed, searched = ruling.cases_needed, self.search.results
        if (near := self.search.near_miss()) is not None and not needed:
            needed = max(len(self.searched) + 1, self.aim.cases_to_tell(searched[near], searched[ORIGINAL]))
        return {
            # If no candidate met the aim in the search, only these cases can show that the nearest does.
            "verdict": ruling.verdict if self.search.has_found_one or ruling.verdict == "met" else "missed",
            "best": self._measured(best, trials[best]),
            "original": self._measured(ORIGINAL, trials[ORIGINAL]),
            "rejected": None if best == proposal else self._measured(proposal, trials[proposal]),
            "near_miss": None if near is None else self._measured(near, self._trials[near]),
            "changed": ruling.taken,
            "difference": difference(trials[best], trials[ORIGINAL]) if ruling.taken else None,
            "better": results[best].is_better(results[ORIGINAL]),
            "cheaper": results[best].is_cheaper(results[ORIGINAL]),
            "cases_needed": needed and _rounded_up(2 * needed),
        }

    async def _extend(self, candidate: int, results: Results, trials: Trials, cases: Sequence[Case]) -> None:
        """Run a candidate on the cases that it lacks. Only one runs at a time, so each finds the others' calls made."""
        new: defaultdict[int, list[Trial]] = defaultdict(list)
        stops: list[EvalBudgetSpent] = []

        async def run_one(which: tuple[int, int]) -> None:
            place, repeat = which
            try:
                if not stops:
                    new[place].append(await self._run_trial(candidate, cases[place], repeat))
                    self._advance(1)
            except EvalBudgetSpent as stop:  # the runs under way are left to end, since they are being paid for
                stops.append(stop)

        work = product(range(len(results), len(cases)), range(1, self.repeats + 1))
        await work_through(work, run_one, self.options.get("concurrency") or CONCURRENCY)
        if stops:
            raise stops[0]
        for place in sorted(new):
            self._add(results, trials, sorted(new[place], key=lambda trial: trial.repeat))
        if candidate == ORIGINAL and len(results.unanswered) > MOST_LOST * len(results):
            why = next(self._unanswered[t.run] for case in trials.values() for t in case if t.run in self._unanswered)
            lost = f"{len(results.unanswered):,} of {len(results):,} cases"
            raise _Outage(f"the original got no reply on {lost}, so nothing can be compared with it ({why})")

    def _add(self, results: Results, trials: Trials, case: list[Trial]) -> None:
        if any(trial.run in self._unanswered for trial in case):
            results.unanswered.add(len(results))
        trials[len(results)] = case
        results.rates.append(fmean(trial.passed for trial in case))
        results.costs.append(fmean(getattr(trial.usage, self.cost_in) or 0 for trial in case))

    async def _run_trial(self, candidate: int, case: Case, repeat: int) -> Trial:
        assert self.runs
        id = self.runs.id(self._keys[candidate], case.content_id, repeat)
        samples = self._samples[case.content_id, repeat]
        result = await self.runs.finish(id, self.candidates[candidate].crew, case, samples=samples)
        replies = {each.step: each.body for each in result.messages if each.kind == "model_reply"}  # each call's last
        if lost := [reply for reply in replies.values() if reply.error and result.status != "stopped"]:
            self._unanswered[id] = f"{lost[0].model}: {lost[0].error}"
        return await self._grader.trial(case, repeat, result, poll=False)

    def _measured(self, candidate: int, trials: Trials) -> Measured:
        found, each = figures(trials, None), self.candidates[candidate]
        usage, runs = found["usage"], found["runs"]
        return Measured(
            name=each.name,
            choices=each.choices,
            cases=found["cases"],
            rate=found["rate"],
            interval=found["interval"],
            usd_per_case=None if usage.usd is None else usage.usd / runs,
            tokens_per_case=usage.tokens / runs,
            calls_per_case=usage.calls / runs,
            run=min(found["results"], key=lambda trial: trial.passed).run,
        )

    def _failure_warnings(self) -> list[str]:
        warnings = []
        for number, candidate in enumerate(self.candidates):
            parts = self._trials[number], self._held_out_trials[number]
            trials = [trial for part in parts for case in part.values() for trial in case]
            if lost := [self._unanswered[trial.run] for trial in trials if trial.run in self._unanswered]:
                runs = f"{len(lost):,} of {len(trials):,} runs of '{candidate.name}'"
                warnings.append(f"in {runs} a model gave no reply, which counts against it; the first: {lost[0]}")
            elif failed := [trial.detail for trial in trials if trial.cause == "failed"]:
                warnings.append(
                    f"{len(failed):,} of {len(trials):,} runs of '{candidate.name}' failed; the first: {failed[0]}"
                )
        return warnings


def aim_in(options: TuneOptions) -> Aim:
    """The aim that these options give. Raises CrewError."""
    rate, usd = options.get("min_pass"), options.get("max_usd")
    if rate is not None and usd is not None:
        raise CrewError("a search has one aim; give a pass rate to reach, or a cost to keep within")
    if rate is not None:
        if not (isinstance(rate, int | float) and 0 <= rate <= 1):
            raise CrewError("min_pass: expected a rate from 0 to 1, such as 0.9")
        return MinPass(rate)
    if usd is not None:
        if not (isinstance(usd, int | float) and isfinite(usd) and usd >= 0):
            raise CrewError("max_usd: expected dollars for one case, such as 0.002")
        return MaxUsd(usd)
    return NoWorse()


def split(cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    """The cases to search on and those to hold out: about half each, shuffled, and the same each time.

    Cases that ask the same thing stay together, or one of them would give another away.
    """
    alike: defaultdict[str, list[Case]] = defaultdict(list)
    for case in cases:
        alike[case.question_id].append(case)
    if len(alike) < FEWEST_CASES:
        raise CrewError(f"a search holds out half of the cases, so it needs at least {FEWEST_CASES} different ones")
    groups = [alike[question] for question in sorted(alike)]
    return [case for group in groups[::2] for case in group], [case for group in groups[1::2] for case in group]


def _rounded_up(number: int) -> int:
    """To two significant digits, since it is only a guess."""
    unit: int = 10 ** max(0, len(str(number)) - 2)
    return ceil(number / unit) * unit
