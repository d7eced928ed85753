"""Each test runs a process of its own, since a tracer provider is global, and reads what reaches a collector."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from fake_server import FakeServer
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from serving import clerk, write_desk
from support import moot, write

CAPTURE = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"}


@pytest.fixture(autouse=True)
def desk(monkeypatch):
    write_desk()
    with FakeServer(clerk) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
        monkeypatch.setenv("MOOT_MODEL", "openai:gpt-4o-mini")
        yield


@pytest.fixture
def spans(monkeypatch):
    found = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            found.extend(s for each in sent.resource_spans for scope in each.scope_spans for s in scope.spans)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield found
        server.shutdown()


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


def tree(spans, parent=b""):
    children = sorted((span for span in spans if span.parent_span_id == parent), key=lambda s: s.start_time_unix_nano)
    return [(span.name, *tree(spans, span.span_id)) for span in children]


def test_each_stretch_is_a_tree_of_spans_with_no_text(spans):
    assert moot("run", "desk.yaml", "PAY SECRET-TASK", "--run-id", "r").returncode == 4
    assert moot("approve", "r").returncode == 0
    assert moot("run", "desk.yaml", "BREAK").returncode == 1
    chat = ("chat gpt-4o-mini",)
    assert tree(spans) == [
        ("invoke_workflow desk", ("invoke_agent clerk", chat, ("execute_tool ledger",), chat)),
        ("invoke_workflow desk", ("invoke_agent clerk", ("execute_tool pay",), chat)),
        ("invoke_workflow desk", ("invoke_agent clerk", chat)),
    ]
    assert [attributes(s)["moot.status"] for s in spans if not s.parent_span_id] == ["waiting", "done", "failed"]
    first, *_, last = (attributes(span) for span in spans if span.name == chat[0])
    wanted = {"provider.name": "openai", "usage.input_tokens": 20, "usage.output_tokens": 5, "conversation.id": "r"}
    assert {key: first[f"gen_ai.{key}"] for key in wanted} == wanted and last["error.type"] == "model_error"
    assert "SECRET" not in str(spans) and "At your service" not in str(spans)


def test_text_is_sent_on_request(spans):
    moot("run", "desk.yaml", "PAY up", env=CAPTURE)
    by_name = {span.name: attributes(span) for span in spans}
    heard = json.loads(by_name["chat gpt-4o-mini"]["gen_ai.input.messages"])
    assert [each["role"] for each in heard] == ["user", "assistant", "tool"] and "PAY up" in str(heard[0])
    assert "SECRET-PROMPT" in by_name["chat gpt-4o-mini"]["gen_ai.system_instructions"]
    assert by_name["execute_tool ledger"]["gen_ai.tool.call.result"] == "SECRET-RESULT"


def test_it_is_off_until_an_app_has_a_provider_and_then_joins_that_apps_trace():
    script = """
        import sys
        from moot import Crew

        Crew.load("desk.yaml").run("Hi")
        assert "moot.spans" not in sys.modules and "opentelemetry.sdk" not in sys.modules

        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        trace.set_tracer_provider(provider := TracerProvider())
        provider.add_span_processor(export.SimpleSpanProcessor(kept := InMemorySpanExporter()))
        with trace.get_tracer("app").start_as_current_span("request"):
            Crew.load("desk.yaml").run("Hi")
        spans = kept.get_finished_spans()
        print(len(spans), len({span.context.trace_id for span in spans}))
    """
    ran = subprocess.run([sys.executable, write("app.py", script)], capture_output=True, text=True)
    assert ran.stdout.split() == ["4", "1"], ran.stderr
