"""Put a motion to a debate, watch it being argued, and get the outcome in a type of your own."""

import sys
from typing import Any, Literal

from pydantic import BaseModel, Field

from moot import Budget, Crew, Message


class Ruling(BaseModel):
    motion_is: Literal["carried", "rejected"]
    why: str = Field(max_length=200, description="One sentence.")


def report(message: Message[Any]) -> None:
    if message.kind == "reply":
        print(f"{message.sender} has spoken ({message.step})", file=sys.stderr)


def main(motion: str) -> None:
    result = Crew.load("debate").run(motion, output=Ruling, on_message=report, budget=Budget(calls=20))
    ruling = result.raise_for_status().output
    print(f"The motion is {ruling.motion_is}: {ruling.why}")
    print(f"{result.usage.calls} calls. Read it all with: moot show {result.run}", file=sys.stderr)


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]) or "A small team should ship on Fridays")
