import unittest

from versions import latest


class VersionsTest(unittest.TestCase):
    def test_one_digit(self):
        self.assertEqual(latest(["1.2", "1.4", "1.3"]), "1.4")

    def test_two_digits(self):
        self.assertEqual(latest(["1.9", "1.10"]), "1.10")
