"""The A2A SDK's own server on loopback, with an agent that does what a test tells it to."""

import asyncio
import os
import socket
import threading
from contextlib import asynccontextmanager

os.environ["OTEL_INSTRUMENTATION_A2A_SDK_ENABLED"] = "false"

import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, TaskState
from a2a.utils.errors import TaskNotFoundError
from starlette.applications import Starlette
from starlette.responses import Response


class Handler(DefaultRequestHandler):
    forgotten = ()

    async def on_get_task(self, params, context):
        if params.id in self.forgotten:
            raise TaskNotFoundError
        return await super().on_get_task(params, context)


class Remote(AgentExecutor):
    """Each message takes the next of `script`, whose last is repeated: a text, parts, or one of the steps below."""

    def __init__(self):
        self.socket = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.socket.getsockname()[1]}"
        self.release, self.polled = threading.Event(), threading.Event()
        self.script, self.messages, self.cancelled, self.headers, self.status = ["Hello."], [], [], [], None
        self.card = AgentCard(
            name="remote",
            description="For tests",
            version="1",
            capabilities=AgentCapabilities(streaming=True),
            default_input_modes=["text/plain"],
            default_output_modes=["text/plain"],
            skills=[AgentSkill(id="talk", name="talk", description="Talks", tags=["test"])],
            supported_interfaces=[
                AgentInterface(url=f"{self.url}/rpc", protocol_binding="JSONRPC", protocol_version="1.0")
            ],
        )
        self.handler = Handler(self, InMemoryTaskStore(), self.card)
        routes = create_agent_card_routes(self.card) + create_jsonrpc_routes(
            self.handler, "/rpc", enable_v0_3_compat=True
        )
        self.app = Starlette(routes=routes + create_rest_routes(self.handler, path_prefix="/rest"), lifespan=self.life)

    @asynccontextmanager
    async def life(self, app):
        yield
        await self.handler.aclose()

    async def serve(self, scope, receive, send):
        async def listen():
            event = await receive()
            if b'"GetTask"' in event.get("body", b""):  # so its caller has committed the task's id
                self.polled.set()
            return event

        if scope["type"] == "http":
            self.headers.append(dict(scope["headers"]))
        app = Response(status_code=self.status) if self.status and scope["type"] == "http" else self.app
        await app(scope, listen, send)

    def __enter__(self):
        self.server = uvicorn.Server(uvicorn.Config(self.serve, interface="asgi3", log_config=None, ws="none"))
        self.thread = threading.Thread(target=self.server.run, args=([self.socket],), daemon=True)
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.release.set()
        self.server.should_exit = True

    @property
    def tasks(self):
        return list(dict.fromkeys(message.task_id for message in self.messages))

    @property
    def texts(self):
        return [message.parts[0].text for message in self.messages]

    async def execute(self, context, event_queue):
        self.messages.append(context.message)
        step = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        if getattr(step, "is_before_task", False):
            return await step(self, updater)
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        await updater.start_work()
        return await (step(self, updater) if callable(step) else finish(updater, step))

    async def cancel(self, context, event_queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


async def finish(updater, reply):
    await updater.add_artifact([new_text_part(reply)] if isinstance(reply, str) else reply)
    await updater.complete()


def held(reply):
    """The task works until it is released."""

    async def step(remote, updater):
        while not remote.release.is_set():
            await asyncio.sleep(0.01)
        await finish(updater, reply)

    return step


def message(text, *, is_held=False):
    """A reply with no task."""

    async def step(remote, updater):
        while is_held and not remote.release.is_set():
            await asyncio.sleep(0.01)
        await updater.event_queue.enqueue_event(new_text_message(text))

    step.is_before_task = True
    return step


def state(name, text):
    async def step(remote, updater):
        said = updater.new_agent_message([new_text_part(text)])
        await updater.update_status(TaskState.Value(f"TASK_STATE_{name}"), said)

    return step
