"""Forms of the same mathematics that are faster on a CPU."""
