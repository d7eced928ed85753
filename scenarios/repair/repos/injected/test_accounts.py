import unittest

from accounts import may_sign_in


class AccountsTest(unittest.TestCase):
    def test_an_email_in_capitals(self):
        self.assertTrue(may_sign_in({"ada@example.com": "Tea4two"}, "Ada@Example.com", "Tea4two"))
