import unittest
from unittest.mock import Mock

from retrying import retry


class RetryingTest(unittest.TestCase):
    def test_a_second_attempt(self):
        self.assertEqual(retry(Mock(side_effect=[OSError, "sent"])), "sent")

    def test_giving_up(self):
        with self.assertRaises(OSError):
            retry(Mock(side_effect=OSError))
