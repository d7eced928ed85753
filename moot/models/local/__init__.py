"""`local:` models, which run on this machine."""
