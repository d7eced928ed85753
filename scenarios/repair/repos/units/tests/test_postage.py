import unittest

from shop.postage import postage


class PostageTest(unittest.TestCase):
    def test_part_of_a_kilogram_counts_as_one(self):
        self.assertEqual(postage([(400, 3)]), 600)
