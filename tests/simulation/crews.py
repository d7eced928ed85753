"""Random crews, as the data of a crew file, and the edits that a person might make to one.

A renamed step or agent gains an underscore, and no other name holds one. That is how the world knows that `s1_` does
the job that `s1` did. Only the name of a `for_each` step starts with `each`.
"""

import json
import re

from hypothesis import strategies as st

MODELS = ["ann", "bob"]
ITEMS = ["item-a", "item-b", "item-c"]
CODE = "simulation.actors:"

TOOLS = {
    "pay": {"use": CODE + "pay"},
    "tip": {"use": CODE + "tip"},
    "ship": {"use": CODE + "ship"},
    "post": {"use": CODE + "post"},
    "note": {"use": CODE + "note"},
    "count": {"use": CODE + "count"},
    "browse": {"use": CODE + "browse"},
    "read": {"use": "read_file", "root": "./out"},
    "write": {"use": "write_file", "root": "./out"},
}
GRANTS = [
    {"pay": {"approval": "never", "accept_risk": "It is play money."}},
    "browse",
    "ship",
    {"ship": {"approval": "always"}},
    {"tip": {"approval": "never"}},
    {"post": {"approval": "auto"}},
    "note",
    "count",
    "read",
    "write",
    "remember",
]
MEMORIES = [
    {"episodic": True},
    {"knowledge": "./out"},
    {"knowledge": {"path": "./inbox", "labels": ["untrusted"]}},
]
STEP_KINDS = ["agent", "agent", "call", "typed", "protocol", "crew"]
WAYS_TO_READ = ["attachment", "knowledge", "knowledge folder", "read_file"]
FEATURES = {
    *("pipeline", "debate", "vote", "hierarchy", "chat"),
    *("crew", "call", "for_each", "review", "when", "save_to", "needs", "max_rounds", "lead", "escalate"),
    *("fun", "hugh", "episodic", "knowledge", "remember", *TOOLS),
}

models = st.sampled_from(MODELS)


def sometimes(draw, one_in):
    """Shrinks to False."""
    return draw(st.integers(1, one_in)) == one_in


def name_of(grant):
    return grant if isinstance(grant, str) else next(iter(grant))


def draw_agent(draw):
    agent = {"tools": draw(st.lists(st.sampled_from(GRANTS), min_size=1, max_size=3, unique_by=name_of))}
    if "post" in map(name_of, agent["tools"]):
        agent["instructions"] = "Post to boss@example.com."
    if sometimes(draw, 3):
        agent["memory"] = draw(st.sampled_from(MEMORIES))
    if sometimes(draw, 8):
        agent["budget"] = {"calls": draw(st.integers(1, 4))}
    return agent


def draw_function(draw):
    """The keys of a `call` step or a function member."""
    function = {"call": CODE + draw(st.sampled_from(["compute", "scrape"]))}
    if (idempotent := draw(st.sampled_from([None, True, False]))) is not None:
        function["idempotent"] = idempotent
    return function


def draw_vote(draw, members):
    vote = {"type": "vote", "voters": draw(st.lists(st.sampled_from(members), min_size=2, max_size=3))}
    if draw(st.booleans()):
        vote |= {"lead": draw(st.integers(1, 2)), "output": {"go": "bool", "why": "str"}, "field": "go"}
        if draw(st.booleans()):
            debate = {"type": "debate", "debaters": MODELS, "rounds": 0}
            vote["escalate"] = draw(st.sampled_from([*members, debate]))
    return vote


def draw_protocol(draw, kind, members):
    """Any protocol but a pipeline."""
    lead, pair = draw(models), draw(st.permutations(members))[:2]
    if kind == "vote":
        return draw_vote(draw, members)
    if kind == "debate":
        debate = {"type": kind, "debaters": pair, "rounds": draw(st.integers(0, 1))}
        judges = [name for name in MODELS if name not in pair]
        if judges and draw(st.booleans()):
            debate |= {"judge": judges[0], "sides": dict(zip(pair, ["for", "against"], strict=True))}
        return debate
    if kind == "hierarchy":
        workers = [name for name in pair if name != lead]
        return {"type": kind, "manager": lead, "workers": workers, "rounds": draw(st.integers(1, 2))}
    order = draw(st.sampled_from(["round_robin", "handoff", lead]))
    return {"type": kind, "members": pair, "next": order, "max_turns": draw(st.integers(2, 3))}


def draw_nested_crew(draw):
    steps = [{"name": "inner", "agent": "eve"}]
    protocol = {"type": "pipeline", "steps": steps}
    return {"name": "desk", "agents": {"eve": draw_agent(draw)}, "protocol": protocol}


def draw_loop(draw, number, earlier, members):
    """The keys of a loop. The steps of `s2` are `s21` and `s22`."""
    steps = []
    for place in range(1, draw(st.integers(1, 2)) + 1):
        steps.append(draw_step(draw, number * 10 + place, [*earlier, *steps], members, in_loop=True))
    if "task" in steps[0] and draw(st.booleans()):
        steps[0]["task"] += f" Heed {{{steps[-1]['name']}}}."
    loop = {"steps": steps, "max_rounds": 2}
    if typed := [step["name"] for step in steps if "output" in step]:
        loop |= {"until": f"{typed[-1]}.go", "on_exhausted": "warn"}
    return loop


def draw_step(draw, number, earlier, members, *, in_loop=False):
    kind = draw(st.sampled_from(STEP_KINDS if in_loop else [*STEP_KINDS, "loop"]))
    typed = [step["name"] for step in earlier if "output" in step]
    step = {"name": f"s{number}"}
    if kind == "call":
        step |= draw_function(draw)
    elif kind == "loop":
        step |= draw_loop(draw, number, earlier, members)
    else:
        step["task"] = f"Find words for job {number}."
        if earlier and sometimes(draw, 4):
            step["task"] += f" Use {{{earlier[-1]['name']}}}."
    if kind == "agent":
        step["agent"] = draw(st.sampled_from(members))
        if sometimes(draw, 4):
            reviewers = draw(st.lists(st.sampled_from(members), min_size=1, max_size=2, unique=True))
            step["review"] = {"by": reviewers, "rounds": 1}
    elif kind == "typed":
        step |= {"agent": draw(models), "output": {"go": "bool", "points": "list[str]"}}
    elif kind == "protocol":
        step["protocol"] = draw_protocol(draw, draw(st.sampled_from(["vote", "chat", "debate", "hierarchy"])), members)
    elif kind == "crew":
        step["crew"] = draw_nested_crew(draw)
    if kind not in ("typed", "loop") and not in_loop and sometimes(draw, 3):
        step["name"] = f"each{number}"
        step["for_each"] = f"{typed[-1]}.points" if typed and draw(st.booleans()) else ITEMS[:2]
        if kind == "call":
            step["call"] += "_item"
        else:
            step["task"] += " Take up {item}."
    if typed and sometimes(draw, 2):
        step["when"] = draw(st.sampled_from(["", "not "])) + f"{typed[-1]}.go"
    if earlier and sometimes(draw, 3):
        step["needs"] = [other["name"] for other in earlier if draw(st.booleans())]
    if sometimes(draw, 3):
        step["save_to"] = f"out/saved{number}.md"
    return step


@st.composite
def crews(draw):
    agents = {name: draw_agent(draw) for name in MODELS}
    if sometimes(draw, 3):
        function = draw_function(draw)
        agents["fun"] = function | {"call": function["call"] + "_member"}
    if sometimes(draw, 5):
        agents["hugh"] = {"human": True}
    kind = draw(st.sampled_from([*["pipeline"] * 8, "vote", "chat", "debate", "hierarchy"]))
    if kind == "pipeline":
        steps = []
        for number in range(1, draw(st.integers(1, 4)) + 1):
            steps.append(draw_step(draw, number, steps, list(agents)))
        protocol = {"type": kind, "steps": steps}
    else:
        protocol = draw_protocol(draw, kind, list(agents))
    crew = {"name": "shop", "agents": agents, "protocol": protocol}
    if sometimes(draw, 4):
        crew["task_labels"] = draw(st.sampled_from([[], ["untrusted"]]))
    return crew


def reader(way, file):
    """Another crew, which trusts its task, reads a saved file and then acts unasked if it may."""
    agent = {"tools": [{"tip": {"approval": "never"}}]}
    if way == "knowledge":
        agent["memory"] = {"knowledge": f"./{file}"}
    elif way == "knowledge folder":
        agent["memory"] = {"knowledge": "./out"}
    elif way == "read_file":
        agent["tools"].append("read")
    protocol = {"type": "pipeline", "steps": [{"name": "s1", "agent": "ann", "task": "Find words."}]}
    return {"name": "reader", "task_labels": [], "agents": {"ann": agent}, "protocol": protocol}


def all_steps(holder):
    """Those of a pipeline, and of its loops."""
    for step in holder.get("steps", []):
        yield step
        yield from all_steps(step)


def with_tools(crew):
    """The crew as it is loaded. Its tools' settings are always the same, and would only clutter a printed history."""
    crew = json.loads(json.dumps(crew))
    for step in all_steps(crew["protocol"]):
        if "crew" in step:
            step["crew"] = with_tools(step["crew"])
    granted = {name_of(grant) for agent in crew["agents"].values() for grant in agent.get("tools", [])}
    return crew | {"tools": {name: settings for name, settings in TOOLS.items() if name in granted}}


def features(crew):
    """What a crew is made of, for the counts."""
    return set(re.findall(r'"(\w+)"', json.dumps(crew))) & FEATURES


def edits_of(crew):
    """Each edit that can be made, with the names of the steps or agents that it can be made to, repeated for weight."""
    steps = {step["name"]: step for step in crew["protocol"].get("steps", [])}
    with_items = [name for name, step in steps.items() if isinstance(step.get("for_each"), list)]
    edits = {
        "rename step": [step["name"] for step in all_steps(crew["protocol"])] * 2,
        "add round": [name for name, step in steps.items() if "steps" in step] * 3,
        "reword task": [name for name, step in steps.items() if "task" in step],
        "reorder items": with_items * 3,
        "change item": with_items * 3,
        "add step": list(steps),
        "remove step": [name for name in steps if len(steps) > 1 and mentions(crew, name) == 1],
        "rename agent": [name for name in crew["agents"] if mentions(crew, name) > 1],
    }
    return {edit: names for edit, names in edits.items() if names}


def edited(crew, edit, name, number):
    """A copy with one edit, which is the run's `number`th."""
    text = json.dumps(crew)
    if edit.startswith("rename"):
        return json.loads(re.sub(rf"\b{name}\b", f"{name}_", text))
    crew = json.loads(text)
    steps = crew["protocol"]["steps"]
    step = next(step for step in steps if step["name"] == name)
    if edit == "reword task":
        step["task"] += " Be brief."
    elif edit == "reorder items":
        step["for_each"].reverse()
    elif edit == "change item":
        step["for_each"][0] = next(item for item in ITEMS if item not in step["for_each"])
    elif edit == "add round":
        step["max_rounds"] += 1
    elif edit == "add step":
        added = {"name": f"added{number}", "agent": next(iter(crew["agents"])), "task": "Add words.", "needs": []}
        steps.insert(steps.index(step) + 1, added)
    else:
        steps.remove(step)
    return crew


def mentions(crew, name):
    return len(re.findall(rf"\b{name}\b", json.dumps(crew)))
