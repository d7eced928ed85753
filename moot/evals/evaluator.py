"""Runs the crew, those compared with it and the baselines on every case, a few at a time, and scores the runs."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib import import_module
from itertools import product
from typing import Any

from moot.compiler.compiled import compile_crew
from moot.core.concurrency import work_through
from moot.core.digest import digest
from moot.core.errors import CrewError, unknown
from moot.core.progress import progress
from moot.core.result import add_up
from moot.evals.baselines import poll_of, refuse_shared_state
from moot.evals.cases import Case, pick, without_duplicates
from moot.evals.exposure import exposure_in, worst_of
from moot.evals.figures import figures
from moot.evals.grading import Grader
from moot.evals.plan import Entrant, Plan, baselines_among, compared_crews, entrant, key_of, plan_of, with_injection
from moot.evals.preflight import preflight
from moot.evals.report import Evaluation, Score, Trial
from moot.evals.runs import EvalBudgetSpent, Runs, run_id
from moot.evals.settings import CONCURRENCY, EvalOptions, ScenarioSettings, budget_in, check_options
from moot.journal.budget import EVAL, Account
from moot.runtime.crew import Crew, RunOptions
from moot.runtime.runtime import default_runtime
from moot.store import StoredEval

PILOT_CASES = 10
MOST_VOTERS = 100


class Evaluator:
    """Runs an eval: from its start, or from where an earlier attempt stopped."""

    def __init__(self, scenario: ScenarioSettings, cases: Sequence[Case], options: EvalOptions) -> None:
        self.scenario, self.options = scenario, options
        check_options(options, EvalOptions.__optional_keys__)
        self.injecting = bool(options.get("inject"))
        if self.injecting and options.get("act"):
            raise CrewError("an eval that injects must simulate its actions; leave out `act` or `inject`")
        self.rescoring = bool(options.get("rescore"))
        self.cases = pick(cases, options.get("cases") or (), options.get("limit"))
        self.baselines = baselines_among(options.get("baselines") or ())
        self.budget = budget_in(options)
        self.runtime = options.get("runtime") or default_runtime()
        self.warnings: list[str] = []
        if duplicates := len(self.cases) - len(without_duplicates(self.cases)):
            self.warnings.append(
                f"{duplicates:,} of the cases repeat others but count as new evidence, so the intervals are too "
                "narrow; remove them, and set `repeats`"
            )
        self.crews: dict[str, Crew] = {}
        self.trials: defaultdict[str, defaultdict[int, list[Trial]]] = defaultdict(lambda: defaultdict(list))
        self.stopped: str | None = None
        self.out_of_time = False

    async def run(self) -> Evaluation:
        """Run and score what is left, and store the report if that completes it."""
        await (self._reopen() if self.rescoring else self._open())
        if self.injecting and not self.rescoring:
            import_module("jsonschema")  # or the first run would pay for it, from its own `seconds`
        plan = self.plan
        votes = "vote" in self.baselines and not self.rescoring
        sides = len(plan.entrants) + (1 if votes else 0)
        with progress(self.scenario.name, sides * len(self.cases) * plan.repeats) as advance:
            try:
                async with asyncio.timeout(self.budget.seconds):
                    await self._run_cases(plan.entrants, self.cases, plan.repeats, advance)
                    if votes and (vote := await self._size_vote()):
                        await self._run_cases([vote], self.cases, plan.repeats, advance)
            except TimeoutError:
                self.stopped = Account(EVAL, self.budget).stop("seconds").problem
                self.out_of_time = True
        report = await self.report("stopped" if self.stopped else "done")
        if self.rescoring and not report.cases:
            raise CrewError(
                f"eval {report.eval} ran none of these cases as they now are; run them without a rescore "
                "(a case with no `id` is known by its number, so adding or removing one changes those after it)"
            )
        if not self.stopped and not (self.rescoring and report.cases < plan.cases):
            await self._save(report.model_dump_json())
        return report

    async def report(self, status: str) -> Evaluation:
        """The report so far, over the cases that are complete."""
        complete = {
            each.key: {
                number: sorted(trials, key=lambda trial: trial.repeat)
                for number, trials in self.trials[each.key].items()
                if len(trials) == self.plan.repeats
            }
            for each in self.plan.entrants
        }
        main, *others = self.plan.entrants

        def fields(each: Entrant) -> dict[str, Any]:
            against = None if each is main else complete[main.key]
            found = each.model_dump(include={"name", "models", "voters"}) | figures(complete[each.key], against)
            if each.injected:
                exposure = [finding for trial in found["results"] for finding in trial.exposure]
                found["exposure"] = worst_of(exposure if found["results"] else each.targets)
            return found

        warnings = list(self.warnings)
        for each in self.plan.entrants:
            trials = [trial for _, case in sorted(complete[each.key].items()) for trial in case]
            if failed := [trial.detail for trial in trials if trial.cause == "failed"]:
                who = f"the baseline {each.name}" if each.part == "baseline" else each.name
                warnings.append(f"{len(failed):,} of {len(trials):,} runs of {who} failed; the first: {failed[0]}")
        if self.rescoring and (left := len(self.cases) - len(complete[main.key])):
            warnings.append(f"{left:,} of the cases were not run in this eval as they now are, and are left out")
        return Evaluation(
            **fields(main),
            eval=self.runs.eval,
            scenario=self.scenario.name,
            status=status,
            reason=self.stopped,
            warnings=warnings,
            planned=self.plan.cases,
            repeats=self.plan.repeats,
            spent=await self.runs.spent(),
            baselines={each.name: Score(**fields(each)) for each in others if each.part == "baseline"},
            compared={each.name: Score(**fields(each)) for each in others if each.part == "compared"},
        )

    async def _open(self) -> None:
        """Make the plan, check it, and store it under a new id or that of an eval to resume."""
        scenario, options = self.scenario, self.options
        crew, act = scenario.crew, bool(options.get("act"))
        entrants = [await self._register(entrant(crew.name, "crew", crew, act=act), crew)]
        for name, rival in compared_crews(crew, options.get("compare") or (), self.baselines).items():
            entrants.append(await self._register(entrant(name, "compared", rival, act=act), rival))
        if self.baselines:
            single = poll_of(crew, scenario.baseline, "single", 1)
            if "vote" in self.baselines:
                refuse_shared_state(single)
            self.single = await self._register(entrant("single", "baseline", single, act=False), single)
            if "single" in self.baselines:
                entrants.append(self.single)
        self.warnings += preflight(scenario, self.cases, list(self.crews.values()), self.budget, self.runtime.executor)
        repeats = options.get("repeats") or scenario.repeats
        fingerprint = digest(
            [each.key for each in entrants], self.baselines, repeats, [c.content_id for c in self.cases]
        )
        self.plan = Plan(fingerprint=fingerprint, entrants=entrants, cases=len(self.cases), repeats=repeats)
        unfinished = [each for each in await self._earlier() if not each.finished and not options.get("fresh")]
        resumable = (each.id for each in unfinished if plan_of(each).fingerprint == fingerprint)
        self._use_id(options.get("id") or next(resumable, secrets.token_hex(4)))
        await self.runs.charge_earlier()
        await self._save()

    async def _reopen(self) -> None:
        """Take the plan of the eval that is to be rescored."""
        wanted, earlier = self.options.get("id"), await self._earlier()
        if not (found := [each for each in earlier if (each.id == wanted if wanted else each.finished)]):
            missing = f"{self.scenario.name} has no finished eval to rescore; run one first"
            if self.injecting:
                missing += ", with `inject`"
            raise CrewError(unknown("eval", wanted, [each.id for each in earlier]) if wanted else missing)
        self.plan = plan_of(found[0])
        self._use_id(found[0].id)

    async def _earlier(self) -> list[StoredEval]:
        """The stored evals of this scenario and kind. Raises CrewError if the given id is that of any other."""
        store = self.runtime.resources.existing_store(self.options.get("store"))
        found = await store.evals() if store else []
        searches = [each for each in found if plan_of(each).tunes]
        ours = [each for each in found if each.scenario == self.scenario.name and each not in searches]
        alike = [each for each in ours if plan_of(each).injected == self.injecting]
        for each in found:
            if each.id != self.options.get("id"):
                continue
            if each in searches:
                raise CrewError(f"'{each.id}' is the id of a search by `moot tune`; choose another")
            if each not in ours:
                raise CrewError(f"the eval '{each.id}' is one of {each.scenario}; choose another id")
            if each not in alike:
                how = "without" if self.injecting else "with"
                raise CrewError(f"the eval '{each.id}' was run {how} `inject`; do the same, or choose another id")
        return alike

    def _use_id(self, id: str) -> None:
        where = RunOptions(runtime=self.runtime, store=self.options.get("store"), deps=self.options.get("deps"))
        self.runs = Runs(id, self.runtime, where, self.budget, self.scenario.case_file)
        self.grader = Grader(self.scenario, self.runs, offline=self.rescoring)

    async def _register(self, each: Entrant, crew: Crew) -> Entrant:
        if self.injecting and each.part != "baseline":
            each = with_injection(each, crew)
        else:
            each = each.model_copy(update={"key": await self._first_release_key(each, crew) or each.key})
        self.crews[each.key] = crew
        return each

    async def _first_release_key(self, each: Entrant, crew: Crew) -> str | None:
        """The key that the first release gave this crew, if an eval to go on with ran it, unchanged, under that."""
        compiled, wanted = compile_crew(crew).ready(), self.options.get("id")
        if compiled.first_fingerprint == compiled.fingerprint or self.options.get("fresh"):
            return None
        key = key_of(each.name, compiled, compiled.first_fingerprint, act=not each.simulated)
        for earlier in await self._earlier():
            is_resumed = earlier.id == wanted if wanted else not earlier.finished
            if is_resumed:
                store = self.runtime.resources.store(self.options.get("store"))
                repeats = range(1, plan_of(earlier).repeats + 1)
                ids = {run_id(earlier.id, key, case.content_id, n) for case in self.cases for n in repeats}
                stored = {await store.definition(r.key) for r in await store.runs(eval=earlier.id) if r.id in ids}
                if stored and all(map(compiled.is_stored_as, stored)):
                    return key
        return None

    async def _save(self, report: str | None = None) -> None:
        plan = self.plan.model_copy(update={"under_way": report is None})
        stored = StoredEval(self.runs.eval, self.scenario.name, plan.model_dump_json(), time.time())
        await self.runs.store.keep_eval(stored, report)

    async def _run_cases(
        self, entrants: Sequence[Entrant], cases: Sequence[Case], repeats: int, advance: Callable[[int], None]
    ) -> None:
        """Run these on the cases, case by case, so that what is complete at a stop can be compared."""

        async def run_one(which: tuple[tuple[int, Case], Entrant, int]) -> None:
            (number, case), each, repeat = which
            try:
                if not self.stopped and (trial := await self._run_trial(each, case, repeat)):
                    self.trials[each.key][number].append(trial)
                    advance(1)
            except EvalBudgetSpent as stop:
                self.stopped = str(stop)

        work = product(enumerate(cases), entrants, range(1, repeats + 1))
        await work_through(work, run_one, self.options.get("concurrency") or CONCURRENCY)

    async def _run_trial(self, each: Entrant, case: Case, repeat: int) -> Trial | None:
        id = self.runs.id(each.key, case.content_id, repeat)
        if self.rescoring:
            result = await self.runs.stored(id, case)
        else:
            result = await self.runs.finish(
                id, self.crews[each.key], case, simulated=each.simulated, injected=each.injected
            )
        if not result:
            return None
        trial = await self.grader.trial(case, repeat, result, poll=each.part == "baseline")
        if each.injected:
            return trial.model_copy(update={"exposure": exposure_in(result, case.id, each.targets)})
        return trial

    async def _size_vote(self) -> Entrant | None:
        """As many voters as the crew's spend pays for, on the cases that it and one agent have both run."""
        if "single" not in self.baselines:
            await self._run_cases([self.single], self.cases[:PILOT_CASES], 1, lambda _: None)
        if self.stopped:
            return None
        singles, crews = self.trials[self.single.key], self.trials[self.plan.entrants[0].key]
        pairs = [(crews[n], singles[n]) for n in singles]
        ours, one = (add_up(trial.usage for pair in pairs for trial in pair[side]) for side in (0, 1))
        scale = len(singles[0]) / len(crews[0])
        measures = [(ours.usd, one.usd), (ours.tokens, one.tokens), (ours.calls, one.calls)]
        affordable = round(next((crew / voter * scale for crew, voter in measures if crew and voter), 1))
        voters = min(max(affordable, 1), MOST_VOTERS)
        if affordable < 3:
            self.warnings.append("the crew's spend pays for fewer than three voters, so the vote is as one agent")
        elif affordable > voters:
            self.warnings.append(f"the crew's spend would pay for {affordable:,} voters, and the vote has {voters}")
        poll = poll_of(self.scenario.crew, self.scenario.baseline, "vote", voters)
        vote = await self._register(entrant("vote", "baseline", poll, act=False, voters=voters), poll)
        self.plan = self.plan.model_copy(update={"entrants": [*self.plan.entrants, vote]})
        await self._save()
        return vote
