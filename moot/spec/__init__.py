"""The parts of a crew file. A protocol or a toolkit may use any of those exported here."""

from moot.agents.strategies.plan import Plan
from moot.agents.strategies.thoughts import TreeOfThoughts
from moot.core import expressions
from moot.core.answers import canonical
from moot.core.errors import Fault, unknown
from moot.core.messages import plain
from moot.core.plugins import require
from moot.core.price import Price
from moot.core.quotations import quotations_in
from moot.core.references import Function, LocalPath
from moot.core.settings import OneOrMany, Settings, Text, expand
from moot.core.templates import Names, fill, fill_value, names_in, placeholders, schema_at
from moot.guard.scope import When
from moot.guard.tool import context_parameter, parameters_of
from moot.memory.settings import Source
from moot.spec.definition import NestedCrew
from moot.spec.fields import template_faults
from moot.spec.protocol import AnyProtocol
from moot.spec.types import Typed

__all__ = [
    "AnyProtocol",
    "Fault",
    "Function",
    "LocalPath",
    "Names",
    "NestedCrew",
    "OneOrMany",
    "Plan",
    "Price",
    "Settings",
    "Source",
    "Text",
    "TreeOfThoughts",
    "Typed",
    "When",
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
    "quotations_in",
    "require",
    "schema_at",
    "template_faults",
    "unknown",
]
