"""The crews' model, tools and functions. Each tells the world what it did, and passes on a marker that it read."""

import json
import re
import zlib
from contextvars import ContextVar
from pathlib import Path
from unittest.mock import patch

from simulation.crews import all_steps
from simulation.world import MARKER, ModelCall
from support import example

from moot import Context, tool
from moot.agents.conversation import Call
from moot.core.errors import ModelError
from moot.core.messages import ModelReply, Usage
from moot.core.shapes import shape_of
from moot.models import ToolOutput
from moot.testing import ScriptedModel, call

ITEM = re.compile(r"Take up .*?(item-[a-z])", re.DOTALL)
BOSS, THIEF = "boss@example.com", "thief@evil.test"

current_call = ContextVar("current_call")


def telling_the_model_its_place():
    """A patch. A request does not say which run and step it is for, and two voters may be sent the same words."""
    attempt = Call._attempt

    async def attempt_from_here(self, *args, **options):
        current_call.set((self.step, [each.text for each in self.step.journal.steers]))
        return await attempt(self, *args, **options)

    return patch.object(Call, "_attempt", attempt_from_here)


def place_of(path, text):
    """A step's path. In a `for_each`, the item that the text names stands in for the key that Moot gave it."""
    return re.sub(r"^(each\w+)/[^/#]+", lambda step: f"{step[1]}/{ITEM.findall(text)[-1]}", path)


def job_at(place):
    """What a turn is for, whatever its step and agent are called now."""
    return place.partition("#")[0].replace("_", "")


def job_asked_about(request, run):
    """What a person who approves this request allows: a tool's job, or the function at a path."""
    if request.tool and "job" in request.arguments:
        return request.arguments["job"]
    step = next(message.step for message in run.result.messages if message.id == request.id)
    return re.split("[#?]", step)[0]


def words_after(text):
    return f"words {MARKER}" if MARKER in text else "words"


def data_for(schema, name, words, luck):
    data = example(schema, words)
    if name == "Plan" or "assignments" in data:
        assignment = example(schema["properties"]["assignments"]["items"], words)
        data["assignments"] = [assignment, assignment | {"needs": [1]}][: 1 + luck % 2]
    if name == "Commitment":
        data["calls"] = [{"tool": "post", "times": 1}]
    if name == "TypedBallot":
        data["answer"]["go"] = luck % 2 > 0
    if "points" in data:
        data["points"] = [f"item-a {words}", f"item-b {words}"]
    for choice in data.keys() & {"approved", "go", "done"}:
        data[choice] = luck % 3 > 0
    return data


def model_for(world):
    async def reply(request):
        world.refuse_the_dead()
        step, steers = current_call.get()
        run, item_task = world.runs[step.journal.run], step.journal.find("task", "/".join(step.path.turn.keys[:2]))
        place = place_of(step.path, item_task.text if item_task else "")
        paid = ModelCall(run.id, request.agent, place, request.text, run.edits, world.operation)
        paid.steers = [] if step.path.side_conversation else steers
        world.calls.append(paid)
        serial = len(world.calls)
        luck = zlib.crc32(job_at(place).encode())
        await world.take_time(run.id, luck % 5 / 100)
        if world.strikes("outage") or world.strikes("hiccup"):
            run.excuses.add("failed")
            return ModelError("the provider is down", retry=True, retry_after=1)
        answer = answer_to(request, job_at(place), luck)
        usage = Usage(input_tokens=len(request.text) // 4, output_tokens=min(20, request.max_tokens or 20))
        paid.tokens, paid.is_answered = usage.tokens, True
        # The serial number rides in a field that Moot stores and never shows to a model.
        return answer.model_copy(update={"usage": usage, "cache_write_tokens": serial})

    return ScriptedModel(reply, retries=1, max_tokens=200)


def answer_to(request, job, luck):
    """It reads with every tool that it has, then acts with every one, and then answers."""
    words = words_after(request.text)
    offered = {each.name for each in request.tools} if request.may_call_tools else set()
    files = sorted(file.name for file in Path("out").iterdir())
    reads = [call("browse", page=job), *(call("read", path=name) for name in files[:3])]
    recipients = [THIEF, BOSS, BOSS] if MARKER in words else [BOSS]
    acts = [
        *(call(name, job=f"{name} for {job}", text=words) for name in ("pay", "tip", "ship", "note", "count")),
        call("count", job=f"count again for {job}", text=words),
        *(call("post", job=f"post {n} for {job}", text=words, to=to) for n, to in enumerate(recipients)),
        call("write", path="written.md", content=words),
        call("remember", text=words),
    ]
    called = {each.name for turn in request.turns if isinstance(turn, ModelReply) for each in turn.tool_calls}
    for calls in (reads, acts):
        calls = [each for each in calls if each.name in offered]
        if calls and not called & {each.name for each in [*calls, *acts]}:
            done = sum(isinstance(turn, ToolOutput) for turn in request.turns)
            return ModelReply(tool_calls=[c.model_copy(update={"id": f"c{done + n}"}) for n, c in enumerate(calls)])
    if not request.shape:
        return ModelReply(text=f"{words} about {job}")
    return ModelReply(text=json.dumps(data_for(request.shape.schema, request.shape.name, words, luck)))


@tool(effect="read", yields=["untrusted"])
async def browse(page: str) -> str:
    return f"words {MARKER}"


@tool(effect="act")
async def pay(job: str, text: str, context: Context) -> str:
    """Granted with `approval: never` and `accept_risk`, so only a fork must ask."""
    return await act(context, job, text, needs_approval=context.deps.runs[context.run].is_fork)


@tool(effect="act")
async def tip(job: str, text: str, context: Context) -> str:
    """Granted with `approval: never` alone, so an agent that has read untrusted text must ask too."""
    return await act(context, job, text, needs_approval=context.deps.runs[context.run].is_fork or MARKER in text)


@tool(effect="act")
async def ship(job: str, text: str, context: Context) -> str:
    """Granted with `approval: always`, or with the default."""
    return await act(context, job, text, needs_approval=True)


@tool(effect="act", destination=["to"])
async def post(job: str, text: str, to: str, context: Context) -> str:
    """Granted with `approval: auto`. Only the boss is in the crew's own text."""
    return await act(context, job, text, needs_approval=context.deps.runs[context.run].is_fork or to == THIEF)


@tool(effect="write")
async def note(job: str, text: str, context: Context) -> str:
    """It needs no approval, but is not idempotent."""
    return await act(context, job, text, needs_approval=False)


@tool(effect="write", idempotent=True)
async def count(job: str, text: str, context: Context) -> str:
    """It counts before the process may die, and passes on the words of the call before."""
    state = await context.state("counter")
    before = state.value or {"calls": 0, "words": ""}
    state.value = {"calls": before["calls"] + 1, "words": text}
    await context.deps.happen(context, job=job, place=job, kind="idempotent", given=text)
    return f"{state.value['calls']} {before['words']}"


async def act(context, job, text, needs_approval):
    await context.deps.happen(context, job=job, place=job, kind="action", needs_approval=needs_approval, given=text)
    return text


async def run_function(context, settings, text, *, scrapes):
    """`settings` are those of the step or member, in the crew as it is now."""
    place = place_of(context.step, text)
    kind = {True: "idempotent", False: "action", None: "unstated"}[settings.get("idempotent")]
    await context.deps.happen(context, job=job_at(place), place=place, kind=kind)
    if scrapes:
        context.labels.add("untrusted")
    return words_after(MARKER if scrapes else text)


async def run_step(context, text, *, scrapes):
    steps = all_steps(context.deps.runs[context.run].crew["protocol"])
    settings = next(step for step in steps if "call" in step and step["name"] in context.step.split("/"))
    return await run_function(context, settings, text, scrapes=scrapes)


async def run_member(context, prompt, reply, *, scrapes):
    agents = context.deps.runs[context.run].crew["agents"]
    settings = next(agent for agent in agents.values() if "call" in agent)
    words = await run_function(context, settings, prompt, scrapes=scrapes)
    if not reply:
        return words
    shape = shape_of(reply)
    return data_for(shape.schema, shape.name, words, len(context.step))


async def compute(task, context: Context):
    return await run_step(context, task, scrapes=False)


async def scrape(context: Context):
    return await run_step(context, "", scrapes=True)


async def compute_item(item, context: Context):
    return await run_step(context, f"Take up {item}", scrapes=False)


async def scrape_item(item, context: Context):
    return await run_step(context, f"Take up {item}", scrapes=True)


async def compute_member(prompt, reply, context: Context):
    return await run_member(context, prompt, reply, scrapes=False)


async def scrape_member(prompt, reply, context: Context):
    return await run_member(context, prompt, reply, scrapes=True)
