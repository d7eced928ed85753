"""The shop's own data, and the tools that reach it. A run's scope is its customer, which no model can change."""

import sqlite3
from contextlib import closing

from moot import Context, ToolError, tool

ORDERS = {  # stands for your database
    ("ann", "1042"): {"item": "copper kettle", "price": 40, "state": "delivered on 3 March"},
    ("ann", "1057"): {"item": "tin of oolong", "price": 12, "state": "on its way"},
    ("bo", "2001"): {"item": "teapot", "price": 25, "state": "delivered on 9 March"},
}
LEDGER = "refunds.db"  # stands for your payment provider


@tool(effect="read")
def look_up_order(number: str, context: Context) -> dict:
    """Give the item, the price in dollars and the state of one of this customer's orders."""
    return order_of(context.scope, number)


@tool(effect="act")  # so each call waits for a person
def refund(number: str, context: Context) -> str:
    """Pay the whole price of an order back to the customer."""
    price = order_of(context.scope, number)["price"]
    with closing(sqlite3.connect(LEDGER)) as ledger, ledger:
        ledger.execute("CREATE TABLE IF NOT EXISTS refunds (number TEXT PRIMARY KEY, dollars INTEGER)")
        # Moot does not ask twice while a request waits. That an order is refunded only once is the shop's own rule.
        if not ledger.execute("INSERT OR IGNORE INTO refunds VALUES (?, ?)", (number, price)).rowcount:
            raise ToolError(f"order {number} has already been refunded")
    return f"Paid ${price} back for order {number}."


def order_of(customer: str, number: str) -> dict:
    if (customer, number) not in ORDERS:
        raise ToolError(f"this customer has no order {number}")
    return ORDERS[customer, number]
