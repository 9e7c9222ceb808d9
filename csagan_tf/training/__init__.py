"""Training a run: its set-up, its devices, the loop and what it records."""
