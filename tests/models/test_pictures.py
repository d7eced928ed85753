"""Scans, and the images that tools return, on each wire and with models that read none."""

import base64
import io
import json

import pytest
from fake_server import APIS, Call, Reply, Status
from PIL import Image as Pillow
from sample_files import SCAN, pdf, png
from support import bodies, solo

from moot import Attachment, Crew, CrewError, tool
from moot.models import Image
from moot.testing import ScriptedModel, call

pytest_plugins = ["wire_fixtures"]

RED = base64.b64encode(png()).decode()
MIXED = Attachment.from_bytes("a.pdf", pdf("Cover", SCAN, "Middle", SCAN))
NO_IMAGES = Status(400, "Invalid content type. image_url is only supported by certain models.")


@tool(effect="read")
def look(at: int = 0):
    """Take a picture."""
    return ["The door", Image("image/png", RED)]


def images_in(request):
    return [image for turn in request.turns for image in getattr(turn, "images", ())]


@pytest.mark.parametrize("api", APIS)
def test_a_scan_reaches_the_model_under_its_page_number(server, api):
    solo(server.model(api)).run("Read.", attachments=[MIXED]).raise_for_status()
    sent = json.dumps(server.requests[0].body)
    second, fourth = sent.index("a.pdf, page 2"), sent.index("a.pdf, page 4")
    assert second < sent.index(MIXED.scans[0].base64) < fourth < sent.rindex(MIXED.scans[1].base64)


def test_a_scan_is_refused_before_any_step_if_a_model_is_known_to_read_none():
    first = ScriptedModel([])
    steps = [{"name": "a", "agent": "a"}, {"name": "b", "agent": "b"}]
    agents = {"a": {"model": first}, "b": {"model": "local:tiny"}}
    with pytest.raises(
        CrewError, match=r"a\.pdf: page 2 is a scan, and b's model local:tiny cannot read images; use a"
    ):
        Crew(agents=agents, protocol={"type": "pipeline", "steps": steps}).run("Read.", attachments=[MIXED])
    assert not first.requests


def test_a_server_that_takes_no_images_is_named_as_the_cause_or_falls_back(server, other):
    server.script = [NO_IMAGES] * 2
    result = solo(server.model()).run("Read.", attachments=[MIXED])
    assert "cannot read images, and page 2 of an attachment is a scan; use a model that" in result.reason
    solo(server.model(fallback=other.model())).run("Read.", attachments=[MIXED]).raise_for_status()
    assert len(other.requests) == 1


@pytest.mark.parametrize("api", APIS)
def test_a_tools_image_reaches_the_model(server, api):
    server.script = [Reply(calls=(Call("look"), Call("look", {"at": 1}))), Call("look", {"at": 2}), "Red."]
    result = solo(server.model(api), tools=look).run("Look.").raise_for_status()
    assert [json.dumps(request.body).count(RED) for request in server.requests] == [0, 2, 3]
    assert bodies(result, "tool_result")[0].text == "The door\n[image 1]"
    first, second, _ = (each.reserved.input_tokens for each in bodies(result, "model_call"))
    assert second - first > 10_000


def test_a_model_that_reads_no_images_is_told_of_a_tools(server):
    server.script = [Call("look"), NO_IMAGES, "I cannot see it."]
    result = solo(server.model(), tools=look).run("Look.").raise_for_status()
    assert RED not in json.dumps(server.requests[-1].body) and "cannot be shown" in server.requests[-1].text
    assert result.warnings == ["openai:fake cannot read images, so solo sees none from its tools"]


def returned(value, **agent):
    model = ScriptedModel([call("give") if not agent else "Action: give\nAction Input: {}", "Seen."])
    result = solo(model, tools=tool(lambda: value, name="give", description="Give.", effect="read"), **agent).run("go")
    return bodies(result, "tool_result")[0].text, images_in(model.requests[-1])


def test_a_tool_may_return_an_image_in_several_forms():
    assert returned({"chart": Attachment.from_bytes("a.png", png())})[0] == '{"chart":"[image 1]"}'
    assert len(returned(MIXED)[1]) == 2
    assert returned(Image("image/jpeg", RED), strategy="react")[1][0].media_type == "image/png"
    (large,) = returned(Pillow.new("RGBA", (4000, 100)))[1]
    assert Pillow.open(io.BytesIO(base64.b64decode(large.base64))).size == (2000, 50)
    text, images = returned(Image("image/png", "AAAA"))
    assert "Image 1 is left out: it is damaged" in text and not images


async def test_a_tools_image_outlasts_its_process():
    model = ScriptedModel([call("look"), "Red.", "Still red.", "As I said."])
    crew = solo(model, tools=look)
    handle = await crew.start("Look.", thread="t", attachments=[MIXED])
    result = await handle.result()
    assert (await handle.replay()).output == "Red."
    last = [message for message in result.messages if message.kind == "model_call"][-1]
    await (await handle.fork(last.id)).result()
    await (await crew.start("Again?", thread="t")).result()
    assert [len(images_in(request)) for request in model.requests] == [2, 3, 3, 3]


def test_compaction_clears_old_images():
    model = ScriptedModel([*(call("look", at=n) for n in range(8)), "Done."], context_window=12_000)
    solo(model, tools=look).run("Look.").raise_for_status()
    assert 1 <= len(images_in(model.requests[-1])) < 6 and "[Images cleared" in model.requests[-1].text


def test_scans_that_do_not_fit_the_window_are_cut_with_a_warning():
    model = ScriptedModel(["Done."], context_window=3500)
    result = solo(model).run("Read.", attachments=[MIXED])
    assert len(images_in(model.requests[0])) == 1 and "saw only the start of 'Attachment: a.pdf'" in result.warnings[0]
