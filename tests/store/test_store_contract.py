"""What every store must do, on SQLite and on Postgres."""

import asyncio
import os
import subprocess
import sys
import time
from array import array
from pathlib import Path

import forked
import pytest
from support import importing_tests, obliging, solo

from moot import Decision, Runtime, StoreError, Usage
from moot.core.messages import Steer
from moot.core.words import terms
from moot.journal.bus import Bus
from moot.store import NewRun, StoredEval, open_store
from moot.store.memories import Indexed, Item, Namespace, OtherSize
from moot.testing import ScriptedModel

ODD = "100% _odd_ \0\1\2 'text' \\ ß 潮"
MINE, THEIRS = Namespace("agent", "a", "crew", "ann"), Namespace("agent", "a", "crew", "bo")


@pytest.fixture(params=["sqlite", "postgres"])
def location(request):
    return request.getfixturevalue("postgres") if request.param == "postgres" else str(Path("runs.db").absolute())


@pytest.fixture
def stores(location):
    """Two processes' views of one store."""
    opened = [open_store(location) for _ in range(2)]
    yield opened
    for store in opened:
        store.close()


async def started(store, id="r", **fields):
    bus = Bus(id, store)
    bus.post("post", "first", ODD, sender="x")
    return (
        await bus.create(NewRun(id, **{"scope": "", "crew": "crew", "definition": "{}", "title": ""} | fields)) and bus
    )


async def say(bus, text, status=None):
    bus.post("post", text, text, sender="x")
    await bus.commit(release=status and (status, Usage(calls=2)))


async def statuses(store, **wanted):
    return {run.id: run.status for run in await store.runs(**wanted)}


def remembered(*texts):
    return [
        (Item(id=f"m{n}", kind="fact", text=text, labels=("private",)), terms(text)) for n, text in enumerate(texts)
    ]


def vector(*numbers):
    return array("f", numbers).tobytes()


async def test_a_run_is_read_back_whole_and_its_id_is_unique_in_its_scope(stores):
    one, other = stores
    bus = await started(one, scope=ODD, title=ODD, definition='{"a": 1}')
    await say(bus, "second", "done")
    (run,) = await other.runs(scope=ODD)
    assert (run.title, run.scope, run.status, run.usage) == (ODD, ODD, "done", Usage(calls=2))
    assert await other.messages(run) == bus.messages and await other.messages(run, 1) == bus.messages[1:]
    assert await other.definition(run.key) == '{"a": 1}'
    assert not await started(other, scope=ODD) and await started(other, scope=ODD.replace("\0", ""))


async def test_writes_land_in_the_order_of_the_calls_even_if_nobody_waits(stores):
    bus = await started(stores[0])
    writes = [stores[0].append(bus.lease, [bus.post("post", str(n), n, sender="x")]) for n in range(50)]
    for write in writes[:-1]:
        write.cancel()
    await writes[-1]
    assert await stores[1].messages((await stores[1].runs())[0]) == bus.messages


async def test_a_gap_is_refused(stores):
    bus = await started(stores[0])
    bus.post("post", "lost", 1, sender="x")
    with pytest.raises(StoreError, match="an earlier write"):
        await stores[0].append(bus.lease, [bus.post("post", "next", 2, sender="x")])


async def test_one_of_many_claims_wins_and_the_former_owner_is_fenced_off(stores):
    one, other = stores
    bus = await started(one)
    assert not await other.claim(bus.lease.key, ["interrupted"])
    one.abandon(bus.lease)
    while await statuses(other) != {"r": "interrupted"}:
        await asyncio.sleep(0.01)
    leases = await asyncio.gather(*(store.claim(bus.lease.key, ["interrupted"], "[]") for store in stores * 5))
    assert [lease.epoch for lease in leases if lease] == [2] and await one.definition(bus.lease.key) == "[]"
    with pytest.raises(StoreError, match="no longer owns"):
        await say(bus, "late")
    with pytest.raises(StoreError, match="no longer owns"):
        await one.memories.add(MINE, remembered("late"), bus.lease)
    assert len(await other.messages((await other.runs())[0])) == 1


async def test_a_dead_owners_run_is_interrupted(location, stores):
    code = "from test_store_contract import *; s = open_store(sys.argv[1]); asyncio.run(started(s)); print(); input()"
    environment = importing_tests()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with forked.Popen([sys.executable, "-c", code, location], env=environment, **pipes) as owner:
        owner.stdout.readline()
        assert await statuses(stores[0]) == {"r": "running"}
        owner.kill()
    while not await statuses(stores[0], status="interrupted"):
        await asyncio.sleep(0.01)


async def test_a_cancel_reaches_the_owner_and_a_decision_is_made_once(stores):
    one, other = stores
    bus, told = await started(one), asyncio.Event()
    loop = asyncio.get_running_loop()
    bus.lease.on_cancel = lambda: loop.call_soon_threadsafe(told.set)
    await other.request_cancel(bus.lease.key)
    await told.wait()
    made = await asyncio.gather(*(store.decide(bus.lease.key, "q", Decision(answer=ODD)) for store in stores * 3))
    assert sum(made) == 1 and await one.decisions(bus.lease.key) == {"q": Decision(answer=ODD)}
    await say(bus, "last", "waiting")
    assert await statuses(other) == {"r": "cancelled"}


async def test_steers_reach_the_owner_once_and_in_order_and_are_no_decisions(stores):
    one, other = stores
    bus, apart = await started(one), await started(one, "apart")
    key, first, second = bus.lease.key, Steer(text=ODD, labels=("untrusted",)), Steer(text="Second", labels=())
    for id, steer in [("2", second), ("1", first), ("1", second)]:
        await other.steer(key, id, steer)
    assert list((await one.steers(key)).items()) == [("1", first), ("2", second)]
    await say(bus, "next")
    await say(apart, "next")
    await say(bus, "last", "waiting")
    stored = await other.messages((await other.runs(id="r"))[0])
    assert [(m.body, m.labels) for m in stored if m.kind == "steer"] == [(ODD, ("untrusted",)), ("Second", ())]
    assert (apart.steers, await other.decisions(key), await statuses(other, decided=True)) == ([], {}, {})
    await other.decide(key, "q", Decision())
    assert (len(await one.steers(key)), await statuses(other, decided=True)) == (2, {"r": "waiting"})
    await other.erase("")
    await other.steer(key, "3", first)
    assert await one.steers(key) == {}


async def test_runs_are_filtered_and_paged(stores):
    store = stores[0]
    await say(await started(store, "a-1", title="STRASSE 100%", thread="t"), "x", "done")
    await started(store, "a-2", crew="other", queued=True)
    await started(store, "b_1", scope="ann", eval="e")
    assert list((await statuses(store)).items()) == [("b_1", "running"), ("a-2", "queued"), ("a-1", "done")]
    middle = (await store.runs(id="a-2"))[0].key
    for wanted, ids in [
        ({"start": "a-"}, "a-2 a-1"),
        ({"start": "a_"}, ""),
        ({"search": "straße"}, "a-1"),
        ({"search": "%"}, "a-1"),
        ({"eval": ""}, "a-2 a-1"),
        ({"scope": "ann", "eval": "e"}, "b_1"),
        ({"thread": "t"}, "a-1"),
        ({"crew": "other"}, "a-2"),
        ({"status": "done", "limit": 1}, "a-1"),
        ({"before": middle}, "a-1"),
        ({"limit": 2}, "b_1 a-2"),
    ]:
        assert list(await statuses(store, **wanted)) == ids.split(), wanted


async def test_marks_and_evals(stores):
    one, other = stores
    await asyncio.gather(one.mark(["a", "b"], ["private"]), other.mark(["a"], ["private", "untrusted"]))
    assert [await one.marks(place) for place in "abc"] == [{"private", "untrusted"}, {"private"}, set()]
    await one.keep_eval(StoredEval("e", "s", "plan", 1), "report")
    await one.keep_eval(StoredEval("e", "s", "new plan", 3))
    await one.keep_eval(StoredEval("f", "s", "plan", 2))
    assert await other.evals() == [StoredEval("f", "s", "plan", 2), StoredEval("e", "s", "new plan", 1, True)]
    assert [await other.eval_report(id) for id in "efg"] == ["report", None, None]


async def test_search_stems_prefers_rare_words_and_stays_on_its_shelves(stores):
    memories = stores[0].memories
    texts = (
        "The harbour closes early",
        "Harbour fees rose",
        "Harbour pilots retire",
        "A dredger is moored",
        "潮汐表在港口",
        ODD,
    )
    await memories.add(MINE, remembered(*texts), None)
    await memories.add(MINE, remembered("An id that is taken"), None)
    await memories.add(THEIRS, remembered("Their dredger"), None)

    async def found(query):
        return [item.text for item, _ in await stores[1].memories.matching([MINE], terms(query), 2)]

    assert (await found("harbour dredgers"))[0] == texts[3]
    assert [await found(each) for each in ("closing", "港口", "whales", "")] == [[texts[0]], [texts[4]], [], []]
    assert await memories.newest(MINE, 1) == [remembered(*texts)[-1][0]]
    assert await memories.remove(MINE, ["m0", "none"]) == 1 and not await found("closing")
    assert await memories.namespaces() == [MINE, THEIRS]


async def test_vectors(stores):
    memories = stores[0].memories
    await memories.add(MINE, remembered("east", "north", "west"), None)
    try:
        texts, total = await memories.unembedded(MINE, "m", 2)
    except StoreError as error:
        assert "need pgvector" in str(error) and not os.environ.get("REQUIRE_PGVECTOR")
        pytest.skip("pgvector is not installed")
    assert (list(texts.values()), total) == (["east", "north"], 3)
    await memories.embed(MINE, "m", dict(zip(texts, [vector(1, 0), vector(0, 1)], strict=True)))
    assert [(await memories.unembedded(MINE, model, 0))[1] for model in "mn"] == [1, 3]
    hits = await stores[1].memories.nearest([MINE, THEIRS], "m", vector(0.6, 0.8), 5)
    assert [(item.text, round(score, 3)) for item, score in hits] == [("north", 0.8), ("east", 0.6)]
    assert not await memories.nearest([THEIRS], "m", vector(1, 0), 5)
    with pytest.raises(OtherSize):
        await memories.nearest([MINE], "m", vector(1, 0, 0), 5)


async def test_a_files_passages_follow_its_digest(stores):
    memories, shelf = stores[0].memories, Namespace("knowledge", "/docs")

    async def index(state, text, store=stores[0]):
        passage = Item(id=text, kind="passage", text=text, source="a.md")
        await store.memories.index(shelf, "a.md", state, [(passage, [text])] if state else [])
        return [item.text for item in await memories.newest(shelf)]

    assert await asyncio.gather(*(index(Indexed("1", "d"), "one", store) for store in stores)) == [["one"]] * 2
    assert await index(Indexed("2", "d"), "ignored") == ["one"]
    assert await memories.files(shelf) == {"a.md": Indexed("2", "d")}
    assert await index(Indexed("3", "e"), "two") == ["two"]
    assert await index(None, "") == [] and not await memories.files(shelf)


async def test_erasing_takes_one_scope(stores):
    store = stores[0]
    bus = await started(store, "a", scope="ann", eval="e")
    await started(store, "b", scope="bo")
    await store.keep_eval(StoredEval("e", "s", "plan", 1))
    for shelf in (MINE, THEIRS):
        await store.memories.add(shelf, remembered("one", "two"), None)
    assert await store.erase("ann") == (1, 2)
    assert (list(await statuses(store)), await store.evals(), await store.memories.namespaces()) == (
        ["b"],
        [],
        [THEIRS],
    )
    with pytest.raises(StoreError, match="no longer owns"):
        await say(bus, "late")


async def test_threads_are_listed_by_their_latest_run(stores):
    one, other = stores
    await say(await started(one, "a", thread=ODD, title="First"), "x", "done")
    await say(await started(one, "b", thread=ODD, scope="bo"), "x", "done")
    await started(one, "c", thread="t", crew="other")
    await say(await started(one, "d", thread=ODD, title="Second"), "x", "waiting")
    await started(one, "e")
    found = await other.threads()
    assert [(each.name, each.scope, each.crew, each.runs, each.title, each.status) for each in found] == [
        (ODD, "", "crew", 2, "First", "waiting"),
        ("t", "", "other", 1, "", "running"),
        (ODD, "bo", "crew", 1, "", "done"),
    ]
    (latest,) = await other.runs(id="d")
    assert (found[0].key, found[0].updated) == (latest.key, latest.created)
    for wanted, places in [
        ({"thread": ODD}, [0, 2]),
        ({"scope": ""}, [0, 1]),
        ({"crew": "other"}, [1]),
        ({"status": "done", "limit": 1}, [2]),
        ({"before": latest.key}, [1, 2]),
        ({"limit": 1}, [0]),
    ]:
        assert await other.threads(**wanted) == [found[place] for place in places]


async def test_deleting_takes_one_thread_and_its_episodes_and_frees_no_key(stores):
    store = stores[0]
    await started(store, "a", scope="bo", thread="t")
    await started(store, "b", scope="ann", thread="u")
    bus = await started(store, "a", scope="ann", thread="t")
    kept = [("episode", "a"), ("episode", "b"), ("fact", "a")]
    items = [(Item(id=kind + run, kind=kind, text="kettle", source=run), ["kettle"]) for kind, run in kept]
    for shelf in (MINE, THEIRS):
        await store.memories.add(shelf, items, None)
    assert await store.delete_thread((await store.threads())[0]) == (1, 1)
    assert [(each.scope, each.name) for each in await stores[1].threads()] == [("ann", "u"), ("bo", "t")]
    assert {item.id for item, _ in await store.memories.matching([MINE], ["kettle"], 9)} == {"episodeb", "facta"}
    assert len(await store.memories.newest(THEIRS)) == 3
    assert (await started(stores[1], "a", scope="ann", thread="t")).lease.key > bus.lease.key
    with pytest.raises(StoreError, match="no longer owns"):
        await say(bus, "late")


async def test_pruning_takes_only_runs_that_had_ended(stores):
    store = stores[0]
    for status in ("done", "failed", "stopped", "cancelled", "waiting", "interrupted", "queued"):
        await say(await started(store, status, eval=status), "x", status)
        await store.keep_eval(StoredEval(status, "s", "plan", 1))
    late, _ = await started(store, "late"), await started(store, "running")
    cutoff = time.time()
    await say(late, "x", "done")
    assert [await store.prune(cutoff, really=really) for really in (False, True, True)] == [4, 4, 0]
    assert list(await statuses(store)) == ["running", "late", "queued", "interrupted", "waiting"]
    assert {each.id for each in await store.evals()} == {"queued", "interrupted", "waiting"}


async def test_a_run_is_streamed_live_to_another_runtime(location):
    gate = asyncio.Event()

    async def held(request):
        await gate.wait()
        return "Done."

    crew = solo(ScriptedModel(held))
    async with Runtime(location) as here, Runtime(location) as there:
        handle, seen = await crew.start("Go.", runtime=here), []
        async for message in crew.attach(handle.id, runtime=there).stream():
            seen.append(message)
            if message.kind == "model_call":
                gate.set()
        assert [each.id for each in seen] == [each.id for each in (await handle.result()).messages]


def test_processes_may_open_a_new_store_together(location):
    code = "from test_store_contract import *; assert solo(ScriptedModel(obliging)).run('go', store=sys.argv[1]).output"
    environment = importing_tests()
    processes = [forked.Popen([sys.executable, "-c", code, location], env=environment) for _ in range(4)]
    assert solo(ScriptedModel(obliging)).run("go", store=location).status == "done"
    assert [process.wait() for process in processes] == [0] * 4
