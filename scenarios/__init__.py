"""Crews with cases and data. Every company, product, person and figure in them is invented."""
