def weight(items):
    """The weight in grams of a parcel of these items, each a pair of its grams and how many there are."""
    return sum(grams * count for grams, count in items)
