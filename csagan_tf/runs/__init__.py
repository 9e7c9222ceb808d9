"""The run directory: its format and its checkpoints."""
