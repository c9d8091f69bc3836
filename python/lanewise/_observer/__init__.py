"""Watches a fused function's Python as it runs, to learn whether its trace may be used again.

Each instruction is seen with its operands. A read of anything that was there before the call (an
*outer* object) becomes a guard. A write to such an object, or anything that is not understood, is
an *obstacle*: the trace then serves one call, and the next call runs the Python again.
docs/internals/fusion.md has the design.
"""
