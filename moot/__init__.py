"""Crews of role-specialised agents that exchange typed messages over a durable bus."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from moot.core.cited import Cited as Cited
    from moot.core.concurrency import gather as gather
    from moot.core.errors import CrewError as CrewError
    from moot.core.errors import ModelError as ModelError
    from moot.core.errors import MootError as MootError
    from moot.core.errors import RunError as RunError
    from moot.core.errors import StepError as StepError
    from moot.core.errors import StoreError as StoreError
    from moot.core.messages import Attachment as Attachment
    from moot.core.messages import Decision as Decision
    from moot.core.messages import Message as Message
    from moot.core.messages import Pending as Pending
    from moot.core.messages import Usage as Usage
    from moot.core.result import Result as Result
    from moot.engine.outline import Turn as Turn
    from moot.engine.protocol import Protocol as Protocol
    from moot.engine.run import Run as Run
    from moot.guard.scope import Scope as Scope
    from moot.guard.tool import Context as Context
    from moot.guard.tool import Tool as Tool
    from moot.guard.tool import ToolError as ToolError
    from moot.guard.tool import tool as tool
    from moot.guard.toolkit import Toolkit as Toolkit
    from moot.journal.budget import Budget as Budget
    from moot.journal.state import State as State
    from moot.memory.settings import Memory as Memory
    from moot.models.model import Model as Model
    from moot.runtime.crew import Crew as Crew
    from moot.runtime.handle import Handle as Handle
    from moot.runtime.runtime import Runtime as Runtime
    from moot.runtime.text import Withdrawn as Withdrawn
    from moot.spec.definition import Agent as Agent
    from moot.spec.inputs import Input as Input
    from moot.spec.protocol import AgentName as AgentName

# Imported on first use, so that `moot --help` pays for none of it.
_MODULES = {
    "Agent": "spec.definition",
    "AgentName": "spec.protocol",
    "Attachment": "core.messages",
    "Budget": "journal.budget",
    "Cited": "core.cited",
    "Context": "guard.tool",
    "Crew": "runtime.crew",
    "CrewError": "core.errors",
    "Decision": "core.messages",
    "Handle": "runtime.handle",
    "Input": "spec.inputs",
    "Memory": "memory.settings",
    "Message": "core.messages",
    "Model": "models.model",
    "ModelError": "core.errors",
    "MootError": "core.errors",
    "Pending": "core.messages",
    "Protocol": "engine.protocol",
    "Result": "core.result",
    "Run": "engine.run",
    "RunError": "core.errors",
    "Runtime": "runtime.runtime",
    "Scope": "guard.scope",
    "State": "journal.state",
    "StepError": "core.errors",
    "StoreError": "core.errors",
    "Tool": "guard.tool",
    "ToolError": "guard.tool",
    "Toolkit": "guard.toolkit",
    "Turn": "engine.outline",
    "Usage": "core.messages",
    "Withdrawn": "runtime.text",
    "gather": "core.concurrency",
    "tool": "guard.tool",
}

if not TYPE_CHECKING:
    __all__ = list(_MODULES)

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'moot' has no attribute '{name}'")
        globals()[name] = getattr(import_module(f"moot.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__():
        return __all__
