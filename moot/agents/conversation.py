"""An agent's exchange with its model over one task, and each call in it: reserve, announce, attempt, settle."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from moot.agents.compaction import Compactor, kept
from moot.agents.drafts import Draft
from moot.agents.history import View
from moot.agents.member import Job
from moot.agents.prompts import Turns, headed, render
from moot.agents.replies import refusal_in
from moot.agents.samples import OUTSIDE, next_sample
from moot.core.digest import digest
from moot.core.errors import ModelError
from moot.core.messages import (
    Entry,
    Message,
    ModelCall,
    ModelReply,
    Quote,
    Role,
    Usage,
    as_text,
    further_calls,
    new_call,
    new_entry,
    new_usage,
    steers_in,
)
from moot.core.origins import Origin
from moot.core.paths import COMMITTING, SUMMARY
from moot.core.records import changed
from moot.core.shapes import Shape
from moot.core.storable import check_storable
from moot.journal.budget import Reservation
from moot.journal.intents import ModelIntent
from moot.journal.journal import Outcome, Step
from moot.memory.settings import Memory
from moot.models.backoff import backoff
from moot.models.failures import is_too_long
from moot.models.markup import complete_plainly
from moot.models.model import Model
from moot.models.prices import price_of
from moot.models.provider import OnText, Provider, Request, ToolSchema
from moot.models.vision import has_tool_images, refuses_images, without_images

REMINDER_LENGTH = 600
SUM_UP = (
    "Above is the earlier part of an agent's work on its task. It is about to be dropped. Write the summary that the "
    "agent will go on from: what was done, every fact, figure, name and source found that may matter, what failed, "
    "and what remains. Keep all that still matters from an earlier summary. Be brief, and do not do the task."
)
SUM_UP_HISTORY = (
    "The conversation above is about to be dropped. Write the summary that you will go on from: what the user wants "
    "and prefers, every fact, figure and name that may matter, what was done for them, and what is still open. Keep "
    "all that still matters from an earlier summary. Be brief, and do not answer the user."
)


class Conversation:
    """The turns that a model has been sent for one task. They only grow, until a compaction starts them afresh."""

    def __init__(self, job: Job, model: Model, tools: Sequence[ToolSchema], name: str, memory: Memory | None) -> None:
        self.job, self.model, self.tools, self.name = job, model, tools, name
        self.turns = 0
        self.plan = self.request = ""  # restated, with the task, in each reminder
        self._is_plan = name == COMMITTING  # which must not be reminded of an untrusted task, and is no one's answer
        self._is_aside = bool(job.path.work(f"{name}1").side_conversation) if name else False
        self.answer_in: Callable[[str], str] | None = None  # if its replies are shown to the user as they are written
        self.make: Callable[[Call], Awaitable[Outcome]] = Call.make  # a remote agent has its own
        self._summary_model = (memory.summary.model or model) if memory and memory.summary else None
        window = memory.window if memory else None
        self._compactor = Compactor(job, model, window, self if self._summary_model else None)
        self._sent: list[Entry] = []
        self._unsent: list[Entry] = []
        self._cause = job.task.id
        self._opening: list[Entry] = []  # its first prompt, as the crew writes it now
        self._last: Request | None = None  # the latest that the journal did not answer

    def add(self, role: Role, *parts: str | Quote) -> None:
        """Add a turn to the next prompt, unless it is empty."""
        if given := tuple(filter(None, parts)):
            self._unsent.append(new_entry(role=role, parts=given))

    def seen(self) -> Sequence[str | Quote]:
        """What the task is shown, as parts of a prompt."""
        return self._compactor.seen()

    def remind(self) -> None:
        """Restate the task, which a long run of tool calls has pushed far back."""
        self._unsent.append(self._reminder(notes=""))

    async def next(self, shape: Shape | None, *, may_call_tools: bool) -> Message[ModelReply]:
        """The model's next reply: from the journal if it is there, and otherwise from the model."""
        journal = self.job.journal
        self.turns += 1
        self._opening = self._opening or self._unsent
        path = self.job.path.work(f"{self.name}{self.turns}")
        intent = ModelIntent(self._cause, None, tuple(self._unsent))
        reply = await journal.once(path, intent, partial(self._ask, shape, may_call_tools))
        # The words that were really sent, which a model's thinking is bound to, even if ours have changed since.
        sent: ModelCall = journal.by_id[reply.caused_by or ""].body
        self._sent = list(sent.prompt) if sent.fresh else [*self._sent, *sent.prompt]
        self._unsent, self._cause = [], reply.id
        self.job.labels.update(reply.labels)  # it may have read an earlier run that is no longer stored
        return reply

    async def compact(self, call: Call, complaint: str = "") -> bool:
        """Shorten a call's prompt, perhaps after a provider's complaint of its length. False if nothing can go."""

        from moot.agents.memory import notes_of

        def request(entries: Sequence[Entry], view: View | None = None) -> Request:
            system, turns = self._render([*entries, *self._steering(entries)], view)
            return replace(call.request, system=system, turns=turns)

        if complaint:
            self._compactor.refused(call.request, complaint)
        before = self._whole_prompt(call)
        after = tuple(await self._compactor.compact(before, self._reminder(notes_of(self.job)), request))
        after += tuple(self._steering(after))
        shorter = request(after)
        if after == before and shorter.turns == call.request.turns:
            return False
        call.request, call.prompt, call.fresh = shorter, after, True
        return True

    def add_steers(self, call: Call) -> None:
        """Add to a call's prompt whatever people have sent that it does not show yet."""
        if not self.job.journal.steers:
            return
        before = self._whole_prompt(call)
        if late := self._steering(before):
            system, turns = self._render([*before, *late])
            call.request, call.prompt = replace(call.request, system=system, turns=turns), (*call.prompt, *late)

    def listener(self) -> OnText | None:
        """What passes on the text of one attempt as it is written, if anyone is listening."""
        job = self.job
        if not job.journal.delta_listeners or self._is_plan:
            return None
        draft = Draft(job, self.answer_in) if self.answer_in else None

        def pass_on(piece: str) -> None:
            job.journal.delta(job.task.step, job.agent, piece)
            if draft:
                draft.add(piece)

        return pass_on

    def _whole_prompt(self, call: Call) -> tuple[Entry, ...]:
        return call.prompt if call.fresh else (*self._sent, *call.prompt)

    def _steering(self, entries: Sequence[Entry]) -> list[Entry]:
        """A turn with whatever people have sent to the run that these entries do not show."""
        if self._is_aside or not self.job.journal.steers:
            return []
        unseen = self.job.steers_beyond(steers_in(entries))
        return [Entry(role="user", parts=tuple(unseen), tag="steer")] if unseen else []

    def _render(self, entries: Sequence[Entry], view: View | None = None) -> tuple[str, Turns]:
        job = self.job
        past = partial(job.session.history.turns, job.agent, has_tools=bool(self.tools), view=view)
        return render(entries, job.journal.by_id, job.session.spans, past)

    async def _ask(self, shape: Shape | None, may_call_tools: bool, step: Step) -> Outcome:
        job = self.job
        if self.turns > 1 or self.name:
            await job.journal.commit_soon()  # the last reply is paid for, and this call may have to queue
        mended = None if self._last else self._mended()
        entries = [*mended, *map(kept, self._unsent)] if mended else [*self._sent, *self._unsent]
        if self._last and self._unsent and self._unsent[0].role == "assistant":  # it only adds to the last one
            request = self._last.extended(render(self._unsent, job.journal.by_id)[1], may_call_tools, shape)
        else:
            system, turns = self._render(entries)
            request = Request(job.agent, system, turns, self.tools, may_call_tools, shape)
        call = Call(self, job, step, request, tuple(entries if mended else self._unsent), fresh=bool(mended))
        self.add_steers(call)
        if self._compactor.is_due(entries, call.request):
            await self.compact(call)
        outcome = await self.make(call)
        self._compactor.answered(call.request, outcome.body)
        self._last = call.request
        return outcome

    def _mended(self) -> list[Entry] | None:
        """What has been sent, with the instructions and the task as they are now. None if neither has changed."""
        job, messages = self.job, self.job.journal.by_id
        if not self._sent or not (job.session.crew_changed or job.journal.first(job.task).id != job.task.id):
            return None
        latest = {messages[quote.id].step: quote.id for quote in (*job.seen, Quote(id=job.task.id))}

        def renewed(part: str | Quote) -> str | Quote:
            if isinstance(part, str) or messages[part.id].kind not in ("task", "post"):
                return part
            return part.model_copy(update={"id": latest.get(messages[part.id].step, part.id)})

        system = [entry for entry in self._opening if entry.role == "system"]
        rest = [entry for entry in self._sent if entry.role != "system"]
        mended = [*system, *(entry.model_copy(update={"parts": tuple(map(renewed, entry.parts))}) for entry in rest)]
        return list(map(kept, mended)) if mended != self._sent else None

    def _reminder(self, notes: str) -> Entry:
        notes = "" if self._is_plan else notes
        parts: list[str | Quote] = [
            *(goal.model_copy(update={"limit": REMINDER_LENGTH}) for goal in self._goals()),
            f"Your plan:\n{self.plan}" if self.plan else "",
            f"Your notes:\n{notes}" if notes else "",
            self.request,
            "Go on with it.",
        ]
        return Entry(role="user", parts=tuple(filter(None, parts)), tag="reminder")

    def _goals(self) -> list[Quote]:
        if self._is_plan:
            return []
        task, messages = self.job.task, self.job.journal.by_id
        shown = [quote for quote in self.job.seen if messages[quote.id].kind == "task"]
        return [*shown, Quote(id=task.id, heading="Your task")]

    async def sum_up(self, entries: Sequence[Entry]) -> str:
        """As `Summariser.sum_up`."""
        parts = [headed(part, entry.role) for entry in entries for part in entry.parts]
        # It is shown tool output that the agent's own prompt has already lost.
        parts = [part if isinstance(part, str) else part.model_copy(update={"limit": None}) for part in parts]
        aside = self._aside([getattr(part, "id", part) for part in parts])
        aside.add("user", *self._goals(), *parts, SUM_UP)
        return await self._summary_from(aside)

    async def sum_up_history(self, history: Quote) -> str:
        """As `Summariser.sum_up_history`."""
        aside = self._aside([history.id, history.span])
        aside.add("history", history)
        aside.add("user", SUM_UP_HISTORY)
        return await self._summary_from(aside)

    def _aside(self, about: object) -> Conversation:
        assert self._summary_model
        return Conversation(self.job, self._summary_model, (), self.name + SUMMARY.format(digest(about)[:8]), None)

    async def _summary_from(self, aside: Conversation) -> str:
        reply = (await aside.next(None, may_call_tools=False)).body
        await self.job.journal.commit()
        if reply.stop == "refusal" or not reply.text.strip():
            self.job.warn(f"{self.job.agent} got no summary at '{self.job.path}', so old turns are lost")
            return ""
        return reply.text.strip()


@dataclass(slots=True)
class Call:
    """One model call, through all of its retries and fallbacks. `prompt` and `fresh` are as in `ModelCall`."""

    conversation: Conversation
    job: Job
    step: Step
    request: Request
    prompt: tuple[Entry, ...]
    fresh: bool = False

    async def make(self) -> Outcome:
        """The first answer from the conversation's model or one of its fallbacks. Raises ModelError."""
        failures: list[str] = []
        candidates = list(self.conversation.model.chain())
        for number, candidate in enumerate(candidates, 1):
            try:
                reply = await (
                    self._sampled(candidate) if self._may_share(candidate) else self._with_retries(candidate)
                )
            except ModelError as error:
                failures.append(f"{candidate.name}: {error}")
                continue
            if reply.stop == "refusal" and number < len(candidates):
                self.step.record(Outcome(reply.model_copy(update={"error": refusal_in(reply)}), self._origin()))
                await self.job.journal.commit()
                failures.append(f"{candidate.name}: {refusal_in(reply)}")
                continue
            if failures:
                self.job.warn(f"fell back to {candidate.name} after {failures[-1]}")
            return Outcome(reply, self._origin())
        raise ModelError(f"{self.job.agent} got no reply from " + "; nor from ".join(failures))

    def _may_share(self, model: Model) -> bool:
        """Whether runs may share this model's replies. One from outside is an agent, with tools and ways of its own."""
        return bool(self.job.session.samples) and model.provider != OUTSIDE

    async def _sampled(self, model: Model) -> ModelReply:
        session = self.job.session
        assert session.samples
        sample = next_sample(model, self.request, self.job.journal.today, session.samples_taken)
        if earlier := session.samples.get(sample):
            return await self._reuse(model, earlier)
        return (await self._with_retries(model)).model_copy(update={"sample": sample})

    async def _reuse(self, model: Model, reply: ModelReply) -> ModelReply:
        """The run's own budgets pay for it in full, so that the run goes as it would have gone alone."""
        job, ledger, used = self.job, self.job.session.ledger, reply.usage or Usage()
        job.journal.supervisor.refuse_if_closed()
        price = price_of(model, used.input_tokens)
        reservation = await ledger.reserve(
            job.agent, used.input_tokens, used.output_tokens, price, keep_half=False, is_paid=True
        )
        usage = self._priced(model, reply, reservation)
        ledger.settle(reservation, usage)
        if reservation.stop_if_cut:
            raise reservation.stop_if_cut()
        announcement = ModelCall(model=model.name, prompt=self.prompt, fresh=self.fresh, reserved=usage, reused=True)
        await self.step.announce(announcement, self._origin())
        ledger.spend_time(job.agent, reply.seconds)
        return reply.model_copy(update={"usage": usage})

    async def _with_retries(self, model: Model) -> ModelReply:
        job, retries = self.job, 0
        provider, limiter = await job.session.provider(model)
        if self.request.tools and not provider.sees_tools:
            job.warn(f"{model.name} is offered no tools, so {job.agent} answers without them")
        while True:
            await limiter.enter(model.concurrency or provider.default_concurrency, model.rpm)
            try:
                self.conversation.add_steers(self)  # any that came while it queued, or waited to be tried again
                request = self._for(provider)
                reply, failure = await self._attempt(provider, request)
            finally:
                limiter.leave()
            if not failure:
                return reply
            if refuses_images(failure, request):
                provider.sees_images = False
                self.step.record(
                    Outcome(reply.model_copy(update={"error": str(failure), "retry_in": 0}), self._origin())
                )
                await job.journal.commit()
                continue
            can_shorten = is_too_long(failure) and retries < model.retries
            wait = 0 if can_shorten else backoff(failure, model, retries)
            failed = reply.model_copy(update={"error": str(failure), "retry_in": wait})
            self.step.record(Outcome(failed, self._origin()))
            if wait is None:
                raise failure
            retries += 1
            await job.journal.commit()
            if can_shorten and not await self.conversation.compact(self, str(failure)):
                remedy = "shorten the task, or use a model with a larger window"
                raise ModelError(f"{failure} (nothing is left to drop; {remedy})")
            await asyncio.sleep(wait)

    def _for(self, provider: Provider) -> Request:
        """The request as this provider can read it. Raises ModelError."""
        if provider.sees_images or not self.request.size.images:
            return self.request
        readable = without_images(self.request)
        if has_tool_images(self.request):
            self.job.warn(f"{provider.model.name} cannot read images, so {self.job.agent} sees none from its tools")
        return readable

    async def _attempt(self, provider: Provider, request: Request) -> tuple[ModelReply, BaseException | None]:
        """What to record of one attempt, and what went wrong if that is no answer."""
        job, ledger, model = self.job, self.job.session.ledger, provider.model
        job.journal.supervisor.refuse_if_closed()
        estimate = request.estimate_tokens()
        limit = model.max_tokens or provider.default_max_tokens
        price = price_of(model, estimate)
        reservation = await ledger.reserve(job.agent, estimate, limit, price, keep_half=not model.max_tokens)
        announcement = new_call(model=model.name, prompt=self.prompt, fresh=self.fresh, reserved=reservation.usage)
        usage: Usage | None = None
        started = time.monotonic()
        try:
            await self.step.announce(announcement, self._origin())
            reply, failure = await self._send(provider, request, reservation)
            usage = reply.usage if failure else self._priced(model, reply, reservation)
        finally:
            seconds = time.monotonic() - started
            ledger.settle(reservation, usage)
            ledger.spend_time(job.agent, seconds)
        # A reply that only the budget cut short is no answer: with more to spend, it is asked for again.
        if reply.stop == "length" and reservation.stop_if_cut:
            failure = reservation.stop_if_cut()
        ended = changed(reply, model=model.name, usage=usage, seconds=round(seconds, 4), error=None, retry_in=None)
        return ended, failure

    async def _send(
        self, provider: Provider, request: Request, reservation: Reservation
    ) -> tuple[ModelReply, BaseException | None]:
        job, model = self.job, provider.model
        max_tokens = reservation.usage.output_tokens if reservation.binding else model.max_tokens
        request = request.limited(max_tokens) if max_tokens else request
        if max_tokens and model.reasoning_tokens >= max_tokens:
            job.warn(
                f"the budget leaves {job.agent} too few tokens for its `reasoning`, so it thinks less or not at all"
            )
        if not provider.always_waits:  # or a run could keep the loop to itself, and nothing could stop it
            await asyncio.sleep(0)
        on_text = self.conversation.listener()
        time_left, account = job.session.ledger.time_left(job.agent)
        try:
            async with asyncio.timeout(min(model.timeout, time_left)):
                return _storable(await complete_plainly(provider, request, on_text)), None
        except ModelError as error:
            return ModelReply(usage=None if error.maybe_billed else Usage()), error
        except TimeoutError:
            if account and time_left <= model.timeout:
                return ModelReply(), account.stop("seconds")
            return ModelReply(), ModelError(f"no reply within its timeout of {model.timeout:g} seconds", retry=True)

    def _priced(self, model: Model, reply: ModelReply, reservation: Reservation) -> Usage:
        reserved = reservation.usage
        if reply.usage:
            read, written = reply.usage.input_tokens, reply.usage.output_tokens
        else:
            self.job.warn(f"{model.name} reports no usage, so its tokens are upper estimates")
            read = reserved.input_tokens
            written = min(reserved.output_tokens, len(as_text([reply.text, reply.tool_calls]).encode()))
        price = price_of(model, read)
        usd = price.cost(read, written, reply.cache_read_tokens, reply.cache_write_tokens) if price else None
        over_the_estimate = read + written > reserved.tokens or (usd or 0) > (reserved.usd or 0) + 1e-12
        if reservation.binding and over_the_estimate:
            self.job.warn(
                f"an estimate fell short at '{self.job.path}': {reserved.tokens:,} tokens were reserved and "
                f"{read + written:,} were used, so the budget may be overspent"
            )
        calls = 1 + (further_calls(reply.usage) if reply.usage else 0)
        return new_usage(calls=calls, input_tokens=read, output_tokens=written, usd=usd)

    def _origin(self) -> Origin:
        return Origin.derived(self.job.agent, self.job.labels)


def _storable(reply: ModelReply) -> ModelReply:
    """Arguments that the journal could not hold count as malformed, which the model is told."""
    if not reply.tool_calls and not reply.native:
        return reply
    try:
        check_storable([reply.tool_calls, reply.native])
    except ValueError as problem:
        calls = tuple(call.model_copy(update={"arguments": f"[{problem}]"}) for call in reply.tool_calls)
        return reply.model_copy(update={"tool_calls": calls, "native": None})
    return reply
