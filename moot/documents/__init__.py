"""Users' files, read as text or as rows."""
