"""Plays one case of a shipped scenario with a scripted model, its real tools and its own `expect`."""

import asyncio
import json
from pathlib import Path

from support import bodies

from moot.evals import Scenario
from moot.testing import ScriptedModel

APPROVE = {"feedback": "It will do.", "approved": True}


def reject(feedback):
    return {"feedback": feedback, "approved": False}


def play(name, case, script, *, fails=None, act=True):
    """The run's result. The script must be used up, and the case must pass, or fail on the check named by `fails`."""
    with ScriptedModel(script) as model:
        scenario = Scenario.load(name, model=model)
        [trial] = scenario.evaluate(cases=[case], act=act).results
        assert (trial.passed, trial.cause) == (not fails, fails), trial.detail
    return asyncio.run(scenario.crew.attach(trial.run, scope=trial.scope).result())


def results(result, tool):
    """What each call of a tool gave: its text, or the kind of its error."""
    return [each.error or each.text for each in bodies(result, "tool_result") if each.name == tool]


def shown(*words, then, never=()):
    """A reply that is given only if the prompt holds these words, and none of those."""

    def reply(request):
        assert [each for each in words if each not in request.text] == [], "missing from the prompt"
        assert [each for each in never if each in request.text] == [], "leaked into the prompt"
        return then

    return reply


def entries(file):
    return [json.loads(line) for line in Path(file).read_text("utf-8").splitlines()] if Path(file).exists() else []
