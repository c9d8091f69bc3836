"""Joins PyTorch's autograd and compiler. It loads only once PyTorch has."""
