"""A run as people read it: its tree of turns, and the renderings of that tree."""
