"""The array operations that are written in terms of others, and load on first use."""
