"""Work is done once: answered from the record if it is there, and otherwise done and recorded."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from moot.core.errors import Halt, Mismatch
from moot.core.messages import Attempt, Decision, Message, OutsideAnswer, Pending, TypedPost, as_text
from moot.core.origins import Origin
from moot.core.paths import StepPath
from moot.core.retyping import retyped
from moot.journal.actions import EarlierActions
from moot.journal.bus import Bus
from moot.journal.intents import ATTEMPTS, Intent, is_withdrawal, never_began
from moot.journal.state import States
from moot.journal.supervisor import Supervisor
from moot.store import Store

IN_DOUBT = "the call began, and a crash or timeout left its outcome unknown"


class Outcome(NamedTuple):
    """What work came to, and where its text is from."""

    body: Any
    origin: Origin


Work = Callable[["Step"], Awaitable[Outcome]]


class Journal(Bus):
    """A run's bus, as the record of what it has done. Resuming a run is playing its protocol over this again."""

    def __init__(self, run: str, store: Store, history: Collection[Message[Any]] = ()) -> None:
        super().__init__(run, store, history)
        self._untyped = {message.id for message in history if isinstance(message, TypedPost)}
        self.states: States | None = None  # from when a tool first asks for one
        self.rewind()

    def rewind(self) -> None:
        """Get ready for the protocol to be played from its start."""
        self.supervisor = Supervisor()
        self.claimed: dict[str, int] = {}  # how often each path has been
        self.earlier = EarlierActions(self)

    def claim(self, path: StepPath, *, unique: bool) -> StepPath:
        """Take a path for one step. If it need not be `unique`, each later use is numbered."""
        self.supervisor.refuse_if_closed()
        uses = self.claimed[path] = self.claimed.get(path, 0) + 1
        if unique and uses > 1:
            raise self.supervisor.abort(
                Halt("failed", f"the protocol used the key '{path}' twice; give each step its own")
            )
        return path.repeat(uses)

    async def once(
        self, path: StepPath, intent: Intent, work: Work, *, supervised: bool = False, protected: bool = False
    ) -> Message[Any]:
        """The outcome at a path: the recorded one, or else that of doing the work now.

        A protocol's own steps are `supervised`: none begins once the run is to stop, and a halt in one stands. One
        that is also `protected` finishes though its caller is cancelled because another step halts the run.
        """
        visited = self.earlier.visited if intent.outcome != "check" else {}  # a check has its subject's path
        if recorded := self.answer(path, intent):
            visited[path] = "recorded"
            return recorded
        visited[path] = "under way"
        try:
            doing = self._do(Step(self, path, intent), work, supervised)
            outcome = await (self.supervisor.protect(doing) if protected else doing)
        except Exception:  # but not a halt, after which the run comes back to it
            visited[path] = "done"
            raise
        visited[path] = "done"
        return outcome

    def record(self, path: StepPath, intent: Intent, write: Callable[[], Outcome]) -> Message[Any]:
        """As `once`, for a message that takes no waiting to write."""
        return self.answer(path, intent) or Step(self, path, intent).record(write())

    async def side_effect(self, work: Callable[[], Awaitable[object]]) -> None:
        """Do work that leaves no message because doing it twice is the same as once, such as a write to memory."""
        await work()

    def answer(self, path: StepPath, intent: Intent) -> Message[Any] | None:
        """The recorded outcome that settles an intent, if there is one. Halts if it answers another question."""
        outcome = self.find(intent.outcome, path)
        if not outcome or not intent.is_answered_by(outcome):
            return None
        for what, then, now in intent.mismatches(self, outcome):
            if then != now:
                raise self.supervisor.abort(Mismatch(path, f"{what}: {then} then, {now} now"))
        if self.gives_way(outcome, intent):
            return None
        return self.restored(outcome, lambda: intent.restored(self, outcome))

    def gives_way(self, outcome: Message[Any], intent: Intent) -> bool:
        """Whether a recorded message is to be written anew. What a person wrote in a fork never is."""
        return intent.supersedes(self, outcome) and not self.is_edited(outcome)

    def look_up(self, path: StepPath) -> Message[Any] | None:
        """A protocol's own record at a path. One that is a note on a step lets the protocol pass that step over."""
        if not (post := self.find("post", path)):
            return None
        self.earlier.visited.setdefault(path, "recorded")
        if note := path.note:
            self.earlier.passed_over.add(note[1])
        return self.as_posted(post)

    def restored(self, message: Message[Any], body: Callable[[], Any]) -> Message[Any]:
        """A recorded message with a typed body, as `fitting` makes it."""
        typed = self.fitting(message, body)
        return message if typed is message.body else self.retype(message, typed)

    def fitting(self, message: Message[Any], body: Callable[[], Any]) -> Any:
        """A recorded message's body, as the type that is now asked for. Halts if making that raises ValueError."""
        try:
            return body()
        except ValueError as problem:
            raise self.supervisor.abort(Mismatch(message.step, f"its reply no longer fits: {problem}")) from None

    def as_posted(self, post: Message[Any], example: Any = None) -> Message[Any]:
        """A protocol's value with the types that it was given in. `example` is what the protocol gives now."""
        if post.id not in self._untyped or not isinstance(post, TypedPost):
            return post
        self._untyped.remove(post.id)
        return self.restored(post, lambda: retyped(post.body, post.types, example))

    async def consult(
        self, path: StepPath, request: Pending, labels: Collection[str], caused_by: str, *, appeal: bool = False
    ) -> Decision:
        """A person's decision on a request. Until there is one the run waits, and holds no process.

        With `appeal`, a decision that the run then failed on is asked for again when the run is resumed.
        """
        asked = self.find("approval", path)
        if not asked or not await self.still_stands(asked, request, appeal=appeal):
            sender = request.agent
            asked = self.post("approval", path, request, sender=sender, to="user", labels=labels, caused_by=caused_by)
            asked = self.retype(asked, request.model_copy(update={"id": asked.id}))
        decided = self.find("decision", path)
        if decided and decided.caused_by == asked.id:
            decision: Decision = decided.body
            return decision
        await self.commit()
        if arrived := (await self.store.decisions(self.lease.key)).get(asked.id):
            brought = arrived.labels if isinstance(arrived, OutsideAnswer) else ()
            decision = Decision(approve=arrived.approve, reason=arrived.reason, answer=arrived.answer)
            self.post("decision", path, decision, sender="user", to=request.agent, labels=brought, caused_by=asked.id)
            return decision
        raise Halt("waiting", "it needs a person's decision")

    def labels_of_answer(self, path: StepPath) -> Collection[str]:
        """Those that the answer to this question brought. A person's brings none."""
        decided = self.find("decision", path)
        return decided.labels if decided else ()

    async def still_stands(self, asked: Message[Pending], request: Pending, *, appeal: bool) -> bool:
        """A person is asked anew if the call has changed, or the run has been cancelled since."""
        if not is_same_call(asked.body, request) or self._has_been("cancelled", since=asked):
            return False
        decided = self.find("decision", asked.step)
        if decided and decided.caused_by == asked.id:
            return not (appeal and self._has_been("failed", since=decided))
        is_reworded = request.kind == "question" and request.reason != asked.body.reason
        return not is_reworded or asked.id in await self.store.decisions(self.lease.key)

    def _has_been(self, status: str, since: Message[Any]) -> bool:
        return any(each.kind == "status" and each.body.status == status for each in self.messages[since.seq :])

    def refuse_if_cancelled(self) -> None:
        """Every commit learns of a cancellation, so nothing that is announced by one starts after it."""
        if self.lease.cancelled:
            raise Halt("cancelled", "it was cancelled")

    async def _do(self, step: Step, work: Work, supervised: bool) -> Message[Any]:
        supervisor, intent = self.supervisor, step.intent
        try:
            if supervised:
                self.refuse_if_cancelled()
                if supervisor.barred:
                    raise supervisor.barred
            if intent.commits_before:
                await step.begin()
            outcome = step.record(await work(step))
        except Halt as halt:
            if supervised:
                supervisor.halt = supervisor.halt or halt
            raise
        finally:
            if self.states:
                self.states.release(step.path)
        if intent.commits_after:
            await (self.commit_soon() if intent.may_share_commit(step.announced) else self.commit())
        return outcome


@dataclass(slots=True)
class Step:
    """Work under way at one path. Work that may take several attempts announces each, and records those that fail."""

    journal: Journal
    path: StepPath
    intent: Intent

    @property
    def announced(self) -> Message[Any] | None:
        """The announcement of its latest attempt, which may be from before a crash."""
        return self.journal.find(self.intent.announcement, self.path) if self.intent.announcement else None

    @property
    def attempt_in_doubt(self) -> Message[Any] | None:
        """The announcement of an earlier attempt that may have begun, and has no outcome."""
        announced = self.announced
        if not announced or announced.kind not in ATTEMPTS:
            return None
        if not never_began(self.journal, announced):
            return announced
        # A withdrawn attempt leaves the one before it as doubtful as it was.
        here = [message for message in self.journal.messages if message.step == self.path]
        withdrawn = {message.caused_by for message in here if is_withdrawal(message)}
        begun = (each for each in reversed(here) if each.kind == announced.kind and not is_withdrawal(each))
        return next((each for each in begun if each.id not in withdrawn), None)

    async def begin(self, *, durable: bool = False) -> None:
        """Commit all that has led to the work. If `durable`, that survives a power cut too."""
        await self.journal.commit(durable=durable)
        self.journal.refuse_if_cancelled()

    async def announce(self, body: Any, origin: Origin, *, to: str | None = None, durable: bool = False) -> None:
        """As `begin`, with a message that an attempt is about to be made."""
        journal, intent = self.journal, self.intent
        assert intent.announcement
        announced = journal.receive(intent.announcement, self.path, body, origin, to=to, caused_by=intent.caused_by)
        try:
            await self.begin(durable=durable)
        except BaseException:
            if withdrawal := intent.withdrawal(body):  # it never began, so its outcome is not in doubt
                kind, note = withdrawal
                sender = origin._replace(sender=to or origin.sender)
                journal.receive(kind, self.path, note, sender, to=intent.to, caused_by=announced.id)
            raise

    async def may_repeat(self, call: Attempt, *, acts: bool) -> str | None:
        """Why a call that is new at this path may have been made already, so that a person must allow it."""
        if acts and (source := self.journal.fork_of):
            return f"this is a fork of run {source}, which may have made the call already"
        if earlier := await self.journal.earlier.unreached(self.path, call):
            how = (
                "with these very arguments" if call.arguments and earlier.body.arguments == call.arguments else "before"
            )
            return (
                f"this run has called {earlier.body.name} {how}, at '{earlier.step}', which its crew no longer comes to"
            )
        return None

    async def settle_doubt(self, request: Pending, labels: Collection[str], *, appeal: bool = False) -> Decision | None:
        """If an earlier attempt may have taken effect, a person's word on it: make it again, or its result, or no."""
        if not (attempt := self.attempt_in_doubt):
            return None
        request = request.model_copy(update={"kind": "in_doubt", "reason": IN_DOUBT, "rule": None})
        path = self.path.request(attempt.id)
        return await self.journal.consult(path, request, labels, self.intent.caused_by, appeal=appeal)

    def record(self, outcome: Outcome) -> Message[Any]:
        """Add how an attempt ended."""
        intent, announced = self.intent, self.announced
        cause = announced.id if announced and announced.kind != "call" else intent.caused_by  # a step stays its task's
        if states := self.journal.states:
            states.note(self.path, outcome.origin.labels, cause)
        return self.journal.receive(
            intent.outcome, self.path, outcome.body, outcome.origin, to=intent.to, caused_by=cause
        )


def is_same_call(shown: Pending, request: Pending) -> bool:
    """Whether a decision on the one would be a decision on the other."""
    return (shown.tool, as_text(shown.arguments)) == (request.tool, as_text(request.arguments))
