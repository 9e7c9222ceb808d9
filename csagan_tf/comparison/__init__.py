"""Several runs as one table of settings and scores, or as one figure of curves."""
