"""Stands between a model's wish to call a tool and the call."""
