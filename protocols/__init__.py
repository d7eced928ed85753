"""The built-in protocols. They use only Moot's public API, so one of yours is their equal."""

from .chat import Chat
from .debate import Debate
from .hierarchy import Hierarchy
from .pipeline import Pipeline
from .steps import Step
from .vote import Vote

__all__ = ["Chat", "Debate", "Hierarchy", "Pipeline", "Step", "Vote"]
