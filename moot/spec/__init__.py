"""The parts of a crew file. A protocol or a toolkit may use any of those exported here."""

from moot import expressions
from moot.answers import canonical
from moot.errors import Fault, unknown
from moot.guard.tool import context_parameter, parameters_of
from moot.messages import plain
from moot.plugins import require
from moot.references import Function, LocalPath
from moot.settings import OneOrMany, Settings, Text, expand
from moot.spec.definition import NestedCrew
from moot.spec.fields import template_faults
from moot.spec.protocol import AnyProtocol
from moot.spec.types import Typed
from moot.templates import Names, fill, fill_value, names_in, placeholders, schema_at

__all__ = [
    "AnyProtocol",
    "Fault",
    "Function",
    "LocalPath",
    "Names",
    "NestedCrew",
    "OneOrMany",
    "Settings",
    "Text",
    "Typed",
    "canonical",
    "context_parameter",
    "expand",
    "expressions",
    "fill",
    "fill_value",
    "names_in",
    "parameters_of",
    "placeholders",
    "plain",
    "require",
    "schema_at",
    "template_faults",
    "unknown",
]
