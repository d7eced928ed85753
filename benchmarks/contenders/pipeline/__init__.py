"""The work: a researcher, a writer and a critic, each seeing the task and all replies so far.

A contender's `run` returns the last reply.
"""

ROLES = ("researcher", "writer", "critic")
TASK = "Write a short note on how to take a flock across a river."
MODEL = "gpt-4o-mini"
REPLY_LENGTH = 600


def system(role: str) -> str:
    return f"You are a {role}."


def check(answer: str) -> None:
    assert len(answer) >= REPLY_LENGTH - 1, answer  # some strip the last space
