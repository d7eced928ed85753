"""A released import path, kept alive. The code is in `moot.runtime.crew`."""

from moot.runtime.crew import Crew, RunOptions

__all__ = ["Crew", "RunOptions"]
