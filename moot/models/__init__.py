"""Providers. To add one, register a callable from `Model` to `Provider` under the entry point `moot.providers`."""

from moot.core.messages import ModelReply, ToolCall
from moot.models.provider import Image, Provider, Request, ToolOutput, ToolSchema, UserTurn

__all__ = ["Image", "ModelReply", "Provider", "Request", "ToolCall", "ToolOutput", "ToolSchema", "UserTurn"]
