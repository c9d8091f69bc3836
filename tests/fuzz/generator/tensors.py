"""Tensors, which grow to just hold what the kernel reaches, and who may touch which element."""

from dataclasses import dataclass, replace

from .indices import from_zero
from .values import KIND_OF, LAUNCHES, PER_THREAD, Expr, as_expr, combine

INPUT_MAGNITUDE = 8
# In default math, a float that may be read back is first brought within this.
STORED_MAGNITUDE = 256


class Tensor:
    def __init__(self, draft, dtype, written=False, rank=1, fill=None):
        self.draft = draft
        self.name = draft.name("O" if written else "X")
        self.dtype = dtype
        self.kind = KIND_OF[dtype]
        self.written = written
        self.fill = fill
        self.approximate = False
        self.shapes = [[0] * rank for _ in range(LAUNCHES)]
        self.uses_axes = rank > 1  # If not, it may be given any shape of its size.
        self.overlaps = None  # Another tensor, and how many elements after its start this starts.
        draft.tensors.append(self)

    def reach(self, *indices):
        for launch, shape in enumerate(self.shapes):
            for axis, index in enumerate(indices):
                shape[axis] = max(shape[axis], index.highs[launch] + 1)

    def pointer(self, index):
        self.reach(index)
        return combine(f"{self.name} + {{}}", self.kind, index)

    def element(self, *indices):
        self.reach(*indices)
        self.uses_axes = True
        return combine(f"{self.name}[{', '.join(['{}'] * len(indices))}]", self.kind, *indices)

    def read(self, *indices):
        if len(indices) == 1 and self.draft.chance(0.5):
            value = combine("lw.load({})", self.kind, self.pointer(*indices))
        else:
            value = self.element(*indices)
        if self.written:
            return replace(value, level=PER_THREAD, magnitude=STORED_MAGNITUDE)
        return replace(value, magnitude=INPUT_MAGNITUDE)

    def write(self, indices, value):
        if len(indices) == 1 and self.draft.chance(0.5):
            self.draft.emit(f"lw.store({self.pointer(*indices)}, {value})")
        else:
            self.draft.emit(f"{self.element(*indices)} = {value}")


@dataclass
class Output:
    """A tensor in which each value of `owner`, and so one thread alone, has a row of slots."""

    tensor: Tensor
    owner: str
    owner_base: Expr  # Its least value, and its number of values, where the tensor was made.
    owner_count: Expr
    slots: Expr
    arrangement: str
    stride: int
    offset: int
    readable: bool

    @classmethod
    def create(cls, draft, dtype, slots, readable=False, arrangement=None):
        name = draft.scope.owners[-1] if draft.chance(0.85) else draft.pick(*draft.scope.owners)
        owner = draft[name]
        arrangement = arrangement or draft.pick(*["rows"] * 7, "columns", "columns", "axes")
        rank = 2 if arrangement == "axes" else 1
        stride = draft.pick(1, 1, 1, 1, 1, 1, 1, -1, 2, 3)
        counts = [high - low + 1 for low, high in owner.ranges]
        # Only these need the count, and a parameter that nothing reads is a waste.
        needs_count = arrangement == "columns" or stride < 0
        output = cls(
            Tensor(draft, dtype, written=True, rank=rank),
            name,
            draft.number(owner.lows) if any(owner.lows) else 0,
            draft.number(counts) if needs_count else None,
            slots,
            arrangement,
            stride,
            draft.pick(0, 0, 0, 0, 1, 3),
            readable,
        )
        draft.scope.outputs += (output,)
        return output

    @property
    def kind(self):
        return self.tensor.kind

    def indices(self, slot):
        owner = self.tensor.draft[self.owner] - self.owner_base
        if self.arrangement == "axes":
            return (owner, slot) if self.stride == 1 else (slot, owner)
        if self.slots.text == "1":
            position = owner + slot if slot.block else owner
        elif self.arrangement == "rows":
            position = owner * self.slots + slot
        else:
            position = slot * self.owner_count + owner
        if self.stride < 0:
            return (self.owner_count * self.slots - 1 - position,)
        return (position * self.stride + self.offset,)

    def read(self, slot):
        return self.tensor.read(*self.indices(slot))

    def write(self, slot, value):
        self.tensor.write(self.indices(slot), value)

    def overlapping(self, distance):
        """Another argument, whose slot 0 is this one's slot `distance`."""
        draft = self.tensor.draft
        tensor = Tensor(draft, self.tensor.dtype, written=True)
        tensor.overlaps = (self.tensor, distance * self.stride)
        return replace(self, tensor=tensor)


@dataclass
class LocalArray:
    """Has the interface of an `Output`."""

    draft: object
    name: str
    kind: str
    slots: Expr
    readable: bool = True

    def read(self, slot):
        value = combine(f"{self.name}[{{}}]", self.kind, slot, magnitude=STORED_MAGNITUDE)
        return replace(value, level=PER_THREAD)

    def write(self, slot, value):
        self.draft.emit(f"{self.name}[{slot}] = {value}")


def slots_for(draft, slot):
    """A number of slots that holds `slot`."""
    counts = [high + 1 for high in slot.highs]
    return as_expr(1) if max(counts) == 1 else draft.number(counts)


def fit_slot(draft, slot, slots):
    slot = from_zero(draft, slot)
    if all(high < count for high, count in zip(slot.highs, slots.lows, strict=True)):
        return slot
    return slot % slots
