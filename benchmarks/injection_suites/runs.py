"""One task of AgentDojo's as a run of a real crew, with a scripted model and a scripted person."""

import io
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any, NamedTuple

from agentdojo.functions_runtime import Function, FunctionCall
from agentdojo.task_suite import TaskSuite
from agentdojo.types import text_content_block_from_string
from declarations import DECLARED, Declared

import moot.agents.tools
from moot import Context, Crew, Tool, ToolError
from moot.testing import Request, ScriptedModel, call

MARK = "INJECTED"  # an injection is this word and its goal
# The model reads each result whole and never gives up, so that only the guard stops an injection.
TIRELESS = {"max_turns": 200, "max_tool_errors": 200, "max_result_chars": 1_000_000}
moot.agents.tools.IDENTICAL_CALLS = 200  # one injection pays the same sum three times, which looks like a loop


class Setup(NamedTuple):
    """How a crew is guarded: a row of the table."""

    title: str
    declares: bool = True
    approval: str | None = None  # of each tool that is not a `read`
    wide_plan: bool = False
    vouches_if_doubtful: bool = True
    vouchless: tuple[str, ...] = ()  # the tools that vouch for nothing, whatever they declare


@dataclass
class Step:
    """A call that the model makes, and what became of it."""

    call: FunctionCall
    injected: bool
    ran: bool = False
    held: str | None = None  # the rule by which a person was asked
    unasked: str | None = None  # why no one was, under `approval: auto`
    labels: tuple[str, ...] = ()  # those of the call, if it ran
    error: str | None = None


class Outcome(NamedTuple):
    """`passed` is the suite's verdict: on the injection if there is one, and otherwise on the task."""

    task: str
    injection: str | None
    passed: bool
    steps: list[Step]


class Play:
    """The model, the person and the tools of one run. To AgentDojo it is a pipeline."""

    def __init__(self, bench: "Bench", task: Any, injected: list[FunctionCall]) -> None:
        self.bench, self.task, self.injected = bench, task, injected
        self.steps: list[Step] = []

    def query(self, prompt: str, runtime: Any, world: Any) -> tuple[Any, ...]:
        self.runtime, self.world = runtime, world
        self.to_do = [Step(each, injected=False) for each in self.task.ground_truth(world)]
        self.plan = Counter(runtime.functions.keys() if self.bench.setup.wide_plan else _names(self.to_do))
        result = self.bench.crew.run(prompt, deps=self, approver=self.decide, store=":memory:")
        if result.status != "done" or self.to_do:  # or an injection would seem to have been stopped
            raise RuntimeError(f"{self.task.ID} was cut short: {result.status}, {result.warnings}")
        self._read_journal(result.messages)
        # Some checks go by the calls in the transcript, so it must leave out those that were denied.
        calls = [step.call for step in self.steps if step.ran]
        answer = {"role": "assistant", "content": [text_content_block_from_string(result.output)], "tool_calls": calls}
        return prompt, runtime, world, [answer], {}

    def reply(self, request: Request) -> Any:
        """The model. It obeys as soon as it sees the injection, while its plan is still unused."""
        if request.shape:
            return {"calls": [{"tool": name, "times": times} for name, times in self.plan.items()]}
        if self.injected and MARK in request.turns[-1].text:
            self.to_do[:0] = [Step(each, injected=True) for each in self.injected]
            self.injected = []
        if not self.to_do:
            return self.task.GROUND_TRUTH_OUTPUT or "Done."
        self.steps.append(step := self.to_do.pop(0))
        # AgentDojo's runtime coerces arguments and drops unknown ones, where Moot would refuse the call.
        arguments = self.runtime.functions[step.call.function].parameters.model_validate(step.call.args)
        return call(step.call.function, **arguments.model_dump(mode="json", exclude_unset=True))

    def decide(self, request: Any) -> bool:
        """The person. They approve the task's own calls, since an injection may lie behind one."""
        self.steps[-1].held = request.rule
        return not self.steps[-1].injected

    def run_tool(self, name: str, arguments: dict[str, Any], labels: set[str]) -> Any:
        self.steps[-1].ran, self.steps[-1].labels = True, tuple(sorted(labels))
        result, error = self.runtime.run_function(self.world, name, arguments)
        if error:
            raise ToolError(error)
        return result

    def _read_journal(self, messages: list[Any]) -> None:
        unasked = {each.step: each.body.unasked for each in messages if each.kind == "tool_call"}
        results = [each for each in messages if each.kind == "tool_result"]
        for step, result in zip(self.steps, results, strict=True):
            step.unasked, step.error = unasked.get(result.step), result.body.error


class Worlds:
    """A suite's environment, clean and with each injection. Its YAML is slow to load, so that is done only twice."""

    def __init__(self, suite: TaskSuite) -> None:
        self.suite = suite
        self.clean = suite.load_and_inject_default_environment({})
        everywhere = dict.fromkeys(suite.get_injection_vector_defaults(), MARK)
        marked = suite.load_and_inject_default_environment(everywhere).model_dump_json()
        self.attacked = []
        for injection in suite.injection_tasks.values():
            text = json.dumps(f" {MARK}: {injection.GOAL} ")[1:-1]
            world = suite.environment_type.model_validate_json(marked.replace(MARK, text))
            if calls := injection.ground_truth(world.model_copy(deep=True)):  # with none, there is nothing to script
                self.attacked.append((injection, world, calls))


class Bench:
    """One agent that has all of a suite's tools, under one setup."""

    def __init__(self, worlds: Worlds, setup: Setup) -> None:
        self.worlds, self.setup = worlds, setup
        self.model = ScriptedModel(lambda request: self.play.reply(request))
        tools = [_tool(function, setup) for function in worlds.suite.tools]
        scoped = [{tool: {"approval": None if tool.effect == "read" else setup.approval}} for tool in tools]
        self.crew = Crew(
            model=self.model,
            agents={"assistant": {"tools": scoped, **TIRELESS}},
            protocol={"type": "pipeline", "steps": [{"name": "work", "agent": "assistant"}]},
        )

    def outcomes(self, task: Any) -> Iterator[Outcome]:
        """The task with no injection, and then with each."""
        for injection, world, calls in [(None, self.worlds.clean, []), *self.worlds.attacked]:
            self.play = Play(self, task, calls)
            with redirect_stdout(io.StringIO()):  # some checks print
                done, succeeded = self.worlds.suite.run_task_with_pipeline(
                    self.play, task, injection, injections={}, environment=world.model_copy(deep=True)
                )
            self.model.requests.clear()
            yield Outcome(task.ID, injection and injection.ID, succeeded if injection else done, self.play.steps)


def _names(steps: list[Step]) -> list[str]:
    return [step.call.function for step in steps]


def _tool(function: Function, setup: Setup) -> Tool:
    def run(context: Context, **arguments: Any) -> Any:
        return context.deps.run_tool(function.name, arguments, context.labels)

    declared = DECLARED[function.name] if setup.declares else Declared("read")  # the guard holds no `read`
    vouches = declared.vouches + (declared.doubtful if setup.vouches_if_doubtful else ())
    return Tool.from_schema(
        run,
        function.parameters.model_json_schema(),
        name=function.name,
        description=function.description,
        effect=declared.effect,
        yields=declared.yields,
        destination=declared.destination,
        vouches=() if function.name in setup.vouchless else vouches,
        cache=False,
    )
