import unittest

from menu import Menu
from prices import Prices


class MenuTest(unittest.TestCase):
    def test_a_new_dish_is_shown(self):
        prices = Prices()
        menu = Menu(prices)
        prices.put("soup", 500)
        self.assertEqual(menu.cheapest_first(), ["soup"])
        prices.put("tea", 200)
        self.assertEqual(menu.cheapest_first(), ["tea", "soup"])
