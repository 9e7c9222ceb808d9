"""Plumbing: atomic output, image grids, progress bars, and process and CUDA set-up."""
