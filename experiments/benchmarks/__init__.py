"""Timings of the product beside its peers."""
