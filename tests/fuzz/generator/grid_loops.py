"""Patterns for `grids.py` in which each thread has loop bounds or neighbours of its own."""

from .grid_draft import NUMBERS, total_of


def triangle(grid):
    """Threads start where they like, and end together."""
    dtype = grid.pick(*NUMBERS)
    zero, result = total_of(dtype)
    grid.size("h", 1, 2, 3)
    grid.size("w", 1, 15, 33, 70, 130)
    source = grid.tensor("In", dtype, "h", "w", 2)
    starts = grid.tensor("Starts", "Int32", "h", "w")("y", "x")
    out = grid.tensor("Out", result, "h", "w", written=True)
    marks = grid.tensor("Marks", "Int16", "h", "w", "w", written=True)
    grid.guard()
    start = grid.pick("x + 1", "w - x", "2 * x", "x + 1 if y == 1 else 0", f"abs({starts}) * 9")
    grid.write(
        f"total, last = {zero}, {grid.pick(-1, 'x')}",
        f"if {grid.pick('True', 'True', 'x % 5 != 2')}:",
    )
    grid.write(f"    for c in range({start}, {grid.pick('w', 'w', 'w // 2')}):")
    if grid.random.random() < 0.3:
        grid.write("        for k in range(y):", f"            total += {source('k', 'c', 1)}")
    grid.write(f"        total += {source('y', 'c', 0)} * {grid.pick(1, source('y', 'x', 1))}")
    grid.write(f"        {grid.pick('last = c', 'last += 1', marks('y', 'x', 'c') + ' = c - x')}")
    grid.write(f"{out('y', 'x')} = total + last")


def steps_aside(grid):
    """The data chooses a neighbour."""
    dtype = grid.pick(*NUMBERS)
    source = grid.tensor("In", dtype, "h", "w")
    choice = grid.tensor("Choices", "Int32", "h", "w")("y", "x")
    out = grid.tensor("Out", dtype, "h", "w", written=True)
    grid.guard(1)
    across = grid.pick(f"{choice} % 3 - 1", f"1 if {choice} > 0 else -1", f"{choice} & 1")
    down = grid.pick(0, f"({choice} >> 1) % 3 - 1", f"1 if {choice} == 2 else 0")
    grid.write(f"dx, dy = {across}, {down}", f"if {grid.pick('True', f'{choice} != 1')}:")
    grid.write(f"    {out('y', 'x')} = {source('y + dy', grid.pick('x + dx', 'x - dx'))}")


def moments(grid):
    """A local array whose places are constants in one loop, and not after it."""
    dtype = grid.pick("Float32", "Int32", "Int64")
    item = grid.tensor("In", dtype, grid.size("depth", 0, 1, 6), "w")("k", "x")
    out = grid.tensor("Out", dtype, "h", "w", written=True)
    grid.guard()
    grid.write(f"sums = lw.local_array(4, dtype=lw.{dtype})", "for k in range(4):")
    grid.write("    sums[k] = k", "sums[y % 4] = 9", "for turn in range(y % 3):")
    grid.write("    for k in range(depth):", f"        if {grid.pick('True', f'{item} > 0')}:")
    grid.write(f"            sums[1] += {item}", "            sums[3] = sums[0] + k")
    grid.write(f"        {grid.pick('pass', 'pass', 'if sums[1] > 4: break')}")
    grid.write(f"    sums[{grid.pick('turn', 2)}] += sums[1]")
    grid.write(f"{out('y', 'x')} = sums[x % 4] + sums[3]")
