"""The built-in protocols. They use only Moot's public API, so one of yours is their equal."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .chat import Chat
    from .debate import Debate
    from .hierarchy import Hierarchy
    from .pipeline import Pipeline
    from .steps import Review, Step
    from .vote import Vote
else:

    def __getattr__(name):
        """Each is imported on first use, so that a crew pays only for its own."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "steps" if name in ("Review", "Step") else name.lower()
        return getattr(import_module(f".{module}", __name__), name)


__all__ = ["Chat", "Debate", "Hierarchy", "Pipeline", "Review", "Step", "Vote"]
