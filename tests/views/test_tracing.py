"""What reaches a collector. Most tests run a process of their own, since an app's tracer provider is global."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import forked
import grpc
import pytest
from fake_server import FakeServer
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from serving import KEEPING_KIT, clerk, write_desk
from support import moot, solo, write

from moot import Runtime
from moot.testing import ScriptedModel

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
        assert "moot.views.spans" not in sys.modules and "opentelemetry.sdk" not in sys.modules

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
    ran = forked.run([sys.executable, write("app.py", script)])
    assert ran.stdout.split() == ["4", "1"], ran.stderr


@pytest.fixture
def grpc_spans(monkeypatch):
    found = []

    class Collector(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            if ("x-team", "blue") in context.invocation_metadata():
                found.extend(s for each in request.resource_spans for scope in each.scope_spans for s in scope.spans)
            return ExportTraceServiceResponse()

    with ThreadPoolExecutor(1) as threads:
        server = grpc.server(threads)
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Collector(), server)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue")
        server.start()
        yield found
        server.stop(None).wait()


def run_with(monkeypatch, **protocols):
    """Moot's own provider is not global, so this needs no process."""
    for name, value in protocols.items():
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
    with Runtime() as runtime:
        assert solo(ScriptedModel(["Hello."])).run("Hi", runtime=runtime).status == "done"


@pytest.mark.parametrize("protocols", [{"PROTOCOL": "grpc"}, {"PROTOCOL": "http/protobuf", "TRACES_PROTOCOL": "GRPC "}])
def test_spans_go_by_grpc_on_request(grpc_spans, monkeypatch, protocols):
    run_with(monkeypatch, **protocols)
    assert sorted(span.name.split()[0] for span in grpc_spans) == ["chat", "invoke_agent", "invoke_workflow"]


@pytest.mark.parametrize("protocol", ["http/protobuf", "http/json"])
def test_the_protocol_for_traces_comes_first_and_an_unknown_one_is_named(spans, monkeypatch, caplog, protocol):
    run_with(monkeypatch, PROTOCOL="grpc", TRACES_PROTOCOL=protocol)
    assert len(spans) == 3
    assert ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL is http/json" in caplog.text) == (protocol == "http/json")


def test_a_missing_exporter_is_named_with_its_install_command(spans):
    script = """
        import sys
        from moot import Crew

        sys.modules["grpc"] = None
        print(Crew.load("desk.yaml").run("Hi").status)
    """
    environment = os.environ | {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
    ran = subprocess.run([sys.executable, write("app.py", script)], capture_output=True, text=True, env=environment)
    assert (ran.stdout, spans) == ("done\n", []) and "pip install 'moot[otel-grpc]'" in ran.stderr


def test_a_tools_state_is_in_no_span(spans):
    write("kit.py", KEEPING_KIT)
    moot("run", "desk.yaml", "PAY", env=CAPTURE)
    assert [span.name for span in spans].count("execute_tool ledger") == 1
    assert "Balanced." in str(spans) and "SECRET-STATE" not in str(spans)
