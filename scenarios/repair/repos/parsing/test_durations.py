import unittest

from durations import seconds


class DurationsTest(unittest.TestCase):
    def test_one_unit(self):
        self.assertEqual(seconds("45s"), 45)

    def test_two_units(self):
        self.assertEqual(seconds("1h30m"), 5400)
