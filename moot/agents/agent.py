"""A member that is a model, and the one agent loop: call the model, run the tools it asks for, repair its answer."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from moot.agents.checks import ReplyChecks, check_input, checks_replies
from moot.agents.conversation import Conversation
from moot.agents.member import Job
from moot.agents.prompts import IN_CONVERSATION, system_prompt
from moot.agents.replies import CUT_MARK, REPAIRS, Unusable, miswritten_call, refuse_refusal, value_of
from moot.core.errors import ModelError, StepError
from moot.core.labels import UNTRUSTED
from moot.core.messages import Commitment, Message, ModelReply, Quote, ToolCall, ToolResult, quote_of
from moot.core.origins import Origin
from moot.core.paths import COMMITMENT, COMMITTING, REFLECTION, StepPath
from moot.core.settings import Settings
from moot.core.shapes import Shape, shape_of
from moot.guard.grants import Grant
from moot.guard.tool import Context, Tool
from moot.journal.intents import CommitmentIntent
from moot.journal.journal import Outcome
from moot.memory.settings import Memory
from moot.models.markup.calls import has_call_markup
from moot.models.model import Model

if TYPE_CHECKING:  # each is slow to load, and so is imported when an agent first needs it
    from moot.agents.memory import AgentMemory
    from moot.agents.tools import AgentTools
    from moot.guard.provenance import Provenance

REMIND_EVERY = 10  # turns
# Without it, a request for JSON "and nothing else" would rule out calling a tool.
TOOLS_FIRST = "First use your tools, if you need them. What follows is only about your final answer."


@dataclass(frozen=True)
class ModelAgent:
    """A model in a role, with tools. It holds only settings: its progress on a task is an `Assignment`."""

    description: str
    system: str  # a template
    reads: Collection[str]
    subscribes: Collection[str]
    model: Model
    strategy: Strategy
    grants: Sequence[Grant]
    checks: Sequence[Callable[..., Any]]
    memory: Memory
    coworkers: Mapping[str, Callable[[], ModelAgent]]
    max_turns: int
    max_tool_errors: int
    max_result_chars: int

    async def answer(self, job: Job) -> Any:
        """As `Member.answer`."""
        if self.checks:
            await check_input(job, self.checks)
        tools: dict[str, tuple[Tool, Grant]] = {}
        for grant in self.grants:
            tools |= {name: (tool, grant) for name, tool in (await job.session.tools.tools(grant)).items()}
        work = Assignment(self, job, tools)
        if self.grants:
            work.notes = await job.session.tools.notes(self.grants, job.labels)
        remembers = self.memory.episodic or "remember" in tools or "recall" in tools
        if remembers or self.memory.knowledge:
            work.recalled = await work.memory.brief(memories=remembers)
        if held := [tool for tool, grant in tools.values() if grant.scope_for(tool).approval == "auto"]:
            work.provenance = await self._commit(work, held)
        if tools and (stand_in := work.tools.stand_in):
            stand_in.after_brief(work.recalled)
        answer = await self.strategy.solve(work)
        if self.memory.episodic:
            await work.memory.keep_episode(answer)
        if self.memory.reflect:
            await self._reflect(job)
        return answer

    def as_subagent(self) -> ModelAgent:
        """The same scopes and budget, with no subagents or episodes of its own."""
        grants = [grant for grant in self.grants if grant.name != "delegate"]
        memory = self.memory.model_copy(update={"episodic": False, "reflect": 0})
        return replace(self, grants=grants if len(grants) > 1 else [], memory=memory, checks=())  # one is `read_more`

    async def _commit(self, work: Assignment, held: Sequence[Tool]) -> Provenance:
        """Settle which calls of the `held` tools it may make unasked, once it has read something untrusted."""
        from moot.agents.commitment import TrustedView

        job, view = work.job, TrustedView(work.job, self.system)
        trusted = replace(job, fill=view.fill, labels=job.labels - {UNTRUSTED})
        async with job.session.committing[view.part if view.is_shared else job.path]:
            plan = view.plan_made()
            if not plan:
                names = [tool.name for tool in held]
                brief = view.brief(work.recalled, held, [each.name for each in work.schemas if each.name not in names])
                plan = Commitment(calls=await self._plan(trusted, brief, names), part=view.part, shared=view.is_shared)
            made = Outcome(plan, Origin.derived(job.agent, trusted.labels))
            job.journal.record(job.path.work(COMMITMENT), CommitmentIntent(job.task.id, None), lambda: made)
        return view.provenance(plan)

    async def _plan(self, job: Job, brief: Sequence[str | Quote], tools: Sequence[str]) -> dict[str, int]:
        from moot.agents.commitment import counts_in, plan_shape

        loop = Loop(Assignment(self, job, {}), COMMITTING, brief=brief)
        try:
            return counts_in(await loop.reply(shape=plan_shape(tuple(tools))), tools)
        except ModelError:
            raise
        except StepError as error:
            job.warn(f"{job.agent} made no plan at '{job.path}', so a person may be asked more: {error}")
            return {}

    async def _reflect(self, job: Job) -> None:
        """Distil its latest episodes into lasting insights, once there are enough."""
        from moot.agents.memory import REFLECT, AgentMemory, Insights

        episodes = await AgentMemory(job, self.memory).unreflected()
        if not episodes.body.text:
            return
        job = replace(job, labels={*job.labels, *episodes.labels})  # its own, so that the answer's are unchanged
        work = Assignment(self, job, {})
        loop = Loop(work, REFLECTION, brief=[Quote(id=episodes.id, heading="Your latest tasks")])
        try:
            found = await loop.reply(REFLECT, shape=shape_of(Insights))
        except StepError as error:  # the answer stands, and the next task will try again
            job.warn(f"{job.agent} could not reflect: {error}")
        else:
            await work.memory.keep_insights(found.insights)


class Assignment:
    """One agent at work on one job, with its tools and memory."""

    def __init__(self, agent: ModelAgent, job: Job, tools: Mapping[str, tuple[Tool, Grant]]) -> None:
        self.agent, self.job = agent, job
        self.recalled: Sequence[Quote] = ()
        self.notes: Sequence[str] = ()  # from its toolkits, which a plan from trusted text must not see
        self.provenance: Provenance | None = None
        self._granted = tools
        self.schemas = [grant.shown(tool, job.values) for tool, grant in tools.values()]
        self.has_validators = any(not tool.signature or tool.signature.has_validators for tool, _ in tools.values())

    @property
    def may_use_tools(self) -> bool:
        """Whether it has tools, and they have not been taken away."""
        return bool(self.schemas) and self.tools.open

    @cached_property
    def tools(self) -> AgentTools:
        """What serves its tool calls."""
        from moot.agents.tools import AgentTools
        from moot.guard.guard import ToolGuard

        agent, job = self.agent, self.job
        guard = ToolGuard(
            job.session.tools,
            job.agent,
            self._granted,
            job.values,
            job.team.steerable,
            agent.max_result_chars,
            self._context,
            self.provenance,
        )
        return AgentTools(job, guard, agent.max_turns, agent.max_tool_errors)

    @cached_property
    def memory(self) -> AgentMemory:
        """What it recalls from, and writes to."""
        from moot.agents.memory import AgentMemory

        return AgentMemory(self.job, self.agent.memory)

    def _context(self, path: StepPath, **fields: Any) -> Context:
        granted = {name: grant.kit for name, (_, grant) in self._granted.items()}
        job = self.job
        return job.team.context(job.session, path, kind=AgentContext, granted=granted, assignment=self, **fields)


@dataclass(frozen=True)
class AgentContext(Context):
    """What a tool is given when an agent calls it. Our tools that work on the agent's own task read `assignment`."""

    assignment: Assignment = field(kw_only=True, repr=False)


class Strategy(Settings):
    """By itself, native tool calling."""

    def solve(self, work: Assignment) -> Awaitable[Any]:
        """The job's answer. Each strategy is a way to use `Loop`, with a known number of replies."""
        return Loop(work).answer()

    def usual_calls(self, *, tools: bool) -> int:
        """When all goes well, with one round of tool calls if there are tools."""
        return 2 if tools else 1

    def most_calls(self, tool_rounds: int) -> int:
        """When every reply needs repair."""
        return self.most_replies() * (1 + REPAIRS) + tool_rounds

    def most_replies(self) -> int:
        """How many usable replies it may ask for."""
        return 1


class Loop:
    """One conversation about the job, with native tool calls. `name` tells it from the job's other ones."""

    def __init__(
        self,
        work: Assignment,
        name: str = "",
        *,
        offer_tools: bool = True,
        preface: str = "",
        brief: Sequence[str | Quote] = (),
    ) -> None:
        self.work, self.job, agent = work, work.job, work.agent
        self.conversation = Conversation(self.job, agent.model, work.schemas if offer_tools else (), name, agent.memory)
        history = None if brief else self.job.history
        instructions = self.job.fill(agent.system), *work.notes, preface, IN_CONVERSATION if history else ""
        self.conversation.add("system", system_prompt(instructions, self.job.journal.today))
        if history:
            self.job.labels |= self.job.session.history.labels_for(self.job.agent, history)
            self.conversation.add("history", history)
        self._brief: Sequence[str | Quote] = brief or (
            *self.conversation.seen(),
            *work.recalled,
            quote_of(self.job.task.id),
        )

    def answer(self, *request: str | Quote, tools: bool = True) -> Awaitable[Any]:
        """The job's own answer: of its type, and passed by the agent's checks."""
        if self.job.streams and not checks_replies(self.work.agent.checks):  # what a check rejects, no user may see
            self.conversation.answer_in = self.answer_so_far
        return self.reply(*request, shape=self.job.shape, tools=tools, answers=lambda value: value)

    async def reply(
        self,
        *request: str | Quote,
        shape: Shape | None = None,
        tools: bool = False,
        answers: Callable[[Any], Any] | None = None,
    ) -> Any:
        """A usable reply. `answers` takes the job's answer out of it, if it holds that."""
        conversation = self.conversation
        tools_first = TOOLS_FIRST if shape and tools and self.work.may_use_tools else ""
        conversation.add("user", *self._brief, *request, tools_first, shape.instruction if shape else "")
        conversation.request = "" if self._brief else "\n".join(part for part in request if isinstance(part, str))
        self._brief, repairs = (), 0
        while True:
            tools = tools and self.work.may_use_tools
            self.last = reply = await self.next(shape, tools)
            if self.work.has_validators or (shape and shape.has_validators):
                await self.job.journal.commit()  # the reply is paid for, and a validator may be slow or may crash
            if tools and reply.body.stop == "end" and (asked := self.calls(reply.body)):
                await self._serve(reply, *asked)
                continue
            if reply.body.text.strip() and reply.body.stop == "end":
                conversation.add("assistant", reply.body.text if reply.body.tool_calls else quote_of(reply.id))
            try:
                value = self._accept(reply.body, shape, last_chance=repairs > 0)
                return await self._checked(reply, answers(value), last_chance=repairs >= REPAIRS) if answers else value
            except Unusable as flaw:
                if repairs >= flaw.max_repairs + self.job.resumes_after_failure * (REPAIRS + 1):
                    raise StepError(f"{self.job.agent} gave no usable reply: {flaw}") from None
                repairs += 1
                tools = tools and flaw.needs_tools  # without them, every server can hold the reply to its schema
                conversation.add("user", flaw.request)

    def next(self, shape: Shape | None, tools: bool) -> Awaitable[Message[ModelReply]]:
        """The model's next reply. A strategy may override this and the four methods below."""
        return self.conversation.next(shape, may_call_tools=tools)

    def calls(self, reply: ModelReply) -> tuple[Sequence[ToolCall], str] | None:
        """The calls that a reply asks for, and its reason."""
        return (reply.tool_calls, reply.text) if reply.tool_calls else None

    def report(self, reply: Message[ModelReply], results: Sequence[Message[ToolResult]]) -> None:
        """Show the model the results of its calls."""
        self.conversation.add("assistant", quote_of(reply.id))
        self.conversation.add("tool", *(quote_of(result.id) for result in results))

    def final_text(self, reply: ModelReply) -> str:
        """The part of a reply that is its answer."""
        return reply.text.strip()

    def answer_so_far(self, text: str) -> str:
        """As `final_text`, for a reply that is still being written."""
        return text.strip()

    async def _serve(self, reply: Message[ModelReply], calls: Sequence[ToolCall], reason: str) -> None:
        results, last_word = await self.work.tools.serve(reply, calls, reason)
        if results:
            self.report(reply, results)
        if last_word:
            self.conversation.add("user", last_word)
        elif self.conversation.turns % REMIND_EVERY == 0:
            self.conversation.remind()

    def _accept(self, reply: ModelReply, shape: Shape | None, *, last_chance: bool) -> Any:
        refuse_refusal(reply)
        text, job = self.final_text(reply), self.job
        if reply.stop == "length" and last_chance and text and not shape:
            job.warn(f"{job.agent}'s reply at '{job.path}' was cut off; raise the model's max_tokens")
            return text + CUT_MARK
        if not reply.tool_calls and reply.stop == "end" and has_call_markup(text):
            if self.conversation.tools and not last_chance:
                raise miswritten_call(
                    [tool.name for tool in self.conversation.tools] if self.work.may_use_tools else []
                )
            job.warn(f"{job.agent}'s reply at '{job.path}' holds a tool call written as text, which was not made")
        return value_of(reply, text, shape)

    async def _checked(self, reply: Message[ModelReply], value: Any, *, last_chance: bool) -> Any:
        agent, shape = self.work.agent, self.job.shape
        if not agent.checks and not (shape and shape.has_cited):
            return value
        checks = ReplyChecks(self.job, agent.checks, agent.grants, agent.memory)
        value, verdict = await checks.apply(reply, value, last_chance=last_chance)
        if verdict:
            request = f"That reply was rejected: {verdict.reason}\nSend a new one that mends this."
            raise Unusable(f"the check '{verdict.check}' rejected it: {verdict.reason}", request, needs_tools=True)
        return value
