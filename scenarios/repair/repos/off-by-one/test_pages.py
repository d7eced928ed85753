import unittest

from pages import page_count


class PagesTest(unittest.TestCase):
    def test_a_last_page_that_is_not_full(self):
        self.assertEqual(page_count(25, 10), 3)

    def test_a_last_page_that_is_full(self):
        self.assertEqual(page_count(20, 10), 2)
