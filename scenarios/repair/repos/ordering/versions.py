def latest(versions):
    """The highest of some versions, each of which is whole numbers with dots between. None if there are none."""
    return max(versions, default=None)
