"""Timings, profiles and explanations."""
