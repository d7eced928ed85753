import math

from shop.parcels import weight


def postage(items):
    """The price in cents: 300 for each kilogram or part of one."""
    return 300 * math.ceil(weight(items))
