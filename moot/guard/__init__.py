"""Tools, and the checks that a model's call of one must pass: its arguments, its scope and any approval."""
