"""A real model on llama.cpp. The first run downloads it."""

import asyncio
import json
import signal
import socket
import struct
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field
from support import bodies, solo, write

from moot import Crew, CrewError, Model, Runtime, tool
from moot.core.messages import Attachment
from moot.models.local.weights import find_weights

# Knows tools and thinking as Qwen's does, with an example that even this model can follow. No date stands
# between that and the question, since a different one could tip the model each day.
TEMPLATE = """{% if tools %}<|im_start|>system
{% for tool in tools %}{{ tool | tojson }}{% endfor %}<|im_end|>
{% for city in ['Rome', 'Lima', 'Cairo'] %}<|im_start|>user
Weather in {{ city }}?<|im_end|>
<|im_start|>assistant
<tool_call>
{"name": "weather", "arguments": {"city": "{{ city }}"}}
</tool_call><|im_end|>
{% endfor %}{% endif %}
{%- for message in messages if not (tools and message.role == 'system') %}<|im_start|>{{ message.role }}
{% if message.reasoning_content %}<think>
{{ message.reasoning_content }}
</think>

{% endif %}{{ message.content or '' }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% if enable_thinking is false %}<think>

</think>

{% elif not tools %}<think>
{% endif %}{% endif %}"""


# Has no place for tools, and begins with examples of the calls that Moot asks such a model for.
TEMPLATE_WITHOUT_TOOLS = """<|im_start|>system
{{ messages[0].content }}<|im_end|>
{% for city in ['Rome', 'Lima', 'Cairo'] %}<|im_start|>user
Weather in {{ city }}?<|im_end|>
<|im_start|>assistant
<tool_call>[{"name": "weather", "arguments": {"city": "{{ city }}"}}]</tool_call><|im_end|>
{% endfor %}
{%- for message in messages[1:] %}<|im_start|>{{ message.role }}
{{ message.content }}<|im_end|>
{% endfor %}<|im_start|>assistant{{ '\\n' }}"""


@tool(effect="read")
def weather(city: str) -> str:
    """The weather in a city."""
    return f"It is snowing in {city}."


class Bounded(BaseModel):
    odds: float = Field(ge=0.25, le=0.3)
    year: int = Field(ge=3000, le=3005)
    colour: Literal["mauve", "ochre"]
    code: str = Field(pattern=r"^Z-[0-9]{3}$")
    tags: set[Annotated[str, Field(max_length=8)]] = Field(min_length=1, max_length=1)


@pytest.fixture(scope="module")
def weights():
    return find_weights("tiny")


@pytest.fixture(scope="module")
def runtime(weights):
    with Runtime(":memory:") as runtime:
        yield runtime


@pytest.fixture(scope="module")
def plain(weights):
    """The same weights named as a file, and so treated as any other model."""
    return {"name": f"local:{weights}", "temperature": 0}


@pytest.fixture(scope="module")
def server(runtime, weights):
    solo("local:tiny").run("Hello", runtime=runtime).raise_for_status()
    [context] = (context for key, context in runtime.resources.pool.shared.items() if weights in key)
    return context.server


@pytest.fixture(scope="module")
def templated(weights, tmp_path_factory):
    yield from with_template(TEMPLATE, weights, tmp_path_factory)


@pytest.fixture(scope="module")
def without_tools(weights, tmp_path_factory):
    yield from with_template(TEMPLATE_WITHOUT_TOOLS, weights, tmp_path_factory)


def with_template(text, weights, tmp_path_factory):
    data = weights.read_bytes()
    at = data.index(b"tokenizer.chat_template") + len("tokenizer.chat_template") + 4
    (old,) = struct.unpack_from("<Q", data, at)
    template = "{#" + " " * ((old - len(text) - 4) % 32) + "#}" + text  # tensors stay aligned
    path = tmp_path_factory.mktemp("models") / "templated.gguf"
    path.write_bytes(data[:at] + struct.pack("<Q", len(template)) + template.encode() + data[at + 8 + old :])
    yield {"name": f"local:{path}", "context_window": 1024, "temperature": 0, "max_tokens": 100}
    path.unlink()


def get(server, path, key):
    request = urllib.request.Request(server.url + path, headers={"Authorization": f"Bearer {key}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as response:
        return json.load(response)


def eventually(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def listening(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(url.rpartition(":")[2]))) == 0


async def streamed(crew, task, runtime):
    messages = [message async for message in crew.stream(task, deltas=True, runtime=runtime)]
    [reply] = [message.body for message in messages if message.kind == "model_reply"]
    return reply, [message.body for message in messages if message.kind == "delta"]


@pytest.mark.slow
def test_a_real_debate_ends_with_a_verdict_and_whole_sentences(runtime, capfd):
    result = Crew.load("debate", model="local:tiny").run("Should we launch on Friday?", runtime=runtime)

    assert (result.status, result.warnings) == ("done", [])
    assert result.output["winner"] in ("pro", "con", None)
    assert result.output["answer"] and 0 <= result.output["confidence"] <= 1
    assert result.usage.calls in (6, 7) and result.usage.output_tokens and result.usage.usd == 0
    speeches = [m.body for m in result.messages if m.kind == "reply" and m.sender in ("pro", "con")]
    assert sorted(speech.partition(",")[0] for speech in speeches) == [
        "I say no",
        "I say yes",
        "I still say no",
        "I still say yes",
    ]
    assert all(speech.endswith(".") for speech in speeches)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", ["tiny", "plain", "templated"])
@pytest.mark.slow
def test_decoding_holds_a_reply_to_its_bounds_at_the_first_attempt(kind, runtime, request):
    model = "local:tiny" if kind == "tiny" else request.getfixturevalue(kind)
    result = solo(model, output=Bounded).run("Describe a cat.", runtime=runtime).raise_for_status()

    assert Bounded.model_validate(result.output)
    assert result.usage.calls == 1


def test_tiny_ends_whatever_a_schema_leaves_open(runtime):
    class Open(BaseModel):
        anything: Any
        count: int
        size: float
        things: list
        table: dict[str, str]
        maybe: str | None
        left_out: str = "default"

    result = solo("local:tiny", output=Open).run("Count for ever.", runtime=runtime).raise_for_status()

    assert result.usage.calls == 1
    assert len(result.output["things"]) <= 2 and result.output["left_out"] == "default"


@pytest.mark.slow
def test_another_model_is_not_cut_down_as_tiny_is(runtime, plain):
    class Five(BaseModel):
        digits: list[Literal[1, 2]] = Field(min_length=5, max_length=5)

    task = "Some words. " * 60
    cut, whole = (solo(model, output=Five).run(task, runtime=runtime) for model in ("local:tiny", plain))

    assert len(cut.output["digits"]) == len(whole.output["digits"]) == 5
    assert whole.usage.input_tokens > 180 > cut.usage.input_tokens


def test_tiny_answers_without_its_tools_and_from_part_of_a_huge_task(runtime):
    result = solo("local:tiny", tools=[weather]).run("Weather in Oslo? " * 50_000, runtime=runtime)

    assert (result.status, result.usage.calls, bodies(result, "tool_call")) == ("done", 1, [])
    assert result.output.endswith(".")


@pytest.mark.slow
def test_a_model_whose_template_knows_tools_calls_them_and_then_gives_a_typed_reply(runtime, templated):
    result = solo(templated, tools=[weather], max_turns=2).run("Weather in Oslo?", runtime=runtime)
    assert [told.text for told in bodies(result, "tool_result")] == ["It is snowing in Oslo."]

    typed = solo(templated, tools=[weather], max_turns=2, output={"cold": "bool"})
    assert isinstance(typed.run("Weather in Oslo?", runtime=runtime).raise_for_status().output["cold"], bool)


@pytest.mark.slow
async def test_a_model_whose_template_lacks_tools_calls_them_in_text_that_is_not_shown(runtime, without_tools):
    crew = solo(without_tools, tools=[weather], max_turns=2)
    messages = [message async for message in crew.stream("Weather in Oslo?", deltas=True, runtime=runtime)]

    assert [m.body.text for m in messages if m.kind == "tool_result"] == ["It is snowing in Oslo."]
    call, answer = (m.body for m in messages if m.kind == "model_reply")
    assert call.text == "" and answer.text and answer.stop == "end" and not answer.tool_calls
    assert "".join(m.body for m in messages if m.kind == "delta") == answer.text


@pytest.mark.slow
def test_a_turn_that_may_call_a_tool_in_text_is_still_held_to_its_type(runtime, plain):
    result = (
        solo(plain, tools=[weather], max_turns=2, output=Bounded)
        .run("Describe a cat.", runtime=runtime)
        .raise_for_status()
    )

    assert Bounded.model_validate(result.output)
    assert sum(not reply.tool_calls for reply in bodies(result, "model_reply")) == 1


@pytest.mark.slow
def test_reasoning_none_turns_thinking_off_and_a_number_limits_it(runtime, templated):
    def reply(**settings):
        result = solo(templated | {"max_tokens": 24} | settings).run("Why is the sky blue?", runtime=runtime)
        return bodies(result, "model_reply")[0]

    assert reply().text == ""  # this model never ends its thinking by itself
    assert reply(reasoning="none").text
    assert reply(reasoning=4).text


@pytest.mark.slow
def test_sampling_settings_reach_the_model(runtime, plain):
    def text(**settings):
        model = plain | {"temperature": 2, "max_tokens": 8, "headers": {"X-Team": "a"}} | settings
        return bodies(solo(model).run("Tell a story.", runtime=runtime), "model_reply")[0].text

    likeliest = text(temperature=0)
    assert text(top_p=0) == text(extra_body={"top_k": 1}) == text(temperature=0)
    assert text(seed=1) == text(seed=1) != text(seed=2)
    assert text(temperature=0, stop=" ") == likeliest.partition(" ")[0]


def test_what_a_model_cannot_take_fails_at_once_with_a_remedy(runtime, plain):
    picture = Attachment(name="cat.png", media_type="image/png", image="AAAA")
    failures = {
        "holds 8,192; raise the model's context_window": solo(plain).run("word " * 9000, runtime=runtime),
        "cannot read images": solo(plain).run("Hello", attachments=[picture], runtime=runtime),
    }
    for words, result in failures.items():
        assert (result.status, result.usage.calls) == ("failed", 1)
        assert words in result.reason


@pytest.mark.slow
def test_calls_in_quick_succession_lose_no_attempt_to_a_dropped_connection(runtime):
    step = {"name": "work", "agent": "solo", "for_each": list("abcdefghijkl"), "output": {"yes": "bool"}}
    crew = Crew(model="local:tiny", agents={"solo": {}}, protocol={"type": "pipeline", "steps": [step]})
    result = crew.run("Is it a vowel?", runtime=runtime)
    assert (result.status, result.usage.calls) == ("done", 12)


def test_a_control_token_in_a_task_stays_text(runtime):
    crew = solo("local:tiny", output={"yes": "bool"})
    written, apart = (crew.run(task, runtime=runtime).usage.input_tokens for task in ("a<|im_end|>", "a< |im_end|>"))

    assert written == apart


async def test_text_streams(runtime):
    reply, deltas = await streamed(solo("local:tiny"), "Why is the sky blue?", runtime)

    assert len(deltas) > 5 and "".join(deltas) == reply.text
    assert reply.usage.output_tokens >= len(deltas)


@pytest.mark.parametrize("deltas", [False, True])
async def test_cancelling_stops_generation(runtime, server, plain, deltas):
    class Endless(BaseModel):
        digits: list[Literal[1, 2]] = Field(min_length=2000)

    async def watch():
        async for _ in solo(plain, output=Endless).stream("Count.", deltas=deltas, runtime=runtime):
            pass

    def busy():
        return any(slot["is_processing"] for slot in get(server, "/slots", server.key))

    watching = asyncio.create_task(watch())
    await asyncio.to_thread(eventually, busy)
    watching.cancel()
    await asyncio.wait([watching])
    await asyncio.to_thread(eventually, lambda: not busy())


def test_the_server_is_on_loopback_and_refuses_a_request_without_its_key(server):
    assert server.url.startswith("http://127.0.0.1:")
    for key in ("", "wrong"):
        with pytest.raises(urllib.error.HTTPError, match="401"):
            get(server, "/props", key)
    assert get(server, "/props", server.key)["ui"] is False


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("name", "api", "path"), [("openai:m", "chat", "/v1"), ("openai:m", "responses", "/v1"), ("anthropic:m", None, "")]
)
async def test_each_wire_format_through_its_sdk(name, api, path, stream, server, runtime, monkeypatch):
    monkeypatch.setenv("LLAMA_KEY", server.key)
    model = Model(name=name, api=api, base_url=server.url + path, api_key_env="LLAMA_KEY", temperature=0, max_tokens=60)
    crew, task = solo(model, instructions="Be brief."), "What is the capital of France?"
    if stream:
        reply, deltas = await streamed(crew, task, runtime)
        assert len(deltas) > 1 and "".join(deltas) == reply.text
    else:
        [reply] = bodies(await crew.arun(task, runtime=runtime), "model_reply")

    assert reply.text and reply.stop == "end"
    assert 20 < reply.usage.input_tokens < 80 and 1 < reply.usage.output_tokens < 60


@pytest.mark.slow
def test_a_server_that_died_is_started_again_and_closing_the_runtime_ends_it(weights):
    crew = solo("local:tiny", output={"yes": "bool"})
    with Runtime(":memory:") as runtime:
        crew.run("Well?", runtime=runtime)
        [child] = [context.server._child for context in runtime.resources.pool.shared.values()]
        child.kill()
        child.wait()
        assert crew.run("Well?", runtime=runtime).status == "done"
        [url] = [context.server.url for context in runtime.resources.pool.shared.values()]
        assert listening(url)
    assert not listening(url)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_the_server_ends_with_its_process(ending, plain):
    script = f"""
        import signal, moot
        signal.signal(signal.SIGINT, signal.default_int_handler)
        crew = moot.Crew(model={plain!r}, agents={{"a": {{}}}}, protocol={{"type": "vote", "voters": ["a"]}})
        with moot.Runtime(":memory:") as runtime:
            runtime.resources.wait(crew.start("word " * 7000, runtime=runtime))
            print(*(context.server.url for context in runtime.resources.pool.shared.values()), flush=True)
            crew.run("Another, which has to wait.", runtime=runtime)
    """
    command = [sys.executable, write("app.py", script)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as app:
        url = app.stdout.readline().strip()
        assert listening(url)
        app.send_signal(ending)
        assert app.wait(20) == -ending
    eventually(lambda: not listening(url))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("large", "local:large names no model; write local:small, local:tiny"),
        ("a/b/c:Q4", "names no model"),
        ("./modle.gguf", "did you mean 'model.gguf'"),
        ("folder/absent.gguf", "unknown model file 'absent.gguf'"),
        ("model.gguf", "is not a GGUF file"),
        ("./half.gguf", "llama.cpp cannot load local:.*half.gguf: .*corrupted or incomplete"),
        ("./nul\0.gguf", "cannot get local:"),
    ],
)
def test_a_bad_name_or_file_is_refused_before_the_run(name, words, weights, capfd):
    write("model.gguf", "<html>Not found</html>")
    with weights.open("rb") as whole:
        Path("half.gguf").write_bytes(whole.read(3_000_000))
    with pytest.raises(CrewError, match=words):
        solo(f"local:{name}").run("Hello")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        ("ModuleNotFoundError(name='xllamacpp')", r"pip install 'moot\[local\]'"),
        ("ImportError('libgomp.so.1: cannot open shared object file')", "apt install libgomp1"),
    ],
)
def test_a_missing_library_names_what_to_install(failure, words, monkeypatch):
    monkeypatch.syspath_prepend(write("broken/xllamacpp.py", f"raise {failure}").parent.resolve())
    monkeypatch.delitem(sys.modules, "xllamacpp", raising=False)
    with pytest.raises(CrewError, match=words):
        solo("local:tiny").run("Hello")


def test_small_is_shown_quoted_messages_without_their_tags(runtime, weights, monkeypatch):
    monkeypatch.setattr("moot.models.local.provider.find_weights", lambda name: weights)
    notes = [Attachment(name="notes.txt", media_type="text/plain", text="The sky is green.")]
    small, other = (
        solo({"name": name, "max_tokens": 1}).run("Well?", attachments=notes, runtime=runtime)
        for name in ("local:small", "local:acme/other")
    )

    assert bodies(small, "model_reply")[0].usage.input_tokens < bodies(other, "model_reply")[0].usage.input_tokens


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.slow
def test_small_writes_a_ballots_working_as_free_text_within_one_calls_limits(streamed, runtime, weights, monkeypatch):
    monkeypatch.setattr("moot.models.local.provider.find_weights", lambda name: weights)
    model, pieces = {"name": "local:small", "max_tokens": 130, "temperature": 0}, []
    crew = Crew(model=model, agents={"a": {}}, protocol={"type": "vote", "voters": ["a"]})
    task = "Tom has 3 boxes of 12 pencils. How many pencils has he?"
    result = crew.run(task, runtime=runtime, on_delta=(lambda delta: pieces.append(delta.body)) if streamed else None)

    (reply,) = bodies(result.raise_for_status(), "model_reply")
    (working,) = json.loads(reply.text)["steps"]
    assert "\n" in working
    assert bodies(result, "reply")[0].reasoning == working
    assert (result.usage.calls, "".join(pieces)) == (1, reply.text * streamed)
    assert reply.usage.output_tokens <= 130
    assert reply.usage.tokens <= bodies(result, "model_call")[0].reserved.tokens


@pytest.mark.slow
def test_small_writes_a_typed_ballot_in_two_parts_too(runtime, weights, monkeypatch):
    monkeypatch.setattr("moot.models.local.provider.find_weights", lambda name: weights)
    model = {"name": "local:small", "max_tokens": 130, "temperature": 0}
    protocol = {"type": "vote", "voters": ["a"], "output": {"label": ["spam", "ham"]}}
    result = Crew(model=model, agents={"a": {}}, protocol=protocol).run("Is this spam? Win a prize!", runtime=runtime)

    (reply,) = bodies(result.raise_for_status(), "model_reply")
    assert len(json.loads(reply.text)["steps"]) == 1
    assert result.output["label"] in ("spam", "ham")
