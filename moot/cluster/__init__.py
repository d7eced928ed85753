"""The same crews on Temporal workers, with their journal on Postgres."""

from moot.cluster.settings import Temporal
from moot.cluster.worker import Worker

__all__ = ["Temporal", "Worker"]
