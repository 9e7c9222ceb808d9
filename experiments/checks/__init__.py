"""Checks that are too slow for the tests, or need another library."""
