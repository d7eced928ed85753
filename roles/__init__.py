"""Role cards."""
