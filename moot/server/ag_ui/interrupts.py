"""What a run waits for, as AG-UI's interrupts, and their answers as decisions."""

from __future__ import annotations

from ag_ui.core import Interrupt, ResumeEntry
from pydantic import Field, ValidationError

from moot.core.errors import CrewError, Fault
from moot.core.messages import Decision, Pending, plain
from moot.core.shapes import inline_refs, problems
from moot.server.bodies import Body

REASONS = {"approval": "tool_call", "question": "input_required", "plan": "confirmation", "in_doubt": "confirmation"}


class Approval(Body):
    """Whether to go ahead."""

    approved: bool
    reason: str | None = Field(None, description="Why not. The agent is told this.")


class Answer(Body):
    """The answer to a question, or the result of a call that may have taken effect."""

    answer: str


def interrupt_for(run: str, request: Pending, tool_call: str | None) -> Interrupt:
    """Each run of a crew gives its requests much the same ids, so an interrupt's has the run's in it too."""
    form = Answer if request.kind == "question" else Approval
    return Interrupt(
        id=f"{run}/{request.id}",
        reason=REASONS[request.kind],
        message=request.reason or request.rule,
        tool_call_id=tool_call,
        response_schema=inline_refs(form.model_json_schema()),
        metadata=plain(request) | {"run": run},
    )


def split_interrupt_id(interrupt: str) -> tuple[str, str]:
    """The ids of an interrupt's run and of its request."""
    run, _, request = interrupt.partition("/")
    return run, request


def decision_in(entry: ResumeEntry, request: Pending) -> Decision:
    """Raises CrewError. A key that is not understood, such as edited arguments, is never passed over."""
    payload = entry.payload
    try:
        if entry.status == "cancelled":
            return Decision(approve=False)
        if isinstance(payload, str) or (isinstance(payload, dict) and "answer" in payload):
            given = Answer.model_validate({"answer": payload} if isinstance(payload, str) else payload)
            decision = Decision(answer=given.answer)
        else:
            ruling = Approval.model_validate(payload if isinstance(payload, dict) else {"approved": payload})
            decision = Decision(approve=ruling.approved, reason=ruling.reason)
    except ValidationError as error:
        forms = '{"approved": true}, {"approved": false, "reason": "..."} or {"answer": "..."}'
        raise CrewError([Fault(("resume",), f"a `payload` is {forms}; {problems(error)}")]) from None
    if problem := request.model_copy(update={"id": entry.interrupt_id}).refuses(decision):
        raise CrewError([Fault(("resume",), problem)])
    return decision
