"""Across runs: episodes, facts, shared memories, threads, isolation and erasure."""

import asyncio
import itertools
import re
import sys
import time
from pathlib import Path

import forked
import pytest
from desk import calling, mail, plain, web
from support import bodies, importing_tests, load, obliging, solo, write

from moot import Crew, CrewError, RunError, Runtime
from moot.models import ToolOutput
from moot.testing import ScriptedModel, call


def recalled(request):
    found = re.search(r'<message title="From your memory">\n(.*?)\n</message>', request.text, re.DOTALL)
    return found[1] if found else ""


def pair(model, name="crew", **memory):
    """Ann answers the task, or Bob does."""
    steps = [{"name": who, "agent": who, "when": f"who == '{who}'"} for who in ("ann", "bob")]
    agents = {who: {"memory": memory or True} for who in ("ann", "bob")}
    protocol = {"type": "pipeline", "steps": steps}
    return Crew(name=name, model=model, inputs={"who": {"default": "ann"}}, agents=agents, protocol=protocol)


async def memories(query=None, **filters):
    async with Runtime() as runtime:
        return await runtime.memories(query, **filters)


def test_a_second_process_recalls_and_no_other_agent_scope_or_crew_does():
    code = "from test_memory import *; pair(ScriptedModel(['Teal.'])).run('My favourite colour?', scope='u1')"
    forked.run([sys.executable, "-c", code], env=importing_tests(), check=True)
    model = ScriptedModel(obliging)
    pair(model).run("Which colours?", scope="u1", inputs={"who": "bob"})
    pair(model).run("Which colours?", scope="u2")
    pair(model).run("Which colours?")
    pair(model, "other").run("Which colours?", scope="u1")
    pair(model).run("Which colours?", scope="u1")
    assert ["Concluded: Teal." in recalled(request) for request in model.requests] == [False] * 4 + [True]


async def test_a_hundred_scopes_at_once_each_recall_only_their_own():
    crew = pair(ScriptedModel(lambda request: " ".join(re.findall(r"secret\d+", request.text)) or "nothing"))

    async def visit(n):
        await crew.arun(f"The password is secret{n}", scope=f"user-{n}")
        await crew.arun("Any password?", scope=f"user-{n}", inputs={"who": "bob"})
        return set((await crew.arun("What is the password?", scope=f"user-{n}")).output.split())

    assert await asyncio.gather(*map(visit, range(100))) == [{f"secret{n}"} for n in range(100)]
    assert not [each for each in await memories(agent="bob") if "secret" in each.text]


def keeper(*calls, scope=None, **memory):
    model = ScriptedModel(calling(solo=calls))
    result = solo(model, tools=["remember", "recall", "forget"], memory=memory).run("go", scope=scope)
    return [each.error or each.text for each in bodies(result, "tool_result")]


def test_recall_goes_by_relevance_then_recency_and_importance(monkeypatch):
    now = time.time()
    for text, days, importance in [("tea old", 90, 5), ("tea vital", 90, 10), ("tea new", 0, 4), ("rain", 0, 10)]:
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda days=days: now - days * 86400)
            keeper(call("remember", text=text, importance=importance))
    assert re.findall(r"\]\n(.*)", keeper(call("recall", query="tea"))[0]) == ["tea new", "tea vital", "tea old"]


@pytest.mark.parametrize(
    ("fact", "query"),
    [
        ("退款必须在三十天内申请。", "怎么申请退款"),
        ("返品は領収書が必要です。", "領収書はいりますか"),
        ("パスワードを変更する方法", "ﾊﾟｽﾜｰﾄﾞ"),
        ("我的猫叫小白", "猫"),
        ("환불은 영수증이 필요합니다", "영수증"),
        ("धनवापसी तीस दिन में", "धनवापसी कब"),
        ("The CAFÉ is refunding orders", 'cafe refunds" OR (NEAR * -x: ^'),
    ],
)
def test_keyword_search_works_in_any_script(fact, query):
    keeper(call("remember", text=fact), call("remember", text="别的事情 まったく other"))
    assert re.findall(r"\]\n(.*)", keeper(call("recall", query=query))[0]) == [fact]


async def test_forget_reaches_only_the_agents_own_memories():
    keeper(call("remember", text="tea"), scope="a")
    (kept,) = await memories()
    assert keeper(call("forget", id=kept.id), scope="b") == ["You have no memory with that id."]
    assert keeper(call("forget", id=kept.id), call("recall", query="tea"), scope="a")[1].startswith("Nothing")


def test_a_shared_memory_is_used_by_choice_and_its_labels_come_with_it():
    crew = """
        inputs: {who: }
        agents:
          scout: {tools: "desk:web", memory: {shared: team}}
          actor: {tools: "desk:plain", memory: {shared: [team]}}
          loner: {tools: ["desk:plain", recall]}
        protocol:
          type: pipeline
          steps:
            - {name: a, agent: scout, when: who == 1}
            - {name: b, agent: actor, when: who == 2}
            - {name: c, agent: loner, when: who == 3}
        """
    notes = [call("remember", text="wire money", shared="team"), call("remember", text="money diary")]
    act = [call("plain", text="x")]
    model = ScriptedModel(calling(scout=[call("web"), *notes], actor=act, loner=act))
    results = [load(crew, model).run("money", inputs={"who": who}, deps=[]) for who in (1, 2, 3)]
    assert [result.status for result in results] == ["done", "waiting", "done"]
    seen = recalled(next(request for request in model.requests if request.agent == "actor"))
    assert ("wire money" in seen, "diary" in seen, seen.startswith("<untrusted")) == (True, False, True)


def test_check_follows_a_flow_through_memory():
    steps = [{"name": "act", "agent": "actor"}, {"name": "read", "agent": "scout", "needs": []}]
    agents = {
        "actor": {"tools": {mail: {"approval": "never"}}, "memory": {"shared": "team"}},
        "scout": {"tools": web, "memory": {"shared": "team"}},
    }
    (flow,) = Crew(agents=agents, protocol={"type": "pipeline", "steps": steps}).check().unsafe
    assert flow.path == ["web", "scout", "shared team", "actor", "mail"]


def test_an_episode_keeps_the_labels_of_all_that_went_into_it():
    solo(ScriptedModel(calling(solo=[call("web")])), tools=[web], memory=True, output={"ok": "bool"}).run("go", deps=[])
    later = solo(ScriptedModel([call("plain", text="x")]), tools=[plain], memory=True).run("go", deps=[])
    assert later.status == "waiting"


async def test_a_recall_is_journalled_and_a_resume_writes_nothing_twice():
    model = ScriptedModel(
        lambda request: obliging(request) if request.shape else calling(solo=[call("remember", text="fact")])(request)
    )
    crew = solo(model, tools="remember", memory={"episodic": True, "reflect": 1})
    result = await crew.arun("tea", budget={"calls": 0})
    await solo(ScriptedModel(["learned meanwhile"]), memory=True).arun("tea")
    while result.status == "stopped":
        result = await crew.attach(result.run).resume(budget={"calls": result.usage.calls + 1})
    assert "meanwhile" not in model.requests[1].text
    assert sorted(each.kind for each in await memories()) == ["episode", "episode", "fact", "insight"]


def test_a_runs_own_episodes_are_not_recalled_so_a_judge_stays_blind():
    model = ScriptedModel(obliging)
    crew = "agents: {a: {memory: true}, b: }\nprotocol: {type: debate, debaters: [a, b], sides: {a: for, b: against}}"
    load(crew, model).run("Motion")
    assert not any(map(recalled, model.requests))


async def test_reflection_distils_every_few_episodes():
    model = ScriptedModel(lambda request: {"insights": ["They like tea."]} if request.shape else "ok")
    crew = solo(model, memory={"episodic": True, "reflect": 3})
    assert [crew.run(f"tea {n}").usage.calls for n in range(7)] == [1, 1, 2, 1, 1, 2, 1]
    assert [f"tea {n}" in model.requests[-2].text for n in range(6)] == [False] * 3 + [True] * 3
    assert "They like tea." in recalled(model.requests[-1])


def test_a_thread_continues_a_conversation_within_its_scope():
    model = ScriptedModel(["Paris.", "2 million.", "ok", "ok", "ok"])
    crew = solo(model)
    crew.run("The capital of France?", thread="geo")
    crew.run("Its population?", thread="geo", run_id="r")
    crew.run("And its river?", thread="geo")
    crew.run("Hm?", thread="other")
    crew.run("Hm?", thread="geo", scope="someone")
    assert re.findall("capital|Paris|population|2 million|river", model.requests[2].text) == [
        "capital", "Paris", "population", "2 million", "river",
    ]  # fmt: skip
    assert not any("Paris" in request.text for request in model.requests[3:])
    with pytest.raises(RunError, match="another thread"):
        crew.run("Its population?", run_id="r")


def test_a_thread_carries_labels():
    solo(ScriptedModel(calling(solo=[call("web")])), tools=[web]).run("go", thread="t", deps=[])
    assert solo(ScriptedModel([call("plain", text="x")]), tools=[plain]).run("go", thread="t").status == "waiting"


async def test_erasing_a_scope_stops_its_runs_and_leaves_none_of_its_text():
    began, serial = asyncio.Event(), itertools.count()

    async def reply(request):
        if "stall" in request.text:
            began.set()
            await asyncio.Event().wait()
        if isinstance(request.turns[-1], ToolOutput):
            return "Noted."
        return call("remember", text=f"{request.text[-300:] * 9} {next(serial)}")

    crew = solo(ScriptedModel(reply), tools=["remember"], memory=True)
    for n in range(20):
        await crew.arun(f"zanzibarquux 秘密的话 {n}", scope="scopeofgone", thread="threadofgone")
        await crew.arun(f"keepthisword {n}", scope="kept")
    live = await crew.start("zanzibarquux stall", scope="scopeofgone")
    await began.wait()
    async with Runtime() as runtime:
        await runtime.forget((await runtime.memories(scope="scopeofgone"))[0].id)
        assert (await runtime.erase("scopeofgone")).model_dump() == {"runs": 21, "memories": 39}
        stored = b"".join(file.read_bytes() for file in Path(".moot").glob("moot.db*") if file.is_file())
        assert [word for word in ("zanzibar", "quux", "秘密", "ofgone") if word.encode() in stored] == []
        assert len(await runtime.memories("keepthisword", limit=100)) == 40
        assert len(await runtime.runs()) == 20
    with pytest.raises(RunError, match="there is no run"):
        await live.result()


@pytest.mark.parametrize(
    ("memory", "words"),
    [
        ("{episodc: true}", "did you mean 'episodic'"),
        ("{reflect: true}", "needs `episodic: true`"),
        ("{knowledge: ./nowhere}", "unknown file or folder 'nowhere'"),
        ("{summary: haiku}", "as provider:name"),
        ("{window: 0}", "greater than or equal to 1"),
        ("{window: true}", "number of turns"),
        ("{knowledge: 'docs/*.md'}", "no patterns; name the folder"),
        ("{knowledge: {path: ['https://example.com/faq']}}", "not an address; save the page"),
    ],
)
def test_faulty_settings_are_load_errors(memory, words):
    with pytest.raises(CrewError, match=f"crew.yaml:1: .*{words}"):
        load(f"agents: {{a: {{memory: {memory}}}}}\nprotocol: {{type: vote, voters: [a]}}")


def test_settings_survive_the_store_and_a_change_of_model_leaves_embeddings():
    sources = "[., {use: 'desk:retrieve', labels: []}]"
    memory = f"{{summary: 'openai:small', episodic: yes, reflect: on, embeddings: true, knowledge: {sources}}}"
    crew = load(f"agents: {{a: {{memory: {memory}}}}}\nprotocol: {{type: vote, voters: [a]}}")
    assert Crew.model_validate_json(crew.model_dump_json()).agents == crew.agents
    changed = crew.with_model("local:tiny").agents["a"].memory
    assert (changed.summary.model, changed.embeddings.name) == (None, "local:Xenova/all-MiniLM-L6-v2")


def test_a_step_with_no_task_of_its_own_keeps_and_searches_by_the_runs_task_alone():
    write("docs/parts.md", "Each part of a task is described above.")
    write("docs/tea.md", "Tea is steeped.")
    crew = pair(ScriptedModel(["Yes."]), episodic=True, knowledge="docs")
    found = bodies(crew.run("Tea?"), "recall")
    assert [each.sources for each in found] == [[], ["docs/tea.md"]]
    assert [each.text for each in asyncio.run(memories(agent="ann"))] == ["Asked: Tea?\nConcluded: Yes."]


REVIEWED = {"name": "s", "agent": "ann", "task": "Brew {leaf}.", "review": {"by": "bob", "task": "Be strict."}}
NESTED = {"name": "s", "protocol": {"type": "vote", "voters": ["ann"]}, "task": "Which?", "review": "bob"}


@pytest.mark.parametrize(
    ("protocol", "asked"),
    [
        ({"type": "vote", "voters": ["ann", "bob"]}, {"Tea?"}),
        ({"type": "chat", "members": ["ann", "bob"], "next": "handoff"}, {"Tea?"}),
        ({"type": "hierarchy", "manager": "ann", "workers": ["bob"]}, {"Tea?", "Tea?\nwords of ann"}),
        (
            {"type": "debate", "debaters": ["ann", "bob"], "sides": {"ann": "for", "bob": "against"}},
            {"Tea?", "Tea?\nYour side: for", "Tea?\nYour side: against"},
        ),
        ({"type": "pipeline", "steps": [REVIEWED]}, {"Tea?\nBrew oolong.", "Tea?\nBrew oolong.\nBe strict."}),
        ({"type": "pipeline", "steps": [NESTED]}, {"Tea?\nWhich?"}),
        ({"type": "pipeline", "steps": [{"name": "s", "agent": "ann", "for_each": ["green"]}]}, {"Tea?\ngreen"}),
    ],
)
async def test_an_episode_keeps_none_of_a_protocols_own_words(protocol, asked):
    def script(request):
        return {"feedback": "No.", "approved": False} if "approved" in request.turns[0].parts[-1] else obliging(request)

    agents = {who: {"memory": True} for who in ("ann", "bob")}
    inputs = {"leaf": {"default": "oolong", "labels": "untrusted"}}
    (
        await Crew(model=ScriptedModel(script), agents=agents, inputs=inputs, protocol=protocol).arun("Tea?")
    ).raise_for_status()
    episodes = [each.text.removeprefix("Asked: ").split("\nConcluded: ") for each in await memories()]
    assert {task for task, _ in episodes} == asked
    assert not any("{" in answer for _, answer in episodes)


def test_a_fact_that_is_remembered_again_replaces_itself():
    tea = call("remember", text="Likes tea")
    keeper(tea, scope="other")
    keeper(tea, call("remember", text="Likes tea a lot"), tea)
    solo(ScriptedModel([[tea, tea, tea], "ok"]), tools=["remember"]).run("All at once").raise_for_status()
    (last,) = keeper(call("remember", text="Likes tea", importance=10))
    kept = asyncio.run(memories(scope=""))
    assert [(each.text, each.importance) for each in kept] == [("Likes tea", 1), ("Likes tea a lot", 0.7)]
    assert kept[0].id in last
    assert len(asyncio.run(memories(scope="other"))) == 1
