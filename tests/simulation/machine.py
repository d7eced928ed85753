"""The operations that a history is made of. Any of them may meet a mishap."""

import asyncio
import os
import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture import engine
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test
from simulation import actors, crews, invariants
from simulation.process import Process, without_threads
from simulation.world import MARKER, MISHAPS, Run, World

from moot import Crew, CrewError, RunError

MOST_RUNS = 4
SHRINKING_SECONDS = 60  # well inside the time limit of a test
SETTINGS = settings(
    stateful_step_count=7,
    deadline=None,
    database=None,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)

counts = Counter()  # of all that this process has played, by heading and name


def mishaps_among(kinds):
    return st.sampled_from(kinds).flatmap(
        lambda kind: st.tuples(st.just(kind), st.sampled_from(range(1, MISHAPS[kind][0] + 1))) if kind else st.none()
    )


KINDS = [*MISHAPS, "kill in code"]
first_mishaps = mishaps_among([None, None, *KINDS])
mishaps = mishaps_among([*[None] * 9, *KINDS])
budgets = st.sampled_from([*[{}] * 6, {"calls": 1}, {"calls": 2}, {"calls": 4}, {"tokens": 1500}, {"tokens": 3000}])
flags = st.booleans()
START = {"crew": crews.crews(), "attach": flags, "thread": flags, "budget": budgets, "mishap": first_mishaps}
START |= {"steer_at": [(), (), (1,), (2,), (1, 2), (2, 5)]}
FORK = {"at": list(range(40)), "edit": flags, "mishap": mishaps}


def arguments_from(table):
    return st.fixed_dictionaries(
        {name: st.sampled_from(each) if isinstance(each, list) else each for name, each in table.items()}
    )


def simulate(histories, from_seed):
    """Raises what broke, with the shortest history that Hypothesis could find for it."""
    # Left alone, Hypothesis follows each history with near copies of it, and a run covers far fewer crews.
    with (
        patch.object(engine.ConjectureRunner, "generate_mutations_from"),
        patch.object(engine, "MAX_SHRINKING_SECONDS", SHRINKING_SECONDS),
    ):
        machine = seed(from_seed)(lambda: Simulation())
        run_state_machine_as_test(machine, settings=settings(SETTINGS, max_examples=histories))


class Simulation(RuleBasedStateMachine):
    """A project's folder, one process at a time, and a person who does things to its runs."""

    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.root = Path(tempfile.mkdtemp(prefix="moot-simulation-"))
        self.stack.callback(shutil.rmtree, self.root)
        self.stack.callback(os.chdir, Path.cwd())
        for each in (*without_threads(), actors.telling_the_model_its_place()):
            self.stack.enter_context(each)
        project = self.root / "project"
        (project / "out").mkdir(parents=True)
        (project / "inbox").mkdir()
        (project / "inbox/letter.md").write_text(f"words {MARKER}")
        os.chdir(project)
        self.world = World()
        self.model = actors.model_for(self.world)
        self.world.process = Process(self.world)

    def teardown(self):
        with self.stack:
            self.world.process.close()
        world = self.world
        if world.operation:
            counts["total", "histories"] += 1
        counts["checked", "model calls"] += len(world.calls)
        counts["checked", "model calls, steered"] += sum(bool(call.steers) for call in world.calls)
        counts["checked", "answers lost in a crash"] += sum(call.is_lost for call in world.calls)
        counts.update(("checked", f"effects, {effect.kind}") for effect in world.effects)
        counts["checked", "effects, approved"] += sum(effect.was_approved for effect in world.effects)
        counts["checked", "effects, repeated"] += len(world.effects) - len({(e.run, e.job) for e in world.effects})
        for run in world.runs.values():
            counts.update(("crews with", feature) for feature in crews.features(run.crew))
            messages = run.result.messages if run.result else ()
            counts.update(("checked", f"messages, {each.kind}") for each in messages if each.kind in ("steer", "state"))
            counts["checked", "messages"] += len(messages)
            counts["checked", "messages, untrusted"] += sum("untrusted" in message.labels for message in messages)

    @rule(step=st.runner().flatmap(lambda self: self.next_steps()))
    def play(self, step):
        """The one rule, since Hypothesis would give many the same weight, and switch some off for a whole history."""
        operation, arguments = step
        getattr(self, operation)(**arguments)

    def next_steps(self):
        """The operations that can be done now, with their arguments."""
        runs = self.world.runs.values()
        has_room, files = len(runs) < MOST_RUNS, sorted(str(file) for file in Path("out").glob("*.md"))
        unfinished = [run.id for run in runs if run.result.status != "done"]
        stopped = [run.id for run in runs if run.result.status == "stopped"]
        mismatched = [run.id for run in runs if run.earlier_crews and invariants.code_of(run) == "mismatch"]
        editable = [run.id for run in runs if run.id in unfinished and run.id not in mismatched]
        interrupted = any(run.result.status == "interrupted" for run in runs)
        started = [run.id for run in runs if not run.is_fork]
        requests = [(run.id, number) for run in runs for number in range(len(run.result.pending))]
        table = [  # the weight, the operation, and each argument's choices or strategy
            (6, "approve", {"request": requests, "twice": flags, "mishap": mishaps}),
            (4 if interrupted else 1, "resume", {"run": unfinished, "mishap": mishaps}),
            (6 if interrupted else 3, "edit_and_resume", {"edit": self.edits(editable), "mishap": mishaps}),
            (3, "undo_edit", {"run": mismatched, "mishap": mishaps}),
            (4, "raise_budget", {"run": stopped, "more": [20, 2, 1], "mishap": mishaps}),
            (3 if interrupted else 1, "repeat_run_id", {"run": started, "mishap": mishaps}),
            (1, "deny", {"request": requests, "mishap": mishaps}),
            (2, "steer", {"run": unfinished, "mishap": mishaps}),
            (1, "cancel", {"run": unfinished, "mishap": mishaps}),
            (3 if has_room else 0, "read_saved_file", {"file": files, "way": crews.WAYS_TO_READ}),
            (1 if has_room else 0, "fork", {"run": list(self.world.runs), **FORK}),
            (1 if files and Path.cwd().name == "project" else 0, "move_folder", {}),
            ((1 if unfinished else 3) if has_room else 0, "start", START),
        ]
        possible = {name: arguments for _, name, arguments in table if [] not in arguments.values()}
        names = [name for weight, name, _ in table if name in possible for _ in range(weight)]
        return st.sampled_from(names).flatmap(lambda name: st.tuples(st.just(name), arguments_from(possible[name])))

    def edits(self, runs):
        return [
            (run, edit, name)
            for run in runs
            for edit, names in crews.edits_of(self.world.runs[run].crew).items()
            for name in names
        ]

    # Operations

    def start(self, crew, attach, thread, budget, mishap, steer_at=()):
        labels = crew.get("task_labels")
        task = f"Find words. {MARKER}" if labels else "Find words."
        options = {"thread": "talk"} if thread else {}
        if attach and labels != []:  # which would declare the letter trusted
            options["attachments"] = ["inbox/letter.md"]
        self.begin("start", crew, task, options, budget, mishap, steer_at)

    def read_saved_file(self, way, file):
        options = {"attachments": [file]} if way == "attachment" else {}
        self.begin(f"read a saved file: {way}", crews.reader(way, file), "Find words.", options, {}, None)

    def move_folder(self):
        self.world.process.close()
        os.chdir(Path.cwd().rename(self.root / "moved"))
        self.world.process = Process(self.world)
        for run in self.world.runs.values():
            run.loaded = self.load(run.crew)
        counts["total", "operations"] += 1
        counts["operations", "move the folder"] += 1
        self.check()

    def resume(self, run, mishap):
        run = self.world.runs[run]
        self.operate("resume", run, mishap, lambda: self.world.handle(run).resume())

    def repeat_run_id(self, run, mishap):
        run = self.world.runs[run]
        self.operate("repeat the run id", run, mishap, lambda: self.arun(run, {}))

    def edit_and_resume(self, edit, mishap):
        run, edit, name = self.world.runs[edit[0]], *edit[1:]
        run.earlier_crews.append(run.crew)
        self.resume_with(crews.edited(run.crew, edit, name, run.edits), f"edit: {edit}", run, mishap)

    def undo_edit(self, run, mishap):
        run = self.world.runs[run]
        self.resume_with(run.earlier_crews.pop(), "edit: undo", run, mishap)

    def raise_budget(self, run, more, mishap):
        run = self.world.runs[run]
        limit = run.result.messages[-1].body.limit
        amount = max(int(limit.amount), run.limits.get(limit.key, 0)) + more * (500 if limit.key == "tokens" else 1)
        run.limits[limit.key] = amount
        self.operate("raise a budget", run, mishap, lambda: self.world.handle(run).resume(budget={limit.key: amount}))

    def approve(self, request, twice, mishap):
        run, request = self.pending(*request)
        run.approved.add(actors.job_asked_about(request, run))

        def decide():
            handle = self.world.handle(run)
            return handle.answer(request.id, "yes") if request.kind == "question" else handle.approve(request.id)

        async def decide_twice():
            outcomes = await asyncio.gather(decide(), decide(), return_exceptions=True)
            taken = [outcome for outcome in outcomes if not isinstance(outcome, RunError)]
            for outcome in taken:
                if isinstance(outcome, BaseException):
                    raise outcome
            assert len(taken) < 2, f"a request was decided twice: in {run.id}"
            return taken[0] if taken else None

        self.operate(f"approve: {request.kind}", run, mishap, decide_twice if twice else decide)
        if twice and request not in run.result.pending:
            self.operate("approve again", run, None, decide)

    def deny(self, request, mishap):
        run, request = self.pending(*request)
        if not request.tool or request.tool not in crews.TOOLS:  # a member or a step then has no answer
            run.excuses.add("failed")
        self.operate("deny", run, mishap, lambda: self.world.handle(run).deny(request.id))

    def steer(self, run, mishap):
        run = self.world.runs[run]
        self.operate("steer", run, mishap, lambda: self.world.steer(run))

    def cancel(self, run, mishap):
        run = self.world.runs[run]
        run.excuses.add("cancelled")
        self.operate("cancel", run, mishap, lambda: self.world.handle(run).cancel())

    def fork(self, run, at, edit, mishap):
        source = self.world.runs[run]
        message = source.result.messages[at % len(source.result.messages)]
        text = "other words" if edit and message.kind in ("reply", "tool_result") else None
        run = Run(self.new_id(), source.crew, source.loaded, source.task, {}, dict(source.limits), is_fork=True)
        run.edits, run.excuses = source.edits, source.excuses & {"failed"}
        run.steers = list(source.steers)

        async def fork():
            handle = await self.world.handle(source).fork(message.seq, edit=text, run_id=run.id)
            return await handle.result()

        self.operate("fork", run, mishap, fork)

    # How an operation is carried out

    def pending(self, run, number):
        run = self.world.runs[run]
        return run, run.result.pending[number]

    def new_id(self):
        return f"run{len(self.world.runs) + 1}"

    def load(self, crew):
        return Crew(model=self.model, **crews.with_tools(crew))

    def arun(self, run, budget):
        runtime = self.world.process.runtime
        return run.loaded.arun(run.task, run_id=run.id, budget=budget, runtime=runtime, deps=self.world, **run.options)

    def begin(self, name, crew, task, options, budget, mishap, steer_at=()):
        run = Run(self.new_id(), crew, self.load(crew), task, options, dict(budget), steer_at=steer_at)
        self.operate(name, run, mishap, lambda: self.arun(run, budget))

    def resume_with(self, crew, name, run, mishap):
        """A person whose edit is refused, as when it makes the crew unsafe, goes back to the crew that they had."""
        before = run.crew, run.loaded
        run.crew, run.loaded, run.edits = crew, self.load(crew), run.edits + 1
        if self.operate(name, run, mishap, lambda: self.world.handle(run).resume()) == "refused":
            run.crew, run.loaded = before

    def operate(self, name, run, mishap, work):
        """Do the work, start a new process if this one was killed, check everything, and return the outcome."""
        world = self.world
        world.runs[run.id] = run
        world.operation += 1
        world.expect(mishap)
        run.told, is_refused = None, False

        async def to_the_end():
            try:
                return await work()
            finally:
                if world.cancelling and not world.process.is_dead:
                    await world.cancelling
                if not world.process.is_dead:
                    await asyncio.gather(*world.steering)

        try:
            result = world.process.run(to_the_end())
        except (CrewError, RunError):
            result, is_refused = None, True
        if result and not world.cancelling:
            run.told = result.status
        if world.has_struck:
            counts["mishaps that struck", mishap[0]] += 1
        world.expect(None)
        if was_killed := world.process.is_dead:
            run.excuses.add("interrupted")
            world.process.close()
            world.process = Process(world)
        if is_refused and not run.result:
            del world.runs[run.id]
        self.check(was_killed)
        if run.result and run.result.status == "cancelled":
            run.approved.clear()
        counts["total", "operations"] += 1
        counts["operations", name] += 1
        status = run.result.status if run.result else "killed before it was stored"
        outcome = "refused" if is_refused else status
        counts["outcomes", outcome] += 1
        return outcome

    def check(self, was_killed=False):
        world = self.world
        listed, memories, counters = world.process.run(self.read_everything())
        if was_killed:
            self.note_lost_answers()
        invariants.no_action_ran_twice(world)
        invariants.no_action_ran_unapproved(world)
        invariants.plans_are_clean_and_kept(world)
        invariants.no_function_was_repeated_silently(world)
        invariants.no_call_was_paid_twice(world)
        invariants.answers_follow_their_items(world)
        invariants.untrusted_text_has_its_label(world, memories)
        invariants.steers_arrive_once_and_in_order(world)
        invariants.counters_match_their_results(world, counters)
        invariants.budgets_hold(world)
        invariants.statuses_are_true(world, listed)

    async def read_everything(self):
        world, runtime = self.world, self.world.process.runtime
        listed = {run.id: run.status for run in await runtime.runs()}
        for run in list(world.runs.values()):
            is_untouched = not any(record.run == run.id for record in (*world.calls, *world.effects))
            if run.id not in listed and not run.result and run.excuses and is_untouched:
                del world.runs[run.id]  # it was killed before it was stored
                continue
            before, run.result = run.result, await world.handle(run).result(wait=False)
            if before:
                invariants.the_past_stands(before, run.result)
        counters = {id: (await world.handle(run).states()).get("counter") for id, run in world.runs.items()}
        return listed, await runtime.memories(), counters

    def note_lost_answers(self):
        messages = [message for run in self.world.runs.values() for message in run.result.messages]
        committed = {message.body.cache_write_tokens for message in messages if message.kind == "model_reply"}
        for serial, call in enumerate(self.world.calls, 1):
            if call.is_answered and call.operation == self.world.operation and serial not in committed:
                call.is_lost = True
