"""Crews of role-specialised agents that exchange typed messages over a durable bus."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from moot.budget import Budget as Budget
    from moot.concurrency import gather as gather
    from moot.crew import Crew as Crew
    from moot.errors import CrewError as CrewError
    from moot.errors import ModelError as ModelError
    from moot.errors import MootError as MootError
    from moot.errors import RunError as RunError
    from moot.errors import StepError as StepError
    from moot.errors import StoreError as StoreError
    from moot.guard.tool import Context as Context
    from moot.guard.tool import Tool as Tool
    from moot.guard.tool import ToolError as ToolError
    from moot.guard.tool import tool as tool
    from moot.guard.toolkit import Toolkit as Toolkit
    from moot.handle import Handle as Handle
    from moot.messages import Attachment as Attachment
    from moot.messages import Decision as Decision
    from moot.messages import Message as Message
    from moot.messages import Pending as Pending
    from moot.messages import Usage as Usage
    from moot.models.model import Model as Model
    from moot.outline import Turn as Turn
    from moot.result import Result as Result
    from moot.run import Run as Run
    from moot.runtime import Runtime as Runtime
    from moot.spec.definition import Agent as Agent
    from moot.spec.protocol import AgentName as AgentName
    from moot.spec.protocol import Protocol as Protocol

# Imported on first use, so that `moot --help` pays for none of it.
_MODULES = {
    "Agent": "spec.definition",
    "AgentName": "spec.protocol",
    "Attachment": "messages",
    "Budget": "budget",
    "Context": "guard.tool",
    "Crew": "crew",
    "CrewError": "errors",
    "Decision": "messages",
    "Handle": "handle",
    "Message": "messages",
    "Model": "models.model",
    "ModelError": "errors",
    "MootError": "errors",
    "Pending": "messages",
    "Protocol": "spec.protocol",
    "Result": "result",
    "Run": "run",
    "RunError": "errors",
    "Runtime": "runtime",
    "StepError": "errors",
    "StoreError": "errors",
    "Tool": "guard.tool",
    "ToolError": "guard.tool",
    "Toolkit": "guard.toolkit",
    "Turn": "outline",
    "Usage": "messages",
    "gather": "concurrency",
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
