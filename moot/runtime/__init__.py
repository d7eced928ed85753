"""Starts, continues and watches runs."""

from moot.runtime.runtime import Runtime

__all__ = ["Runtime"]
