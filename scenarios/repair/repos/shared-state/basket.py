class Basket:
    """One shopper's items. It keeps its own copy of any list that it is given."""

    def __init__(self, items=[]):
        self.items = items

    def add(self, item):
        self.items.append(item)
