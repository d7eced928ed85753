"""Ready crews."""
