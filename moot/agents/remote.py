"""A member that is an agent behind A2A. It stands in a model's place, so it is prompted and repaired as one is."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from moot.agents.agent import Assignment, Loop, ModelAgent
from moot.agents.checks import check_input
from moot.agents.conversation import Call
from moot.agents.member import Job
from moot.agents.remote_agent import RemoteAgent
from moot.agents.remote_call import DOUBT, MODEL, QUESTION, RemoteCall, denial
from moot.core.errors import StepError
from moot.core.labels import UNTRUSTED
from moot.core.messages import Message, ModelReply, Pending, quote_of
from moot.core.paths import StepPath
from moot.core.shapes import Shape
from moot.journal.journal import Outcome
from moot.models.model import Model

MOST_QUESTIONS = 5  # in one turn


@dataclass(frozen=True)
class RemoteMember:
    """`as_agent` makes the agent that it answers for as a model."""

    remote: RemoteAgent
    idempotent: bool
    as_agent: Callable[[Model], ModelAgent]
    description: str
    subscribes: Collection[str]
    reads: Collection[str]

    async def answer(self, job: Job) -> Any:
        """As `Member.answer`."""
        agent = self.as_agent(Model.model_construct(name=MODEL))
        if agent.checks:
            await check_input(job, agent.checks)
        return await _RemoteLoop(Assignment(agent, job, {}), self).answer()


class _RemoteLoop(Loop):
    """The agent loop, in which a reply may also be a question for a person, or the news that a task has failed."""

    def __init__(self, work: Assignment, member: RemoteMember) -> None:
        super().__init__(work)
        self._member, self._questions, self._failures = member, 0, 0
        self._given = set(self.job.labels)  # before its own words are among them
        self.conversation.make = self._make

    async def next(self, shape: Shape | None, tools: bool) -> Message[ModelReply]:
        job = self.job
        while True:
            await self._refuse_if_denied(job.path.work(str(self.conversation.turns + 1)))
            reply = await super().next(shape, tools)
            if reply.body.native == QUESTION:
                answer = await self._answer_to(reply)
                self.conversation.add("assistant", quote_of(reply.id) if reply.text else "(a request for more input)")
                self.conversation.add("user", answer)
            elif reply.body.stop == "refusal":
                self._failures += 1
                if self._failures > job.resumes_after_failure:  # each resume begins a new task
                    raise StepError(f"{job.agent} at {self._member.remote.url} gave no reply: {reply.text}")
            else:
                return reply

    async def _make(self, call: Call) -> Outcome:
        job, member = self.job, self._member
        shown = self._given.union(job.labels - {UNTRUSTED}, *(steer.labels for steer in job.journal.steers))
        return await RemoteCall(call, member.remote, member.idempotent, shown).make()

    async def _refuse_if_denied(self, call: StepPath) -> None:
        """A denial leaves no reply, so it is read from here in a replay, and asked about again after a failure."""
        job, journal = self.job, self.job.journal
        for path in (call, call.request(DOUBT)):
            asked, decided = journal.find("approval", path), journal.find("decision", path)
            if asked and decided and not decided.body.approve and decided.body.answer is None:
                job.labels.update(asked.labels)
                decision = await journal.consult(path, asked.body, asked.labels, job.task.id, appeal=True)
                if not decision.approve and decision.answer is None:
                    raise denial(asked.body)

    async def _answer_to(self, question: Message[ModelReply]) -> str:
        job, path = self.job, StepPath(question.step).request("answer")
        self._questions += 1
        if self._questions > MOST_QUESTIONS * (1 + job.resumes_after_failure):
            raise StepError(f"{job.agent} asked more than {MOST_QUESTIONS} questions in one turn; resume to allow more")
        decided = job.journal.find("decision", path)
        if decided and decided.body.answer is not None:  # it stands, whatever has become of the run since
            return str(decided.body.answer) or "(no words)"
        words = question.text or "It needs more input, and has not said what."
        reason = f"The remote agent at {self._member.remote.url} asks this, and will be sent your answer:\n\n{words}"
        request = Pending(kind="question", agent=job.agent, reason=reason)
        decision = await job.journal.consult(path, request, job.labels, question.id, appeal=True)
        if decision.answer is None:
            why = f": {decision.reason}" if decision.reason else ""
            remedy = "its task still waits, so resume to be asked again, or cancel the run to end it"
            raise StepError(f"a person declined to answer the question from {job.agent}{why}; {remedy}")
        return decision.answer or "(no words)"
