"""PyTorch asks whether a kernel is of this class. None is, whatever `TRITON_INTERPRET` says."""


class InterpretedFunction:
    """A kernel that Triton's interpreter runs."""
