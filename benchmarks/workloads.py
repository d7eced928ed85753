"""The crews that several benchmarks run. It imports no SDK, whose objects would add to what they measure."""

from moot import Crew

TASK = "Write a short note on how to take a flock across a river."


def model(url: str, provider: str = "openai") -> dict:
    return {"name": f"{provider}:bench", "base_url": url, "price": {"input": 1, "output": 1}}


def pipeline(model: dict, steps: int, **agent: object) -> Crew:
    listed = [{"name": f"s{n}", "agent": "a"} for n in range(steps)]
    return Crew(model=model, agents={"a": agent}, protocol={"type": "pipeline", "steps": listed})


def debate_of(names: str, **more: object) -> dict:
    return {"type": "debate", "debaters": list(names), "sides": {name: f"side {name}" for name in names}, **more}
