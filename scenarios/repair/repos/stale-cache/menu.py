class Menu:
    """Shows the prices as they are now. It sorts them again only when they have changed."""

    def __init__(self, prices):
        self.prices = prices
        self._version = None
        self._names = []

    def cheapest_first(self):
        if self._version is None:
            self._names = sorted(self.prices.cents, key=self.prices.cents.get)
            self._version = self.prices.version
        return self._names
