"""A strict stand-in for hosted models: Chat Completions, Responses and Anthropic Messages, on loopback.

    with FakeServer() as server:
        server.script = ["Hello.", Call("add", {"a": 1}), Status(429), Fault.RESET, Reply("Cut", stop="length")]
        solo(server.model("messages")).run("task")
        server.requests[0].body

With nothing scripted, every valid request gets a valid reply.
"""

from .script import Call, Fault, Received, Reply, Status
from .server import APIS, FakeServer

__all__ = ["APIS", "Call", "FakeServer", "Fault", "Received", "Reply", "Status"]
