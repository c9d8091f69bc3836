"""Whole kernels as a GPU programmer writes them: a guarded global position, and one pattern.

All their numbers are small and whole, so that sums are exact in any order.
"""

import math

from ..harness import Case, Launch, Storage, View
from .arguments import GUARD_ELEMENTS
from .grid_draft import NUMBERS, Grid, position, total_of
from .grid_loops import moments, steps_aside, triangle


def stencil(grid):
    dtype = grid.pick(*NUMBERS)
    zero, result = total_of(dtype)
    source = grid.tensor("In", dtype, "h", "w")
    out = grid.tensor("Out", grid.pick(result, dtype), "h", "w", written=True)
    edge = grid.pick(
        *(
            "margin",
            "clamp",
            "clamp",
            "choice",
            "wrap",
            "skip",
            "range",
            "range",
            "unequal",
            "mirror",
        )
    )
    reach = 1 if edge == "unequal" else grid.pick(1, 1, 2, 3, 20)
    grid.guard(reach if edge == "margin" else 0)
    if edge != "unequal" and grid.random.random() < 0.25:
        reach = grid.size("reach", *range(reach + 1))
    grid.write(f"total = {zero}")
    if edge == "unequal":
        grid.write("if x == 0 or x == w - 1:", "    total += 1", "else:")
        grid.write(f"    total += {source('y', 'x - 1')} + {source('y', 'x + 1')}")
    elif edge == "range":
        centre = grid.pick("x", "x", "2 * x", "w - x")
        start = grid.pick(f"max({centre} - {reach}, 0)", f"max(1, {centre} - {reach})", centre)
        step = grid.pick("total + {}", "total + {}", "max(total, {})", "min({}, total + 1)")
        counts = grid.pick("pass", "count += 1", "count = 1 - count", "count = 2")
        grid.write("count = 0", f"for c in range({start}, min({centre} + {reach} + 1, w)):")
        grid.write(f"    total = {step.format(source('y', 'c'))}", f"    {counts}")
        grid.write(f"{grid.pick('', '    ')}total += count")
    else:
        rows = grid.pick("range(1)", "range(-1, 2)") if edge != "margin" else "range(1)"
        grid.write(f"for dy in {rows}:", f"    for dx in range(-{reach}, {reach} + 1):")
        row, column = (
            {
                "clamp": f"min(max({place}, 0), {end} - 1)",
                "choice": f"(0 if {place} < 0 else {place} if {place} < {end} else {end} - 1)",
                "mirror": f"min(abs({place}), {end} - 1)",
                "wrap": f"({place}{grid.pick('', ' + ' + end)}) % {end}",
            }.get(edge, place)
            for place, end in (("y + dy", "h"), (f"x {grid.pick('+', '-')} dx", "w"))
        )
        test = f"0 <= {row} < h and {column} >= 0 and {column} < w" if edge == "skip" else "True"
        grid.write(f"        if {test}:", f"            total += {source(row, column)}")
    grid.write(f"{out('y', 'x')} = {grid.pick('total', 'min(total, 9)', '1 if total == 3 else 0')}")


def product(grid):
    dtype = grid.pick(*NUMBERS)
    zero, result = total_of(dtype)
    depth = grid.size("depth", 0, 1, 3, 4, 7, 16, 21, 70, *grid.pick([5], [5], [5], [1030]))
    if 1030 in grid.sizes["depth"]:
        grid.size("w", 3, 20)
    left = grid.tensor("A", dtype, "h", depth)("y", "k")
    is_across = grid.random.random() < 0.6
    right = grid.tensor("B", dtype, *(("w", depth) if is_across else (depth, "w")))
    right = right("x", "k") if is_across else right("k", "x")
    out = grid.tensor("Out", result, "h", "w", written=True)
    grid.guard()
    if grid.random.random() < 0.25:
        grid.size("h", 9, 19, 30)
        grid.write(f"if {grid.pick('x < y', 'y > x + 3', 'x + y >= w')}:", "    return")
    hint = grid.pick("", "", "", "", "lw.vector_loop", "lw.scalar_loop")
    term = grid.pick(f"{left} * {right}", f"abs({left} - {right})")
    start, stop = grid.pick(0, 0, 1, "y"), grid.pick("depth", "depth", "min(y + 1, depth)")
    grid.write(f"total = {zero}", f"for k in {hint}(range({start}, {stop})):")
    grid.write(f"    total += {term}", f"{out('y', 'x')} = total")


def nearest(grid):
    dtype = grid.pick(*NUMBERS)
    zero = total_of(dtype)[0]
    grid.size("h", 1, 2)
    depth, count = grid.size("depth", 0, 2, 4, 9, 16), grid.size("count", 0, 1, 5)
    point = grid.tensor("P", dtype, "h", "w", depth)("y", "x", "k")
    centre = grid.tensor("C", dtype, count, depth)("c", "k")
    out = grid.tensor("Out", "Int32", "h", "w", written=True)
    grid.guard()
    grid.write(f"least, best = {zero} + 9999, -1", "for c in range(count):", f"    total = {zero}")
    grid.write("    for k in range(depth):", f"        total += abs({point} - {centre})")
    grid.write("    if total < least:", "        least, best = total, c")
    grid.write(f"{out('y', 'x')} = best")


def row_walk(grid):
    dtype = grid.pick("UInt8", "Int32", "Int16", "Int64")
    grid.size("h", 1, 2)
    depth = grid.size("depth", 0, 3, 4, 13, 64, 67, 140)
    item = grid.tensor("In", dtype, "h", "w", depth)("y", "x", "k")
    out = grid.tensor("Out", "Int64", "h", "w", written=True)
    trail = grid.tensor("Trail", grid.pick(dtype, "Float32"), "h", "w", depth, written=True)
    grid.guard()
    grid.write("state = 7", "for k in range(depth):", f"    state = (state ^ {item}) * 31 & 65535")
    if grid.random.random() < 0.6:
        grid.write(f"    {trail('y', 'x', 'k')} = state & 127")
    grid.write(f"{out('y', 'x')} = state")


def row_reduction(grid):
    """Its loop fills the lanes, whose partial results start elsewhere than the running value."""
    dtype = grid.pick("UInt8", "Int8", "Int16", "Int32")
    grid.size("h", 1, 2)
    grid.size("w", 1, 3)
    item = grid.tensor("In", dtype, "h", "w", grid.size("depth", 0, 5, 77, 200))("y", "x", "k")
    out = grid.tensor("Out", "Int64", "h", "w", written=True)
    grid.guard()
    step = grid.pick(
        *(f"total + {item}", f"min(total, {item})", f"max({item} * k, total)"),
        f"min(total, k if {item} == 2 else depth)",
    )
    grid.write(f"total = {grid.pick(0, 1, 255, -300, 70000, 'depth', 2**31 - 1, -(2**31))}")
    grid.write(f"for k in {grid.pick('', 'lw.vector_loop')}(range(depth)):", f"    total = {step}")
    grid.write(f"{out('y', 'x')} = total")


def transpose(grid):
    dtype = grid.pick(*NUMBERS)
    grid.size("h", 1, 4, 19, 70)
    source = grid.tensor("In", dtype, "h", "w")
    out = grid.tensor("Out", dtype, "w", "h", written=True)
    grid.guard()
    grid.write(f"{out('x', 'y')} = {source('y', 'x')}")


def scatter(grid):
    dtype = grid.pick("Float32", "Float32", "Float64", "Int32", "Int64", "Int16")
    # Only a long launch is shared among threads, and only a sparse one among owners.
    grid.size("h", *grid.pick([1, 2, 3, 5, 9, 13, 19], [60, 90]))
    spread = grid.pick(1, 1, 7, 30)
    rows = grid.tensor("Rows", "UInt8", "h")
    row = grid.pick("y", "y", f"{rows('y')} % h")
    value = grid.tensor("In", dtype, "h", "w")(row, "x")
    out = grid.tensor("Out", dtype, 8 * spread + 2, "w", written=True)
    grid.guard()
    updates = ["{0} += {1}"] * 3 + ["lw.reduce_min({1}, {2})", "lw.reduce_max({1}, {2})"]
    update = grid.pick(*updates, updates[0] if dtype.startswith("Float") else "{0} |= {1}")
    if update == updates[0] and grid.random.random() < 0.35:
        grid.write(f"value = {value}")
        grid.write(*(f"{out(row, 'x * x % w')} += value" for row in ("y % 3", "y % 3 + 1")))
    for _ in range(grid.pick(1, 1, 2, 3)):
        column = grid.pick("x", "x", "x", "x // 2", "w - 1 - x", "x * 7 % w")
        row = f"int({rows('y')}) * {spread}{grid.pick('', ' + 1')}"
        grid.write(update.format(out(row, column), value, f"Out + ({row}) * w + ({column})"))


def records(grid):
    """Each thread looks up a record, the last of which ends its tensor."""
    dtype, fields = grid.pick("Float32", "Float32", "Int32", "Float64"), grid.pick(3, 3, 4, 5)
    choices = grid.tensor("Choices", "UInt8", "h", "w")
    table = grid.tensor("Table", dtype, grid.pick(9, 70), fields)
    out = grid.tensor("Out", dtype, "h", "w", written=True)
    grid.guard()
    grid.write(f"record = int({choices('y', 'x')})")
    read = grid.random.sample(range(fields), grid.pick(2, 3, fields))
    terms = (f"{table('record', field)} * {field + 1}" for field in read)
    grid.write(f"{out('y', 'x')} = {' + '.join(terms)}")


def grid_stride(grid):
    dtype = grid.pick(*NUMBERS)
    grid.block, grid.threads = (math.prod(grid.block), 1), ("w", "1")
    grid.size("n", 0, 1, 100, 700, 1500)
    source, out = grid.tensor("In", dtype, "n"), grid.tensor("Out", dtype, "n", written=True)
    start = position(0) + grid.pick("", "", " + 1")
    grid.write(f"for i in range({start}, n, lw.num_groups(0) * lw.group_size(0)):")
    grid.write(
        f"    {out('i')} = {out('i')} + {source(grid.pick('i', 'n - 1 - i', 'max(i - 1, 0)'))}"
    )


def pixels(grid):
    dtype, channels = (
        grid.pick("UInt8", "UInt8", "Int8", "Int16", "UInt16"),
        grid.pick(1, 2, 3, 4, 6),
    )
    source = grid.tensor("In", dtype, "h", "w", channels)
    out = grid.tensor("Out", grid.pick(dtype, "UInt8"), "h", "w", channels, written=True)
    entries = grid.pick(4, 16, 32, 64, 128, 256)
    table = grid.tensor("Table", grid.pick("UInt8", "Int16", "Int32"), entries)
    column = grid.pick("x", "x", "x", "w - 1 - x", "x * x % w", "min(x + 1, w - 1)", "x // 3")
    grid.guard()

    def term():
        value = source("y", column, grid.random.randrange(channels))
        factor = grid.pick(1, 3, -1, 29, 150, 298, 5000)
        return grid.pick(
            f"{value} * {factor}",
            f"({value} - {factor})",
            f"({value} * {factor} >> {grid.pick(1, 4, 8, 17)})",
            f"min({value} * {factor}, {grid.pick(5, 127, 255, 40000)})",
            f"({value} ^ {factor})",
            f"(abs({value} - 9) * {factor} {grid.pick('//', '%')} {grid.pick(3, 7, 255, 1000)})",
            f"(({value} & 255) * 9 // ({source('y', 'x', 0)} & 15))",
            f"({factor} if {value} {grid.pick('<', '==', '>=')} {grid.pick(-1, 3, 200)} else 2)",
            table(f"{value} * {factor} & {entries - 1}") if grid.random.random() < 0.3 else value,
        )

    for channel in grid.random.sample(range(channels), channels):
        total = f"({term()} {grid.pick('+', '-', '|', '&')} {term()})"
        total = grid.pick(total, f"{total} >> 8", f"min(max({total}, 0), 255)")
        grid.write(f"{out('y', 'x', channel)} = {total}")


def search(grid):
    length = grid.size("length", 0, 1, 3, 8)
    text = grid.tensor("Text", "UInt8", "h", f"w + {length}")("y", "x + k")
    word = grid.tensor("Word", "UInt8", length)("k")
    out = grid.tensor("Out", grid.pick("UInt8", "Int32"), "h", "w", written=True)
    grid.guard()
    grid.write(f"found = {grid.pick(1, -1, 300, 70000)}", "for k in range(length):")
    grid.write(f"    if {text} < {word}:", f"        found = {grid.pick(0, 'k', 200, -129, 'h')}")
    grid.write(f"        {grid.pick('break', 'pass')}", f"{out('y', 'x')} = found")


def bisection(grid):
    """Its ends may lie past 32 bits, or leave the range that they began with."""
    length = grid.size("length", 1, 2, 7, 40, 300)
    base = grid.pick(0, 0, 0, grid.size("base", 0, -5, 2**30, 2**31 - 9, -(2**31) + 2, 2**40))
    keys = grid.tensor("Keys", grid.pick("Int32", "Float32"), "length + 1")
    wanted = grid.tensor("In", "Int32", "h", "w")("y", "x")
    out = grid.tensor("Out", "Int64", "h", "w", written=True)
    grid.guard()
    test, last, up, down = grid.pick(
        ("low < high", length, "middle + 1", "middle"),
        ("low <= high", "length - 1", "middle + 1", "middle - 1"),
        ("high - low > 1", length, "middle", "middle"),
        ("low < high", "length - 1", "middle + 7", "middle - 3"),
        ("low <= high", length, "middle + 1", "middle - 1"),
    )
    middle = grid.pick("(low + high) // 2", "(low + high) >> 1", "low + (high - low) // 2")
    grid.write(f"low, high = {base}, {base} + {last}", f"while {test}:", f"    middle = {middle}")
    grid.write(f"    if {keys(f'middle - {base}')} < {wanted}:", f"        low = {up}")
    grid.write("    else:", f"        high = {down}", f"{out('y', 'x')} = low * 3 + high")


def recurrence(grid):
    """Two integers that feed each other, and may or may not stay small."""
    length = grid.size("length", 1, 4, 16, 33)
    table = grid.tensor("Table", grid.pick("Int32", "UInt8", "Int16", "Int64"), length)
    source = grid.tensor("In", "Int32", "h", "w")("y", "x")
    out = grid.tensor("Out", grid.pick("Int64", "Int32"), "h", "w", written=True)
    grid.guard()
    first = ["0", "x", "-1 - x", source, "1 << 31", "x << 28", "length"]
    grid.write(f"a, b = {grid.pick(*first)}, {grid.pick(*first)}")
    trips = grid.pick("5", "40", length, f"x % 7 + {source} % 3")
    is_counted = grid.random.random() < 0.6
    grid.write(*([f"for k in range({trips}):"] if is_counted else ["k = 0", "while k != 40:"]))
    steps = """{0} ^ {2}; {0} | {1}; {0} & {2}; {0} >> 1; min({0}, {1} + {2}); max({0}, {2} - k);
        ({0} + 1) % length; ({0} * 31 + {2}) & (length - 1); ({0} + {1}) // 2; {1}; {1} * 4; -{1};
        {1} + (1 << 29); ({0} << 3) ^ {2}; ({0} * 5) >> 1; ~{0}; k; {0} + ({1} - {0}) // 2"""
    for own, other in ("ab", "ba"):
        step = grid.pick(*steps.split(";")).strip()
        element = table(grid.pick("k % length", f"{other} % length"))
        test = grid.pick("True", f"{own} < {other}", "(x >> k % 5) & 1", f"{element} > 1")
        grid.write(f"    if {test}:", f"        {own} = {step.format(own, other, element)}")
    grid.write(*([] if is_counted else ["    k += 1"]))
    grid.write(f"{out('y', 'x')} = {grid.pick('a', 'a + b', 'a < b', 'a // 3')}")


def exchange(grid):
    count = grid.pick(8, 16, 32)
    grid.block, grid.threads = (count, 1), (f"w * {count}", "1")
    grid.size("w", 1, 3, 17, 40)
    dtype = grid.pick("Float32", "Int32")
    source, out = (
        grid.tensor(name, dtype, "w", count, written=name == "Out") for name in ("In", "Out")
    )
    grid.write(f"keys = lw.shared_memory({count}, dtype=lw.{dtype})")
    grid.write("p, t = lw.program_id(0), lw.local_id(0)", f"keys[t] = {source('p', 't')}")
    first = grid.pick(count // 2, grid.size("first", count // 2, 1))
    stages = [f"for stage in range({count.bit_length() - 1}):", "    stride = 1 << stage"]
    grid.write("lw.barrier()", *grid.pick(stages, [f"stride = {first}", "while stride > 0:"]))
    grid.write("    if t ^ stride > t:", "        a, b = keys[t], keys[t ^ stride]")
    grid.write("        keys[t] = min(a, b)", "        keys[t ^ stride] = max(a, b)")
    grid.write("    lw.barrier()", "    stride //= 2", f"{out('p', 't')} = keys[t]")


def tiled(grid):
    """A stencil that copies its tile and halo to shared memory first."""
    dtype = grid.pick(*NUMBERS)
    zero, result = total_of(dtype)
    across, down = grid.block = grid.pick(
        (16, 16), (8, 8), (32, 2), (8, 4), (4, 4), (6, 3), (64, 1)
    )
    grid.size("h", 3, 13, 35, 50)
    grid.size("w", 3, 33, 70, 200)
    source = grid.tensor("In", dtype, "h", "w")
    out = grid.tensor("Out", result, "h", "w", written=True)
    reach = grid.pick(1, 1, 2)
    span, rows = across + 2 * reach, down + 2 * reach
    pitch = span + grid.pick(0, 0, 1)
    grid.write(f"tile = lw.shared_memory({pitch * rows}, dtype=lw.{grid.pick(dtype, result)})")
    grid.write("tx, ty = lw.local_id(0), lw.local_id(1)")
    grid.write(f"left, top = lw.program_id(0) * {across}, lw.program_id(1) * {down}")
    if grid.random.random() < 0.6:
        grid.write(f"for i in range(ty * {across} + tx, {span * rows}, {across * down}):")
        grid.write("    if True:", f"        r, c = i // {span}, i % {span}")
    else:
        grid.write(f"for r in range(ty, {rows}, {down}):")
        grid.write(f"    for c in range(tx, {span}, {across}):", f"        i = r * {span} + c")
    place = grid.pick("i", f"r * {pitch} + c") if pitch == span else f"r * {pitch} + c"
    clamped = source("min(max(v, 0), h - 1)", "max(min(u, w - 1), 0)")
    guarded = f"{source('v', 'u')} if 0 <= u < w and v >= 0 and v < h else 0"
    grid.write(f"        v, u = top + r - {reach}, left + c - {reach}")
    guarded = guarded.replace("else 0", f"else {grid.pick(0, 0, 3)}")
    grid.write(f"        tile[{place}] = {grid.pick(clamped, guarded)}", "lw.barrier()")
    grid.write("if left + tx < w and top + ty < h:", f"    total = {zero}")
    grid.write(f"    for k in range({2 * reach + 1}):")
    grid.write(f"        total += tile[(ty + k) * {pitch} + tx + {grid.pick('k', 0)}]")
    grid.write(f"    {out('top + ty', 'left + tx')} = total")


def halo(grid):
    """Each thread copies its own element, and those at the edges a neighbour as well."""
    dtype = grid.pick(*NUMBERS)
    zero, result = total_of(dtype)
    across, down = grid.block = grid.pick((16, 4), (8, 8), (32, 1), (64, 1), (6, 3), (4, 2))
    source = grid.tensor("In", dtype, "h", "w")
    out = grid.tensor("Out", result, "h", "w", written=True)
    reach = grid.pick(1, 1, 2, 3)
    span = across + 2 * reach
    grid.write(f"tile = lw.shared_memory({span * (down + 2)}, dtype=lw.{dtype})")
    grid.write("tx, ty = lw.local_id(0), lw.local_id(1)", f"x, y = {position(0)}, {position(1)}")
    grid.write(f"at = (ty + 1) * {span} + tx + {reach}")

    def fetch(dy, dx):
        row, column = f"y + {dy}", f"x + {dx}"
        guarded = f"{source(row, column)} if 0 <= {row} < h and 0 <= {column} < w else "
        clamped = source(f"min(max({row}, 0), h - 1)", f"min(max({column}, 0), w - 1)")
        return grid.pick(guarded + "0", guarded + "0", guarded + "2", clamped)

    grid.write(f"own = {fetch(0, 0)}")
    body = len(grid.lines)
    grid.write(
        *grid.pick(
            ["tile[at] = own"],
            [
                "turn = 0",
                "while turn * turn < w and turn < 1:",
                f"    tile[at] = {fetch(0, 0)}",
                "    turn += 1",
            ],
            ["tile[at] = own"],
        )
    )
    far = grid.pick((f"tx < {reach}", across), (f"tx >= {across - reach}", reach))
    copies = [(grid.pick(f"tx < {reach}", f"tx + {reach} < {2 * reach}"), 0, -reach)]
    copies += [(far[0], 0, far[1]), ("ty == 0", -1, 0), (f"ty == {down - 1}", 1, 0)]
    chosen = grid.pick(4, 4, 4, 2)
    for test, dy, dx in grid.random.sample(copies, chosen):
        grid.write(f"if {test}:", f"    tile[at + {dy * span + dx}] = {fetch(dy, dx)}")
    if chosen < len(copies):
        grid.lines[body:body] = [
            f"for i in range(ty * {across} + tx, {span * (down + 2)}, {across * down}):",
            "    tile[i] = 1",
            "lw.barrier()",
        ]
    grid.write("lw.barrier()", "if x < w and y < h:")
    grid.write(f"    total = {zero} + tile[at - {span}] - tile[at + {span}]")
    grid.write(f"    for k in range(-{reach}, {reach + 1}):", "        total += tile[at + k] * k")
    grid.write(f"    {out('y', 'x')} = total")
    if grid.random.random() < 0.3:
        grid.lines[body:] = ["if h > 0:", *("    " + line for line in grid.lines[body:])]


def levels(grid):
    """Fewer threads work at each level, and keep a value across its barrier."""
    count = grid.pick(8, 32, 64)
    grid.block, grid.threads = (count, 1), (f"h * {count}", "1")
    source = grid.tensor("In", "Int32", "h", count)("lw.program_id(0)", "t")
    out = grid.tensor("Out", "Int32", "h", count, written=True)("lw.program_id(0)", "t")
    grid.write(f"cells = lw.shared_memory({count}, dtype=lw.Int32)", "t = lw.local_id(0)")
    grid.write(f"cells[t] = {source}", "lw.barrier()", f"half, kept = {count // 2}, 7")
    grid.write(
        "while half > 0:", "    if t < half:", "        kept = cells[2 * t] - cells[2 * t + 1]"
    )
    grid.write("    lw.barrier()", f"    if {grid.pick('t < half', 't < half', 't <= half')}:")
    grid.write("        cells[t] = kept", "    lw.barrier()", "    half >>= 1")
    grid.write(f"{out} = cells[t] + {grid.pick(0, 0, 'kept')}")


def tiled_product(grid):
    dtype = grid.pick(*NUMBERS)
    zero, result = total_of(dtype)
    side = grid.pick(4, 8, 16, 5)
    grid.block = side, side
    grid.size("w", 1, 17, 64, 70)
    depth = grid.size("depth", 0, 3, 16, 21, 40)
    left, right = grid.tensor("A", dtype, "h", depth), grid.tensor("B", dtype, depth, "w")
    out = grid.tensor("Out", result, "h", "w", written=True)
    for name in "ab":
        grid.write(f"{name} = lw.shared_memory({side * side}, dtype=lw.{dtype})")
    grid.write("tx, ty = lw.local_id(0), lw.local_id(1)", f"x, y = {position(0)}, {position(1)}")
    grid.write(f"total = {zero}", f"for first in range(0, depth, {side}):")
    for name, element, test in (
        ("a", left("y", "first + tx"), "y < h and first + tx < depth"),
        ("b", right("first + ty", "x"), "x < w and first + ty < depth"),
    ):
        place = f"{name}[ty * {side} + tx]"
        branches = [f"    if {test}:", f"        {place} = {element}", "    else:"]
        branches += [f"        {place} = 0"]
        grid.write(*grid.pick(branches, [f"    {place} = {element} if {test} else 0"]))
    steps = grid.pick(side, side, f"min({side}, depth - first)")
    grid.write("    lw.barrier()", f"    for k in range({steps}):")
    grid.write(f"        total += a[ty * {side} + k] * b[k * {side} + tx]", "    lw.barrier()")
    grid.write("if x < w and y < h:", f"    {out('y', 'x')} = total")


def weighted(grid):
    """Its weights are quotients, and so worth a table. They are whole, too."""
    source = grid.tensor("In", "Float32", "h", "w")
    out = grid.tensor("Out", "Float32", "h", "w", written=True)
    reach = grid.pick(2, 3, 6)
    grid.size("scale", 1, 3, 6)
    grid.guard()
    weight = grid.pick("(dx + dy) * scale / scale", "lw.sqrt(1.0 * dx * dx) + dy")
    grid.write("total = 0.0", f"for dy in range({grid.pick(1, 5)}):")
    grid.write(f"    for dx in range(-{reach}, {reach + 1}):", f"        weight = {weight}")
    grid.write(f"        total += weight * {source('y', 'min(max(x + dx, 0), w - 1)')}")
    grid.write(f"{out('y', 'x')} = total")


def hashes(grid):
    """A state that is masked, or of which only the low half is kept, perhaps in a small array."""
    grid.size("h", 1, 2)
    item = grid.tensor("In", grid.pick("UInt8", "Int32", "Int64"), "h", "w")("y", "x")
    out = grid.tensor("Out", grid.pick("Int32", "UInt32", "Int64"), "h", "w", written=True)
    grid.size("rounds", 0, 1, 5, 9)
    grid.guard()
    mask = grid.pick(" & 0xffffffff", " & 0xffffffff", " & 0x7fffffff", "")
    state = grid.pick("state", "states[1]")
    grid.write("states = lw.local_array(3, dtype=lw.Int64)", "states[2] = 5")
    grid.write(f"{state} = (x * 2654435761 + {grid.pick(0, -7)}){mask}", "for k in range(rounds):")
    for _ in range(grid.pick(1, 2, 3)):
        step = grid.pick(
            *("({0} * 16777619 + {1}){2}", "{0} ^ ({0} << 13){2}", "{0} ^ {0} >> 17"),
            *("({0} - k){2} if {1} > 0 else {0}", "max({0}, 3000000000)", "{0} // 3 + {0} % 1000"),
        )
        grid.write(f"    if {grid.pick('True', 'True', '(k + x) % 3 != 0')}:")
        grid.write(f"        {state} = {step.format(state, item, mask)}")
    grid.write(f"{out('y', 'x')} = {state} + states[2]")


def interpolate(grid):
    dtype = grid.pick("Float32", "Float32", "Int32", "UInt8")
    source = grid.tensor("In", dtype, "h", "w + 1")
    out = grid.tensor("Out", total_of(dtype)[1], "h", "w", written=True)
    grid.guard()
    grid.write(f"u = x * {grid.pick(0.25, 0.75, 1.5, 3.0)} - {grid.pick(0, 2.5)}")
    row = grid.pick("y", "(y + x // 8) % h")
    grid.write(f"if u >= 0 and {grid.pick('u < w', 'w - 1 >= u')}:")
    grid.write(f"    {out('y', 'x')} = {source(row, 'int(u)')} + 2 * {source(row, 'int(u) + 1')}")


def ping_pong(grid):
    """Steps through two halves of a shared array. A thread may come to its own element again."""
    count = grid.pick(8, 16, 32, 64)
    grid.block, grid.threads = (count, 1), (f"h * {count}", "1")
    source = grid.tensor("In", "Int32", "h", "w")
    out = grid.tensor("Out", "Int32", "h", "w", written=True)
    each = f"for i in range(lw.local_id(0), w, {count}):"
    grid.write("cells = lw.shared_memory(600, dtype=lw.Int32)", "old, new = 0, 300", each)
    grid.write(f"    cells[i] = {source('lw.program_id(0)', 'i')}", "lw.barrier()")
    grid.write(f"for _ in range({grid.size('steps', 0, 1, 2, 5)}):", "    " + each)
    earlier = grid.pick("0", f"(cells[new + i - {count}] if i >= {count} else 0)")
    grid.write(f"        cells[new + i] = cells[old + max(i - 1, 0)] - cells[old + i] + {earlier}")
    flip = grid.pick("new, old", "300 - old, 300 - new", "old ^ 300, new ^ 300")
    grid.write("    lw.barrier()", f"    old, new = {flip}", each)
    grid.write(f"    {out('lw.program_id(0)', 'i')} = cells[old + i]")


def compact(grid):
    """Each chosen thread takes the next places. Only their marks are independent of order."""
    source = grid.tensor("In", "Int32", "h", "w")("y", "x")
    dtype = grid.pick("Int32", "Int64", "UInt32")
    grid.tensor("Count", dtype, 1, written=True)
    marks = grid.tensor("Out", "Int32", "2 * h * w", written=True)
    grid.guard()
    step = grid.pick(1, 2)
    grid.write(f"if {source} > {grid.pick(-9, 0, 2)}:")
    grid.write(f"    {marks(f'lw.atomic_add(Count, {step}) % (2 * h * w)')} = 77")


def bisect(grid):
    """Its table is not in order, which changes nothing about the steps."""
    length = grid.size("length", 0, 1, 7, 20, 64, 100)
    table = grid.tensor("Table", grid.pick("Int32", "Float32", "UInt8"), length)
    source = grid.tensor("In", "Int32", "h", "w")
    out = grid.tensor("Out", "Int32", "h", "w", written=True)
    grid.guard()
    grid.write("low, high = 0, length", "while low < high:", "    middle = (low + high) // 2")
    grid.write(f"    if {table('middle')} < {source('y', 'x')}:", "        low = middle + 1")
    grid.write("    else:", "        high = middle", f"{out('y', 'x')} = low")


def resample(grid):
    """Its scalars are small, and its launches heavy enough for the compiler to guess them."""
    dtype = grid.pick(*NUMBERS)
    zero, result = total_of(dtype)
    grid.size("w", 150, 290)
    grid.size("h", 19, 30)
    scale = grid.size("scale", 1, 2, 3, 5)
    source = grid.tensor("In", dtype, "h", f"w * {scale}")
    out = grid.tensor("Out", result, "h", "w", written=True)
    grid.guard()
    column = grid.pick("x * scale + k", "x // scale + k", "x % scale * k", "x ^ k")
    grid.write(f"total = {zero}", "for k in range(scale):")
    grid.write(f"    total += {source('y', f'min({column}, w * scale - 1)')}")
    grid.write(f"{out('y', 'x')} = total")


def ragged(grid):
    """Each thread's loop has bounds from memory, and may be empty."""
    ends = grid.tensor("Ends", "Int32", "h", "w + 1")
    out = grid.tensor("Out", "Int32", "h", "w", written=True)
    grid.guard()
    start = grid.pick(ends("y", "x"), ends("y", "x"), 1)
    grid.write(
        "state = 1", f"for k in range({start}, {ends('y', 'x + 1')} + {grid.pick(0, 0, 1)}):"
    )
    grid.write("    state = (state * 5 + k) & 1023", f"{out('y', 'x')} = state")


def banded(grid):
    dtype = grid.pick(*NUMBERS)
    zero, result = total_of(dtype)
    source = grid.tensor("In", dtype, "h", "w")
    offset = grid.tensor("Offsets", "Int32", grid.size("bands", 1, 3, 6))("k")
    out = grid.tensor("Out", result, "h", "w", written=True)
    grid.guard()
    column = grid.pick("x + {}", "x - 9 * {}", "w - x + {}", "2 * x + {}").format(offset)
    test = grid.pick("0 <= c < w", "not (c < 0 or c >= w)", "-1 < c and c + 1 <= w and k != 1")
    grid.write(f"total = {zero}", "for k in range(bands):", f"    c = {column}")
    if grid.random.random() < 0.5:
        grid.write(f"    if not ({test}):", "        continue", f"    total += {source('y', 'c')}")
    else:
        grid.write(f"    if {test}:", f"        total += {source('y', 'c')}")
    grid.write(f"{out('y', 'x')} = total")


def words(grid):
    """A chain of look-ups, each of a few neighbouring bytes. Some pass the text's ends."""
    text = grid.tensor("Text", "UInt8", grid.pick(12, 40, 300))
    jumps = grid.tensor("Jumps", "Int32", 7)
    out = grid.tensor("Out", "Int64", "h", "w", written=True)
    grid.guard()
    places = grid.random.sample(range(grid.pick(0, 0, -1), 5), grid.pick(3, 4))
    word = " | ".join(f"{text(f'at + {place}')} << {8 * place % 32}" for place in places)
    grid.write("at, state = (x + y) % 7, 0", "for _ in range(3):")
    grid.write(f"    state = state * 31 + ({word})", f"    at = {jumps('state % 7')}")
    grid.write("    if state == -1:", "        print(at)", f"{out('y', 'x')} = state")


PATTERNS = {
    words: 2,
    banded: 2,
    bisection: 2,
    recurrence: 3,
    stencil: 8,
    product: 5,
    nearest: 2,
    row_walk: 2,
    row_reduction: 2,
    transpose: 1,
    scatter: 7,
    records: 1,
    grid_stride: 1,
    pixels: 4,
    search: 2,
    exchange: 3,
    tiled: 4,
    halo: 3,
    levels: 1,
    tiled_product: 3,
    weighted: 1,
    hashes: 2,
    interpolate: 2,
    ping_pong: 1,
    compact: 1,
    bisect: 1,
    ragged: 1,
    resample: 1,
    moments: 2,
    steps_aside: 2,
    triangle: 3,
}


def _launch(grid, number, shortened):
    sizes = {name: values[number] for name, values in grid.sizes.items()}
    storages, arguments = {}, {}
    for name, (dtype, extents, written, is_flat) in grid.tensors.items():
        shape = [eval(str(extent), sizes.copy()) for extent in extents]
        shape = [math.prod(shape)] if is_flat else shape
        if name == shortened:
            shape[0] = max(shape[0] - 1, 0)
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        fence = None if written else grid.pick("after", "before")
        before = 0 if fence == "before" else GUARD_ELEMENTS
        size = before + math.prod(shape) + (0 if fence == "after" else GUARD_ELEMENTS)
        is_any = grid.pattern in (pixels, row_walk) and not written
        fill = grid.pick("random", "edges") if is_any else "small"
        storages[name] = Storage(dtype, size, fill, grid.random.getrandbits(16), fence)
        arguments[name] = View(name, before, tuple(shape), tuple(strides))
    spare = grid.pick(0, 0, 1) if grid.pattern not in (exchange, ping_pong, levels) else 0
    programs = tuple(
        -(-eval(count, sizes.copy()) // side) + (spare if count != "1" else 0)
        for count, side in zip(grid.threads, grid.block, strict=True)
    )
    return Launch(programs, grid.block, storages, arguments | sizes)


def generate(random):
    grid = Grid(random)
    [grid.pattern] = random.choices(list(PATTERNS), list(PATTERNS.values()))
    grid.pattern(grid)
    is_constant = {name: a == b and random.random() < 0.5 for name, (a, b) in grid.sizes.items()}
    parameters = [
        *grid.tensors,
        *(f"{name}: {'lw.constexpr' if is_constant[name] else 'int'}" for name in grid.sizes),
    ]
    source = f"def kernel({', '.join(parameters)}):\n" + "".join(f"    {x}\n" for x in grid.lines)
    shortened = grid.pick(*grid.tensors) if random.random() < 0.12 else None
    may_stray = shortened or grid.pattern is words
    bounds = grid.pick(*["check"] * 6, "zero" if may_stray else "off")
    launches = [_launch(grid, 0, None), _launch(grid, 1, shortened)]
    error = "BoundsError" if may_stray else None
    return Case(source, grid.pick("fast", "fast", "strict"), bounds, launches, error)
