"""Inference with a trained generator: sampling, visualization, editing and export."""
