"""A kernel over a grid as it is being written, with its sizes and tensors."""

import math

_BLOCKS = [(16, 16), (8, 4), (32, 2), (5, 3), (64, 1), (1, 8), (24, 2), (1, 1), (100, 1)]
_WIDTHS = [1, 2, 3, 15, 17, 33, 64, 70, 81, 130, 150, 200, 290]
NUMBERS = ["Float32", "Float32", "Float32", "Int32", "Float64", "UInt8", "Int16", "Int64"]


class Grid:
    """Sizes are names in the kernel, with a value for each launch. So are the tensors' shapes."""

    def __init__(self, random):
        self.random = random
        self.block = random.choice(_BLOCKS)
        self.lines, self.tensors, self.sizes = [], {}, {}
        self.size("w", *_WIDTHS)
        self.size("h", 1, 2, 3, 5, 9, 13, 19)
        self.threads = ("w", "h")

    def pick(self, *choices):
        return self.random.choice(choices)

    def size(self, name, *choices):
        self.sizes[name] = [self.pick(*choices) for _ in range(2)]
        if self.random.random() < 0.2:
            self.sizes[name][1] = self.sizes[name][0]
        return name

    def tensor(self, name, dtype, *shape, written=False):
        """Gives a function from coordinates to the text of an element."""
        is_flat = self.random.random() < 0.5
        self.tensors[name] = dtype, shape, written, is_flat

        def element(*coordinates):
            index = f"({coordinates[0]})"
            for extent, coordinate in zip(shape[1:], coordinates[1:], strict=True):
                index = f"({index} * ({extent}) + ({coordinate}))"
            return f"{name}[{index if is_flat else ', '.join(map(str, coordinates))}]"

        return element

    def write(self, *lines):
        self.lines += lines

    def guard(self, margin=0):
        """Gives x and y, and leaves only the threads that are that far from the edges."""
        if self.random.random() < 0.25:
            self.threads, self.block = ("w * h", "1"), (math.prod(self.block), 1)
            self.write(f"i = {position(0)}", "x, y = i % w, i // w")
        else:
            self.write(f"x, y = {position(0)}, {position(1)}")
        inside, outside = [], []
        for place, end in ("xw", "yh"):
            inside += [self.pick(f"{place} < {end} - {margin}", f"{place} + {margin + 1} <= {end}")]
            outside += [self.pick(f"{place} >= {end} - {margin}", f"{end} <= {place} + {margin}")]
            if margin:
                inside += [self.pick(f"{place} >= {margin}", f"{margin - 1} < {place}")]
                outside += [f"{place} < {margin}"]
        tests = self.pick([f"not ({' and '.join(inside)})"], [" or ".join(outside)], outside)
        for test in tests:
            self.write(f"if {test}:", "    return")


def position(axis):
    return f"lw.program_id({axis}) * lw.group_size({axis}) + lw.local_id({axis})"


def total_of(dtype):
    return ("0.0", dtype) if dtype.startswith("Float") else ("0", "Int32")
