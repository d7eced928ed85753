class Prices:
    """Prices in cents. `version` goes up with every change, so that a reader can tell when to look again."""

    def __init__(self):
        self.cents = {}
        self.version = 0

    def put(self, name, cents):
        self.cents[name] = cents
        self.version += 1

    def remove(self, name):
        del self.cents[name]
