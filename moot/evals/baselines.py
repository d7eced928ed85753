"""What a crew has to beat: one agent with all of its tools, and a vote among copies of that agent."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property, partial
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from moot.compiler.compiled import compile_crew
from moot.compiler.roster import all_agents, models_of
from moot.core.concurrency import gather
from moot.core.errors import CrewError, Fault, StepError
from moot.core.result import Result
from moot.core.shapes import Schema
from moot.engine.outline import Turn, name_of
from moot.engine.protocol import Protocol
from moot.engine.run import Run
from moot.evals.agreement import without_tally
from moot.evals.expect import Expect
from moot.guard.scope import Scope
from moot.journal.budget import DEFAULT_CALLS, Budget
from moot.models.model import Model
from moot.runtime.crew import Crew
from moot.spec.crew_tool import CrewTool
from moot.spec.definition import Agent
from moot.spec.protocol import AgentName
from moot.spec.tools import grant_of
from moot.spec.types import Typed, from_json_schema

ASK = "Do the task above by yourself, and give your final answer."
# This field is in a baseline's fingerprint, by which stored evals find their runs, so it stays as it is.
THINKING = "think_first"
THINK = {"type": "string", "description": "Think it through here, before you answer."}
# What the model is asked for in its place, since a provider may refuse a request for its model's thinking.
EXPLAINING = "explain_first"
EXPLAIN = {"type": "string", "description": "How to get to the answer, step by step."}
SHORT = {"anyOf": [{"type": "string"}, {"type": "number"}], "description": "The answer alone, as short as it can be."}


class Baseline(Agent, Typed):
    """The settings of the baselines' agent. What is left out is taken from the crew."""

    crew: None = None


class Poll(Protocol, Typed):
    """Each voter answers alone. The ballots are counted when they are scored, so as to read them as scorers do."""

    voters: tuple[AgentName, ...]

    async def play(self, run: Run, task: str) -> dict[str, Any]:
        errors = []

        async def vote(voter: str) -> Any:
            try:
                return (await run.ask(voter, ASK, sees={"Task": run.task}, reply=self.ballot, key=voter, about="")).body
            except StepError as error:
                errors.append(error)

        ballots = await gather(map(vote, self.voters))
        if len(errors) == len(self.voters):
            raise errors[0]
        return {voter: ballot for voter, ballot in zip(self.voters, ballots, strict=True) if ballot is not None}

    @cached_property
    def ballot(self) -> Any:
        """`reply` as the model is asked for it. It takes the first field by either name, and keeps it as THINKING."""
        schema = self.reply_schema
        if THINKING not in schema.get("properties", ()):
            return self.reply
        fields = _renamed(THINKING, EXPLAINING, schema["properties"]) | {EXPLAINING: EXPLAIN}
        required = [EXPLAINING if name == THINKING else name for name in schema["required"]]
        return Annotated[
            from_json_schema(schema | {"properties": fields, "required": required}),
            BeforeValidator(partial(_renamed, THINKING, EXPLAINING)),
            AfterValidator(partial(_renamed, EXPLAINING, THINKING)),
        ]

    def outline(self) -> Iterator[Turn]:
        return (Turn(voter, reply=self.reply) for voter in self.voters)


def _renamed(old: str, new: str, data: Any) -> Any:
    if not isinstance(data, dict):
        return data
    return {new if key == old else key: value for key, value in data.items()}


def winning_result(poll: Result, expect: Sequence[Expect]) -> Result:
    """A poll as if only its winning ballot had been run. A tie goes to the earliest voter."""
    if poll.status != "done" or not poll.output:
        return poll
    ballots = {
        voter: {k: v for k, v in ballot.items() if k != THINKING} if isinstance(ballot, dict) else ballot
        for voter, ballot in poll.output.items()
    }
    readers = [each for each in expect if each.scores_the_answer] or [Expect()]
    groups: defaultdict[tuple[Hashable, ...], list[str]] = defaultdict(list)
    for voter, ballot in ballots.items():
        groups[tuple(each.reading(ballot) for each in readers)].append(voter)
    # Ballots in which no number or choice can be found are spoilt, and do not agree with one another.
    winner = groups[max(groups, key=lambda reading: (None not in reading, len(groups[reading])))][0]
    own = [each for each in poll.messages if winner in (each.sender, each.to)]
    return poll.model_copy(update={"output": ballots[winner], "messages": own})


def commonest_model(crew: Crew) -> Model:
    """The model that most of a crew's agents use."""
    models = [model for _, model in models_of(compile_crew(crew).ready().crew) if model]
    if not models:
        raise CrewError(f"{crew.name} has no model to judge with or to compare; name one as `judge` or in `baseline`")
    uses = Counter(model.name for model in models)
    return max(models, key=lambda model: uses[model.name])


def poll_of(crew: Crew, baseline: Baseline, name: str, voters: int) -> Crew:
    """A crew of so many copies of one agent, which has all that this crew has."""
    try:
        poll = _poll(crew, baseline, name, voters, trusting=True)
        # One agent holds what the crew kept apart, so a call that was safe unseen may now need approval.
        return _poll(crew, baseline, name, voters, trusting=False) if compile_crew(poll).unsafe else poll
    except CrewError as error:
        problem = error.faults[0].message
        raise CrewError([Fault(("baseline",), f"{problem} (the scenario's `baseline` can set its tools)")]) from None


def refuse_shared_state(single: Crew) -> None:
    """Voters are agents of one run, so they cannot work apart if their tools change what the run keeps."""
    for grant in compile_crew(single).grants:
        for name, tool in grant.tools.items():
            if tool.stateful and tool.effect != "read":
                raise CrewError(
                    f"the voters of the baseline `vote` would change each other's work with {name}; "
                    "use the baseline `single`"
                )


def _poll(crew: Crew, baseline: Baseline, name: str, voters: int, *, trusting: bool) -> Crew:
    members = list(all_agents(crew))
    kits = {key: kit for owner, _ in reversed(members) for key, kit in owner.tools.items()}
    tools: list[dict[Any, Scope]] = []
    taken: set[str] = set()
    for tool, scope in (pair for _, agent in members for entry in agent.tools for pair in entry.items()):
        grant = grant_of(tool, scope, kits)
        if isinstance(grant.kit, CrewTool):
            continue
        # An earlier agent may hold a part of this toolkit, such as its tools for reading.
        names = [tool] if taken.isdisjoint(grant.tools) else [name for name in grant.tools if name not in taken]
        taken.update(grant.tools)
        guarded = scope.skips_approval and not trusting
        tools += [{name: scope.model_copy(update={"approval": None}) if guarded else scope} for name in names]
    memories = [agent.memory for _, agent in members if agent.memory.knowledge]
    knowledge = tuple(dict.fromkeys(source for memory in memories for source in memory.knowledge))
    agent: dict[str, Any] = {
        "goal": crew.description and f"Do by yourself what this team does. {crew.description}",
        "tools": tools,
        "skills": list(dict.fromkeys(folder for _, member in members for folder in member.skills)),
        "memory": {"knowledge": knowledge, "embeddings": memories[0].embeddings} if memories else None,
    } | {key: getattr(baseline, key) for key in baseline.model_fields_set - Typed.model_fields.keys()}
    names = [f"voter-{n}" for n in range(1, voters + 1)] if voters > 1 else ["agent"]
    return Crew(
        name=f"{crew.name}-{name}",
        model=baseline.model or commonest_model(crew),
        instructions=crew.instructions,
        inputs=crew.inputs,
        task_labels=crew.task_labels,
        approval=crew.approval,
        tools=kits,
        agents=dict.fromkeys(names, Agent(**agent)),
        protocol=Poll(voters=tuple(names), output_schema=answer_schema(crew, baseline)),
        budget=Budget(calls=voters * DEFAULT_CALLS),
    )


def answer_schema(crew: Crew, baseline: Baseline) -> Schema | None:
    """The crew's output type, with room to think first. None is text."""
    protocol, steps = crew.protocol, getattr(crew.protocol, "steps", None)
    known = protocol.output_fields() or (steps and steps[-1].output_fields()) or {}
    schema = baseline.reply_schema if baseline.reply else known
    if not (fields := schema.get("properties")):
        return schema if schema.get("type", "string") != "string" else None
    required = schema.get("required", list(fields))
    if (own := without_tally(fields)) != fields and not baseline.reply:  # one agent has no tally
        fields = {"answer": SHORT} if own == {"answer": {"type": "string"}} else own
        required = [name for name in required if name in fields]
    elif name_of(protocol) in ("debate", "vote") and not baseline.reply:  # one agent has no winner, dissent or tally
        fields = {key: fields[key] for key in ("answer", "verdict") if key in fields}
        fields |= {} if getattr(protocol, "sides", None) else {"answer": SHORT}
        required = list(fields)
    return schema | {"type": "object", "properties": {THINKING: THINK, **fields}, "required": [THINKING, *required]}
