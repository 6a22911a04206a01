"""Compute the expected result of a case, and compare the actual result with it."""
