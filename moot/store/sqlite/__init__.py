"""The store on SQLite, which is the default."""
