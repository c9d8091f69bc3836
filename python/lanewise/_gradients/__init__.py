"""Reverse-mode gradients: the Python face of the tape, and what is built on it."""
