import asyncio

import pytest
from desk import calling, mail, refund
from support import bodies, solo

from moot import Context, CrewError, Decision, RunError, Runtime, tool
from moot.models import ModelReply
from moot.testing import ScriptedModel, call


def mailer(*calls, tools=(mail,)):
    model = ScriptedModel(calling(solo=calls or [call("mail", to="ann")]))
    return solo(model, tools=tools), model, []


async def test_an_act_waits_showing_the_call_and_the_reason_and_then_runs_once():
    asked = ModelReply(text="Ann should know.", tool_calls=(call("refund", customer="x", amount=9),))
    crew, _, done = mailer(asked, tools=[{refund: {"bind": {"customer": "{scope}"}}}])
    waiting = await crew.arun("go", deps=done, scope="ann")
    (request,) = waiting.pending
    assert (waiting.status, done) == ("waiting", [])
    assert (request.kind, request.agent, request.tool) == ("approval", "solo", "refund")
    assert (request.arguments, request.reason) == ({"customer": "ann", "amount": 9}, "Ann should know.")
    handle = crew.attach(waiting.run, scope="ann", deps=done)
    assert (await handle.resume()).pending == [request]
    result = await handle.approve()
    assert (result.status, result.usage.calls, done) == ("done", 2, [("refund", "ann", 9)])
    with pytest.raises(RunError, match="nothing left to decide"):
        await handle.approve(request.id)


async def test_parallel_calls_are_decided_one_by_one():
    crew, model, done = mailer([call("mail", to="ann"), call("mail", to="bob")])
    waiting = await crew.arun("go", deps=done)
    ann, bob = sorted(waiting.pending, key=lambda request: request.arguments["to"])
    handle = crew.attach(waiting.run, deps=done)
    with pytest.raises(RunError, match="several decisions"):
        await handle.approve()
    assert ((await handle.approve(ann.id)).pending, done) == ([bob], [("mail", "ann")])
    assert ((await handle.deny(bob.id, "Not Bob.")).status, done) == ("done", [("mail", "ann")])
    assert "Do not try it again" in (denial := model.requests[-1].turns[-1].text)
    assert "Not Bob." in denial


async def test_a_denied_call_is_not_put_to_a_person_again():
    crew, _, done = mailer(call("mail", to="ann"), call("mail", to="ann"))
    waiting = await crew.arun("go", deps=done)
    assert ((await crew.attach(waiting.run, deps=done).deny()).status, done) == ("done", [])


async def test_an_approval_is_void_if_the_call_has_changed():
    def crew_for(customer):
        return mailer(call("refund", amount=1), tools=[{refund: {"bind": {"customer": customer}}}])[0]

    done = []
    waiting = await crew_for("ann").arun("go", deps=done)
    again = await crew_for("bob").attach(waiting.run, deps=done).approve()
    assert (again.status, again.pending[0].arguments["customer"], done) == ("waiting", "bob", [])


async def test_cancel_voids_an_approval():
    crew, _, done = mailer()
    waiting = await crew.arun("go", deps=done)
    handle = crew.attach(waiting.run, deps=done)
    assert (await handle.cancel()).pending == []
    with pytest.raises(RunError, match="is cancelled"):
        await handle.approve(waiting.pending[0].id)
    again = await handle.resume()
    assert (again.status, done) == ("waiting", [])
    assert again.pending[0].id != waiting.pending[0].id


@pytest.mark.parametrize(("amount", "status"), [(50, "done"), ("51", "waiting"), (None, "waiting")])
def test_a_condition_asks_when_it_holds_or_cannot_be_decided(amount, status):
    crew, _, done = mailer(
        call("refund", customer="c", amount=amount), tools=[{refund: {"approval": {"when": "amount > 50"}}}]
    )
    assert crew.run("go", deps=done).status == status


async def test_a_callback_decides_and_a_stream_goes_on_through_it():
    async def approver(request):
        return request.arguments["to"] == "ann" or Decision(approve=False, reason="No.")

    crew, _, done = mailer([call("mail", to="ann"), call("mail", to="bob")], call("mail", to="cat"))
    seen = [m.body.status async for m in crew.stream("go", kinds=["status"], deps=done, approver=approver)]
    assert (seen, done) == (["running", "waiting"] * 2 + ["running", "done"], [("mail", "ann")])


@pytest.mark.parametrize(
    "approver", [lambda request: None, lambda request: "yes", lambda request: 1 / 0, lambda request: 1]
)
def test_a_callback_that_does_not_clearly_decide_leaves_the_run_waiting(approver):
    crew, _, done = mailer()
    result = crew.run("go", deps=done, approver=approver)
    assert (result.status, len(result.pending), done) == ("waiting", 1, [])


async def test_a_callbacks_time_is_not_the_runs(skip_time):
    async def slow(request):
        skip_time(30)
        await asyncio.sleep(0.01)  # in which a limit that had passed would stop the run
        return True

    crew, _, done = mailer()
    assert (await crew.arun("go", deps=done, approver=slow, budget={"seconds": 30})).status == "done"


async def test_a_run_can_be_cancelled_while_its_callback_thinks():
    asked = asyncio.Event()

    async def never(request):
        asked.set()
        await asyncio.Event().wait()

    crew, _, done = mailer()
    handle = await crew.start("go", deps=done, approver=never)
    await asked.wait()
    assert (await handle.cancel()).status == "cancelled"


async def test_a_question_waits_for_its_answer():
    crew, model, _ = mailer(call("ask_human", question="Which colour?"), tools=["ask_human"])
    waiting = await crew.arun("go")
    assert (waiting.pending[0].kind, waiting.pending[0].reason) == ("question", "Which colour?")
    with pytest.raises(RunError, match="answer it"):
        await crew.attach(waiting.run).approve()
    assert (await crew.attach(waiting.run).answer(None, "Teal")).status == "done"
    assert model.requests[-1].turns[-1].text == "Teal"
    assert (await crew.arun("go", approver=lambda request: "Red")).status == "done"


def stuck_once(**options):
    keys, began = [], asyncio.Event()

    async def charge(context: Context):
        keys.append(context.idempotency_key)
        began.set()
        return "charged" if len(keys) > 1 else await asyncio.Event().wait()

    model = ScriptedModel(calling(solo=[call("charge")]))
    return solo(model, tools=[tool(charge, **options)]), model, keys, began


@pytest.mark.parametrize("options", [{"effect": "read"}, {"effect": "write", "idempotent": True}])
async def test_a_repeatable_call_is_repeated_after_a_break_with_the_same_key(options):
    crew, _, keys, began = stuck_once(**options)
    handle = await crew.start("go")
    await began.wait()
    await handle.cancel()
    assert (await handle.resume()).status == "done"
    assert keys == [keys[0]] * 2


@pytest.mark.parametrize(
    ("decide", "calls", "told"), [("approve", 2, "charged"), ("answer", 1, "by hand"), ("deny", 1, "in_doubt")]
)
@pytest.mark.parametrize("cause", ["break", "timeout"])
async def test_any_other_call_of_unknown_outcome_waits_for_a_person(cause, decide, calls, told):
    crew, model, keys, began = stuck_once(effect="write", timeout=0.2 if cause == "timeout" else 60)
    handle = await crew.start("go")
    if cause == "break":
        await began.wait()
        await handle.cancel()
        await handle.resume()
    assert ([request.kind for request in (await handle.result()).pending], len(keys)) == (["in_doubt"], 1)
    result = await (handle.answer(None, "by hand") if decide == "answer" else getattr(handle, decide)())
    assert (result.status, keys) == ("done", [keys[0]] * calls)
    assert told in model.requests[-1].turns[-1].text


def test_intent_is_committed_before_the_call():
    async def pay(context: Context):
        return (await crew.attach(context.run).result(wait=False)).messages[-1].kind

    crew = solo(ScriptedModel([call("pay"), "ok"]), tools=[pay])
    assert bodies(crew.run("go"), "tool_result")[0].text == "tool_call"


async def test_a_streamed_request_has_its_id_and_an_empty_id_settles_nothing():
    crew = solo(ScriptedModel([call("mail", to="a@example.com"), "Sent."]), tools=[mail])
    (asked,) = [message async for message in crew.stream("Go", kinds=["approval"], run_id="r", deps=[])]
    with pytest.raises(CrewError, match="name a request by its id"):
        await crew.attach("r", deps=[]).approve("")
    assert (await crew.attach("r", deps=[]).approve(asked.body.id)).output == "Sent."


async def test_a_run_that_has_deps_is_left_for_its_app():
    sent, crew = [], solo(ScriptedModel([call("mail", to="a@example.com"), "Sent."]), tools=[mail])
    waiting = await crew.arun("Go", deps=sent)
    async with Runtime() as runtime:
        with pytest.raises(RunError, match=r"decision is recorded.*only its app has"):
            await (await runtime.find(waiting.run, model="ollama:x")).approve()
    (handle,) = await crew.recover(deps=sent)
    assert (await handle.result()).output == "Sent." and sent == [("mail", "a@example.com")]
