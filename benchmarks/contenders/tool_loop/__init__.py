"""The work: one agent calls a tool nine times and then answers, streaming every reply in Anthropic's format.

A contender's `run` returns the pieces of text that it was handed as they came.
"""

from script import PIECE, REMARK, TEXT, TOOL_CALLS

SYSTEM = "You are a researcher."
TASK = "Write a short note on how to take a flock across a river."
MODEL = "claude-sonnet-4-5"
MAX_TOKENS = 4096
MAX_TURNS = 20

looked_up: list[int] = []


async def look_up(number: int) -> str:
    """Read an entry of the handbook."""
    looked_up.append(number)
    return TEXT


def check(pieces: list[str]) -> None:
    assert looked_up == list(range(TOOL_CALLS)), looked_up
    assert "".join(pieces) == REMARK * TOOL_CALLS + TEXT, pieces
    assert max(map(len, pieces)) <= PIECE, "the text was not streamed"
    looked_up.clear()
