"""Runs a crew against the stand-in server in one wire format."""

import asyncio
from dataclasses import dataclass

import pytest
from fake_server import FakeServer
from support import solo

from moot import tool


@tool(effect="read")
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@dataclass
class Wire:
    """One format, streamed or plain."""

    server: FakeServer
    api: str
    streamed: bool
    heard: str = ""  # the text that was streamed

    def run(self, *script, model=None, attachments=(), **agent):
        """Run one agent against these replies. `model` holds further settings."""
        self.server.script = list(script)
        return self.play(solo(self.server.model(self.api, **model or {}), **agent), attachments=attachments)

    def play(self, crew, **options):
        async def listen():
            handle = await crew.start("Count the sheep.", **options)
            async for message in handle.stream(kinds=[], deltas=self.streamed):
                self.heard += message.text
            return await handle.result()

        result = asyncio.run(listen())
        assert all(request.body.get("stream", False) == self.streamed for request in self.server.requests)
        return result


def only_on(*apis):
    return pytest.mark.parametrize(
        "wire", [f"{api}-{how}" for api in apis for how in ("plain", "streamed")], indirect=True
    )
