import math
from decimal import Decimal
from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st
from local_tools import use, use_after_resuming_elsewhere

from moot import ToolError
from moot.tools.calculator import calculator


def answers(expressions):
    results = use("calculator", *({"expression": expression} for expression in expressions))
    return {expression: result.error or result.text for expression, result in zip(expressions, results, strict=True)}


def test_it_gives_the_answer_that_a_person_expects():
    expected = {
        "0.1 + 0.2": "0.3",
        "1/3*3": "1",
        "2/3": "0.6666666666666666666666666666667",
        "2^100 + 1": str(2**100 + 1),
        "1 + 2^3*2": "17",
        "-2^2": "-4",
        "2^-2": "0.25",
        "1200 * (1 + 0.05)^3": "1389.15",
        "12345678901234567890.12 + 0.01": "12345678901234567890.13",
        "6 × 7 − 4 ÷ 2": "40",
        " 17 % 5\n + 17 // 5": "5",
        "round(2.5) + round(-2.675, 2)": "0.32",
        "round(1250, -2)": "1300",
        "sqrt(10^60)": str(10**30),
        "sqrt(2)": "1.4142135623731",
        "floor(log(1000, 10))": "3",
        "sin(pi/6)": "0.5",
        "factorial(25)": str(math.factorial(25)),
        "comb(52, 5) + gcd(12, 18)": "2598966",
        "max(1, 234) + sum([1, 2])": "237",
        "round((1 + 0.05/365)^10950, 4)": "4.4812",
        "1e-40": "1e-40",
    }
    assert answers(expected) == expected


def test_what_is_ambiguous_or_not_arithmetic_is_refused():
    ambiguous = ["1,234", "1,234 + 1", "1,5 * 2", "max(1,234, 5)", "log(1,000)", "10% + 5", "15%", "1 # 2", "2(3)"]
    foreign = [
        "",
        "x",
        "sqr(4)",
        "'a' * 3",
        "print(1)",
        "(1).real",
        "[1] * 9",
        "1 << 9",
        "True",
        "2j",
        "1\0",
        "1" * 2001,
    ]
    undefined = ["1/0", "0^-1", "sqrt(-1)", "(-8)^0.5", "log(0)", "factorial(1.5)", "sqrt()", "floor(exp(100))"]
    assert set(answers(ambiguous + foreign + undefined).values()) == {"bad_arguments"}


def test_what_would_take_for_ever_is_refused():
    huge = ["9^9^9", "1e999999999", "factorial(10^9)", "comb(10^9, 10^8)", "10^3000 * 10^3000", "round(1, 10^9)"]
    assert set(answers([*huge, "0.5^(10^9)", "exp(700) * exp(700)", "-" * 1999 + "1"]).values()) == {"too_large"}


@given(*[st.decimals(-(10**9), 10**9, places=4)] * 3)
def test_decimals_are_exact(a, b, c):
    assert Fraction(Decimal(calculator(f"{a} * ({b}) - ({c})"))) == Fraction(a) * Fraction(b) - Fraction(c)


@given(st.lists(st.sampled_from([*"0129.e+-*/^%(), ", "sqrt(", "round(", "comb(", "pi", "999"]), max_size=12))
def test_any_text_gives_a_number_or_a_typed_error(pieces):
    try:
        assert Decimal(calculator("".join(pieces))).is_finite()
    except ToolError as error:
        assert error.kind in ("bad_arguments", "too_large")


async def test_it_survives_the_store():
    assert (await use_after_resuming_elsewhere("calculator", expression="6*7")).text == "42"
