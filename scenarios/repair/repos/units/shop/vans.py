from shop.parcels import weight


def fits(items, limit_kg):
    """Whether a van that takes so many kilograms can carry these items."""
    return weight(items) <= limit_kg
