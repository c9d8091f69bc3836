"""Errors that host code catches. Lanewise raises only the first."""

from lanewise._values.errors import Error


class AutotunerError(Error):
    """No config is left to try."""


class OutOfResources(Error):
    """A kernel needs more of a GPU than it has."""

    def __init__(self, required: object, limit: object, name: str) -> None:
        super().__init__(f"out of {name}: {required} is needed, and the limit is {limit}")
        self.required, self.limit, self.name = required, limit, name


class PTXASError(Error):
    """NVIDIA's assembler has failed."""


class InterpreterError(Error):
    """Triton's interpreter has failed."""
