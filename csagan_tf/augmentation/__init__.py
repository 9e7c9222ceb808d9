"""Topping up rare labels with filtered samples, and testing whether that helps a classifier."""
