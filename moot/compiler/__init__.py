"""Turns a crew's definition into members that can run, and checks its cost and flows."""
