"""The parts of a crew file. A protocol's own fields may use any of those exported here."""

from moot.errors import Fault, unknown
from moot.guard.tool import context_parameter
from moot.messages import plain
from moot.settings import OneOrMany, Settings, Text
from moot.spec.definition import NestedCrew
from moot.spec.fields import Function, Names, path_problem, template_faults
from moot.spec.protocol import AnyProtocol
from moot.spec.types import Typed
from moot.templates import dig, fill, fill_value, placeholders

__all__ = [
    "AnyProtocol",
    "Fault",
    "Function",
    "Names",
    "NestedCrew",
    "OneOrMany",
    "Settings",
    "Text",
    "Typed",
    "context_parameter",
    "dig",
    "fill",
    "fill_value",
    "path_problem",
    "placeholders",
    "plain",
    "template_faults",
    "unknown",
]
