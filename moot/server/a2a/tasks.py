"""A run as an A2A task, with only what its caller may see."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from a2a import types
from a2a.helpers import new_data_part, new_text_part
from a2a.types import Role, TaskState

from moot.core.messages import Message, OutsideAnswer, Pending, plain
from moot.core.paths import StepPath
from moot.core.result import Result, run_task
from moot.runtime.handle import Handle
from moot.runtime.text import words_in
from moot.server.privacy import result_for
from moot.server.tokens import Caller

ANSWER = "answer"  # the id of a task's one artifact
STATES = {  # for every status but `waiting`, whose state depends on what the run waits for
    "queued": TaskState.TASK_STATE_SUBMITTED,
    "interrupted": TaskState.TASK_STATE_SUBMITTED,  # nobody works on it, and it has not ended
    "running": TaskState.TASK_STATE_WORKING,
    "done": TaskState.TASK_STATE_COMPLETED,
    "failed": TaskState.TASK_STATE_FAILED,
    "stopped": TaskState.TASK_STATE_FAILED,
    "cancelled": TaskState.TASK_STATE_CANCELED,
}
FOR_A_PERSON = (
    "This task waits for a person's decision, which no message can give. "
    "It goes on once they have decided, in the server's viewer or from its command line."
)


@dataclass(frozen=True)
class TaskView:
    """A run at one moment. `answers` are those that calling agents have given, by the id of the question."""

    caller: Caller
    result: Result
    answers: dict[str, OutsideAnswer]

    @classmethod
    async def read(cls, caller: Caller, handle: Handle) -> TaskView:
        """The run as it is now."""
        result = result_for(caller, await handle.result(wait=False))
        decisions = await handle.manager.store.decisions((await handle.manager.stored()).key)
        return cls(caller, result, {id: each for id, each in decisions.items() if isinstance(each, OutsideAnswer)})

    @property
    def context_id(self) -> str:
        """Its thread. A run that began elsewhere may have none."""
        return str(self._first_message.body.thread or self.result.run)

    @property
    def question(self) -> Pending | None:
        """The one that the caller's next message would answer."""
        if self.result.status != "waiting" or not self.caller.approves:
            return None
        return next(filter(self._is_only_a_question, self.result.pending), None)

    @property
    def state(self) -> TaskState:
        """Its state, in A2A's words."""
        if self.result.status != "waiting":
            return STATES[self.result.status]
        if self.question:
            return TaskState.TASK_STATE_INPUT_REQUIRED
        if self.result.pending:
            return TaskState.TASK_STATE_AUTH_REQUIRED
        return TaskState.TASK_STATE_SUBMITTED  # all is decided, and it is due to go on

    @property
    def last_status(self) -> Message[Any]:
        """The message with which its run last began, went on or stopped."""
        return [message for message in self.result.messages if message.kind == "status"][-1]

    @property
    def words(self) -> str:
        """The text of its answer."""
        return words_in(plain(self.result.output))

    @property
    def data(self) -> list[types.Part]:
        """A part with its output, unless that is only text."""
        output = plain(self.result.output)
        return [] if isinstance(output, str | None) else [new_data_part(output, "application/json")]

    def was_answered_by(self, message: types.Message) -> bool:
        """Whether this message has already answered one of its questions."""
        return any(answer.message_id == message.message_id for answer in self.answers.values())

    def task(self) -> types.Task:
        """The whole task. Only one that is done has an artifact."""
        artifacts = [answer_artifact(new_text_part(self.words), *self.data)] if self.result.status == "done" else []
        return types.Task(
            id=self.result.run,
            context_id=self.context_id,
            status=self.status(),
            artifacts=artifacts,
            history=self._history(),
        )

    def status(self) -> types.TaskStatus:
        """Its state, with the question or the reason."""
        last = self.last_status
        status = types.TaskStatus(state=self.state, timestamp=datetime.fromtimestamp(last.at, UTC))
        if question := self.question:
            status.message.CopyFrom(self._message(question.id, Role.ROLE_AGENT, question.reason))
        elif words := self._why():
            status.message.CopyFrom(self._message(f"{last.run}-{last.seq}", Role.ROLE_AGENT, words))
        return status

    def _why(self) -> str | None:
        result = self.result
        if self.state == TaskState.TASK_STATE_AUTH_REQUIRED:
            return FOR_A_PERSON
        if result.status in ("failed", "stopped", "cancelled", "interrupted"):
            return f"{result.status}: {result.reason}" if result.reason else result.status
        return None

    @property
    def _first_message(self) -> Message[Any]:
        return run_task(self.result.messages)

    def _is_only_a_question(self, request: Pending) -> bool:
        """One that a tool asks in the middle of an action, such as "Really delete it?", would approve that action."""
        if request.kind != "question":
            return False
        messages = self.result.messages
        step = next(message.step for message in messages if message.id == request.id)
        actions = (StepPath(message.step) for message in messages if message.kind == "tool_call" and message.body.acts)
        return not any(step.startswith(action.request("")) for action in actions)

    def _history(self) -> list[types.Message]:
        """The task, and then each question that was answered over A2A, with its answer."""
        history = [self._message(f"{self.result.run}-task", Role.ROLE_USER, self._first_message.text)]
        if not self.caller.approves:
            return history
        for message in self.result.messages:
            if answer := self.answers.get(message.id):
                history.append(self._message(message.id, Role.ROLE_AGENT, message.body.reason))
                history.append(self._message(answer.message_id, Role.ROLE_USER, answer.answer or ""))
        return history

    def _message(self, id: str, role: Role, text: str) -> types.Message:
        return types.Message(
            message_id=id, task_id=self.result.run, context_id=self.context_id, role=role, parts=[new_text_part(text)]
        )


def answer_artifact(*parts: types.Part) -> types.Artifact:
    """A task's artifact, or a piece of it."""
    return types.Artifact(artifact_id=ANSWER, name=ANSWER, parts=parts)
