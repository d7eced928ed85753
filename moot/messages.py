"""A released import path, kept alive. The code is in `moot.core.messages`."""

from moot.core.messages import Attachment, Decision, Message, ModelReply, Pending, ToolCall, Usage

__all__ = ["Attachment", "Decision", "Message", "ModelReply", "Pending", "ToolCall", "Usage"]
