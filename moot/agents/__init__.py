"""Members of a crew. A model call passes through `loop`, `conversation` and `calling`."""
