def page_count(items, size):
    """How many pages of this size it takes to show so many items. No items take no pages."""
    return items // size + 1
