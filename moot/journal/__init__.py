"""One run's record: its bus, `once`, and its budgets."""
