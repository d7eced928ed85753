"""What the model's server says. The contenders check what they were given against it."""

TEXT = ("The flock crossed the ford before noon, and none was lost. " * 11)[:600]
REMARK = ("I will look up the next entry before I answer. " * 3)[:120]  # streamed before each call of a tool
PIECE = 30  # characters in each chunk of a stream
TOOL_CALLS = 9
