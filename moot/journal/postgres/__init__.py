"""The store on Postgres, for runs that several machines share."""

from moot.journal.postgres.store import PostgresStore

__all__ = ["PostgresStore"]
