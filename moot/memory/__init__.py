"""What agents keep across runs, and how it is found again."""
