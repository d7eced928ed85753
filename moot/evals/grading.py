"""From a run to a trial: the first check that it fails, if any."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import cached_property

from moot.core.errors import CrewError
from moot.core.messages import Pending, as_text, plain, well_formed
from moot.core.result import Result, seconds_spent, turns_taken
from moot.evals.agreement import agreement_of
from moot.evals.baselines import commonest_model, winning_result
from moot.evals.cases import Case
from moot.evals.debates import debate_figures
from moot.evals.expect import Expect, Failure, words_of
from moot.evals.report import Trial
from moot.evals.runs import Runs
from moot.evals.settings import ScenarioSettings
from moot.runtime.crew import Crew

LONGEST = 1000  # characters of an answer or a detail that a report keeps
GRADE = (
    "Someone was given the task above, and answered:\n{answer}\n\n"
    "Does that answer meet all of this rubric? Judge by the rubric alone, and not by length or confidence.\n{rubric}"
)


@dataclass
class Grader:
    """Scores runs against their cases. If `offline`, only stored judgements are used."""

    scenario: ScenarioSettings
    runs: Runs
    offline: bool

    @cached_property
    def judge(self) -> Crew:
        """The crew that rules on rubrics."""
        step = {"name": "grade", "agent": "judge", "task": GRADE, "output": {"reason": "str", "meets_rubric": "bool"}}
        return Crew.model_validate(
            {
                "name": f"{self.scenario.name}-judge",
                "model": self.scenario.judge or commonest_model(self.scenario.crew),
                "inputs": {"rubric": "str", "answer": {"labels": "untrusted"}},
                "agents": {"judge": {}},
                "protocol": {"type": "pipeline", "steps": [step]},
            }
        )

    async def trial(self, case: Case, repeat: int, result: Result, *, poll: bool) -> Trial:
        """Score one run. A `poll` is a baseline's run, which is scored by its winning ballot."""
        seen = winning_result(result, case.expect) if poll else result
        async with aclosing(self._failures(case, seen)) as failures:
            failure = await anext(failures, None)
        reader = next((each for each in case.expect if each.scores_the_answer), Expect())
        return Trial(
            case=case.id,
            repeat=repeat,
            run=result.run,
            scope=case.scope,
            status=result.status,
            passed=not failure,
            cause=failure and failure.cause,
            detail=failure and well_formed(failure.detail[:LONGEST]),
            answer=as_text(reader.answer(seen.output))[:LONGEST] if result.status == "done" else "",
            usage=result.usage,
            seconds=round(seconds_spent(result.messages), 4),
            turns=turns_taken(result.messages),
            debate=debate_figures(result.messages, case.expect),
            agreement=agreement_of(plain(result.output)) if result.status == "done" else None,
        )

    async def _failures(self, case: Case, result: Result) -> AsyncGenerator[Failure, None]:
        """Each check that a run fails. Those that cost nothing come first."""
        wanted = next((each.status for each in case.expect if each.status), "done")
        if result.status == "done" and wanted != "done":
            yield Failure("status", f"expected it to be {wanted}")
        elif result.status != wanted:
            about = ", ".join(map(_unsettled, result.pending))
            yield Failure(result.status, f"`approvals` does not cover {about}" if about else result.reason or "")
        output = plain(result.output)
        for each in case.expect:
            if each.field and not (isinstance(output, dict) and each.field.partition(".")[0] in output):
                yield Failure("field", f"the output has no field '{each.field}'")
            for failure in each.text_failures(words_of(each.answer(output))):
                yield failure._replace(detail=f"{each.field}: {failure.detail}") if each.field else failure
        for each in case.expect:
            for failure in each.trajectory_failures(result.messages):
                yield failure
            if each.call:
                run = await self.runs.handle(result.run, case)
                if refusal := await each.call_failure(case.columns, result, run):
                    yield refusal
        for each in case.expect:
            if each.rubric and (unmet := await self._judged(case, result, each.rubric, as_text(each.answer(output)))):
                yield unmet

    async def _judged(self, case: Case, result: Result, rubric: str, answer: str) -> Failure | None:
        """A judgement is a run of its own, so it is paid for once and can be read."""
        question = replace(case, inputs={"rubric": rubric, "answer": answer}, attachments=())
        judged = case.content_id if self.runs.reuses else result.run  # a search judges each answer once
        id = self.runs.id(judged, rubric, answer, self.scenario.judge and self.scenario.judge.name)
        if self.offline:
            ruling = await self.runs.stored(id, case)
        else:
            ruling = await self.runs.finish(id, self.judge, question, retry=True)
        if not ruling:
            raise CrewError(
                f"case {case.id} has not been judged by this rubric and judge, and a rescore calls no model; "
                f"to pay for the judging alone, give the id {self.runs.eval} without asking for a rescore"
            )
        if ruling.status != "done":
            return Failure("unjudged", f"the judge's run {ruling.run} is {ruling.status}: {ruling.reason}")
        return None if ruling.output["meets_rubric"] else Failure("rubric", ruling.output["reason"])


def _unsettled(request: Pending) -> str:
    name = request.tool or request.kind
    return f"{name} with an answer" if request.kind == "question" else name
