"""The store on Postgres, for runs that several machines share."""

from moot.store.postgres.store import PostgresStore

__all__ = ["PostgresStore"]
