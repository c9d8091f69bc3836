"""`pypto.experimental`."""

from lanewise.compat.pypto._hints import hint as set_operation_options

__all__ = ["set_operation_options"]
