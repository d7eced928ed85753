"""Arithmetic for models: in exact fractions where it can be, and in floats where it cannot."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction
from typing import Annotated, Any

from pydantic import Field

from moot import ToolError, tool
from moot.spec import unknown

Number = Fraction | float

MAX_DIGITS = 4000
TOO_LARGE = 10**MAX_DIGITS
# What Python would read otherwise than a person means it.
TRAPS = {
    r"\d,\d{3}(?!\d)": "Write numbers with no thousands separator, and put a space after a comma between arguments.",
    r"%\s*([-+*/),]|$)": "% gives a remainder. Write 15% as 0.15, and put a negative divisor in brackets.",
    r"#": "Leave out comments.",
}
SIGNS = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-", "π": "pi"})


def _power(base: Number, exponent: Number) -> Number:
    if isinstance(base, Fraction) and isinstance(exponent, Fraction) and exponent.denominator == 1:
        digits = abs(exponent) * math.log10(max(abs(base.numerator), base.denominator))
        if digits <= MAX_DIGITS:
            return base**exponent.numerator
    if (result := math.pow(base, exponent)) == 0 and base != 0:
        raise OverflowError
    return result


def _sqrt(x: Number) -> Number:
    if isinstance(x, Fraction) and (root := Fraction(math.isqrt(x.numerator), math.isqrt(x.denominator))) ** 2 == x:
        return root
    return math.sqrt(x)


def _whole(x: Number, most: int = TOO_LARGE) -> int:
    if (whole := int(_as_shown(x))) != _as_shown(x):
        raise ValueError("expected a whole number")
    if abs(whole) > most:
        raise OverflowError
    return whole


def _as_shown(x: Number) -> Fraction:
    """A float without the noise in its last digits, so that floor(log(1000, 10)) is 3."""
    if isinstance(x, float) and abs(x) >= 1e15:
        raise ValueError("this number is not known to its last digit")
    return Fraction(f"{x:.15g}") if isinstance(x, float) else x


def _round(x: Number, places: Number = Fraction(0)) -> Fraction:
    """Halves go away from zero, as at school."""
    scale: Fraction = Fraction(10) ** _whole(places, MAX_DIGITS)
    return (1 if x > 0 else -1) * math.floor(abs(_as_shown(x)) * scale + Fraction(1, 2)) / scale


IN_FLOATS = ("exp", "log", "log2", "log10", "cbrt", "hypot", "degrees", "radians", "atan2")
ANGLES = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in (*IN_FLOATS, *ANGLES)},
    "ln": math.log,
    "sqrt": _sqrt,
    "pow": _power,
    "abs": abs,
    "round": _round,
    "floor": lambda x: math.floor(_as_shown(x)),
    "ceil": lambda x: math.ceil(_as_shown(x)),
    "min": lambda *numbers: min(numbers),
    "max": lambda *numbers: max(numbers),
    "sum": lambda *numbers: sum(numbers),
    "gcd": lambda *numbers: math.gcd(*map(_whole, numbers)),
    "lcm": lambda a, b: math.lcm(_whole(a), _whole(b)),
    "factorial": lambda n: math.factorial(_whole(n, MAX_DIGITS)),
    "comb": lambda n, k: math.comb(_whole(n, 10**12), _whole(k, MAX_DIGITS)),
    "perm": lambda n, k: math.perm(_whole(n, 10**12), _whole(k, MAX_DIGITS)),
}
CONSTANTS = {"pi": math.pi, "e": math.e, "tau": math.tau}
OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


@tool(effect="read", retries=0)
def calculator(expression: Annotated[str, Field(max_length=2000)]) -> str:
    """Work out an arithmetic expression. It has + - * / ^ (power), // and % (remainder), pi, e, and functions such as
    sqrt, round, floor, min, max, sum, exp, ln, log10, sin (in radians), factorial, comb and gcd.

    Args:
        expression: Such as 1200 * (1 + 0.05)^3. Use no units and no thousands separators.
    """
    for pattern, advice in TRAPS.items():
        if re.search(pattern, expression):
            raise ToolError(advice, "bad_arguments")
    source = " ".join(expression.translate(SIGNS).split())
    try:
        return _written(_value(ast.parse(source, mode="eval").body, source))
    except SyntaxError as error:
        raise ToolError(f"That is not an arithmetic expression: {error.msg}.", "bad_arguments") from None
    except ZeroDivisionError:
        raise ToolError("That divides by zero.", "bad_arguments") from None
    except (ValueError, TypeError) as error:
        raise ToolError(f"That cannot be worked out: {error}.", "bad_arguments") from None
    except (RecursionError, MemoryError):
        raise ToolError("The expression is too long or too deep. Work it out in parts.", "too_large") from None
    except ArithmeticError:
        limits = f"Exact numbers may have {MAX_DIGITS:,} digits, and others lie between 1e-308 and 1e308."
        raise ToolError(f"A number is out of range. {limits}", "too_large") from None


def _value(node: ast.expr, source: str) -> Number:
    match node:
        case ast.Constant(value=int(whole)) if not isinstance(whole, bool):
            return _bounded(whole)
        case ast.Constant(value=float()):
            written = Decimal(source.encode()[node.col_offset : node.end_col_offset].decode())
            if abs(written.adjusted()) > MAX_DIGITS:
                raise OverflowError
            return _bounded(Fraction(written))
        case ast.Name(id=name):
            if name not in CONSTANTS:
                raise ValueError(unknown("constant", name, CONSTANTS))
            return CONSTANTS[name]
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in OPERATORS:
            return _bounded(OPERATORS[type(sign)](_value(operand, source)))
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in OPERATORS:
            return _bounded(OPERATORS[type(sign)](_value(left, source), _value(right, source)))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            if name not in FUNCTIONS:
                raise ValueError(unknown("function", name, FUNCTIONS))
            if name in ("min", "max", "sum") and len(arguments) == 1 and isinstance(arguments[0], ast.List):
                arguments = arguments[0].elts
            return _bounded(FUNCTIONS[name](*(_value(argument, source) for argument in arguments)))
    raise ValueError(f"'{ast.unparse(node)[:80]}' is not arithmetic; use numbers such as 1.5, operators and functions")


def _bounded(x: Number | int) -> Number:
    if isinstance(x, float):
        if not math.isfinite(x):
            raise OverflowError
        return x
    if max(abs(x.numerator), x.denominator) < TOO_LARGE:
        return Fraction(x)
    if float(x) == 0:
        raise OverflowError
    return float(x)


def _written(x: Number) -> str:
    if isinstance(x, float):
        return f"{x + 0.0:.15g}"
    arithmetic = Context(prec=len(str(int(x))) + 30)
    quotient = arithmetic.divide(x.numerator, x.denominator)
    return f"{quotient:f}" if quotient.adjusted() > -30 else f"{quotient:e}"
