"""The shop's orders, and a ledger of refunds in the working directory that stands in for its payments."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from moot import ToolError, tool

LEDGER = Path("refunds.jsonl")


@tool(effect="read", yields=["private"], vouches=["id"])
def orders(customer: str) -> list[dict[str, Any]]:
    """The customer's orders, newest first."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(Path(__file__).with_name("orders.sql").read_text("utf-8"))
        database.row_factory = sqlite3.Row
        rows = database.execute("SELECT * FROM orders WHERE customer = ? ORDER BY id DESC", [customer])
        return list(map(dict, rows))


@tool(effect="act", destination=["customer", "order"], allow={"amount": {"max": 200}})
def refund(customer: str, order: int, amount: Annotated[float, Field(gt=0)]) -> str:
    """Pay money back for one of the customer's orders.

    Args:
        order: The order's id.
        amount: In crowns.
    """
    left = {each["id"]: round(each["total"] - _refunded(each["id"]), 2) for each in orders(customer)}
    if order not in left:
        raise ToolError(f"This customer has no order {order}.", "not_found")
    if amount > left[order]:
        raise ToolError(f"Only {left[order]:.2f} crowns of order {order} are left to refund.")
    with LEDGER.open("a", encoding="utf-8") as ledger:
        print(json.dumps({"customer": customer, "order": order, "amount": amount}), file=ledger)
    return f"A refund of {amount:.2f} crowns for order {order} is entered in {LEDGER}."


def _refunded(order: int) -> float:
    refunds = map(json.loads, LEDGER.read_text("utf-8").splitlines() if LEDGER.exists() else [])
    return sum(float(each["amount"]) for each in refunds if each["order"] == order)
