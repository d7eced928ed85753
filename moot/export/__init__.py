"""A run as people read it: its transcript, as plain words, Markdown or HTML."""
