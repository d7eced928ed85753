"""A released import path, kept alive. The code is in `moot.core.errors`."""

from moot.core.errors import CrewError, ModelError, MootError, RunError, StepError, StoreError

__all__ = ["CrewError", "ModelError", "MootError", "RunError", "StepError", "StoreError"]
