"""CPython's bytecode, of any supported version, as a few actions and where their operands lie."""

from __future__ import annotations

import dis
import functools
import itertools
import sys
from collections.abc import Container, Mapping, Sequence
from types import CodeType, FrameType
from typing import Any

from lanewise._values.missing import MISSING
from lanewise._values.records import Record

START, LEAVE = -1, -2

_NEWEST_KNOWN_VERSION = (3, 14)
_PRECALL_BYTES = 4


class Step(Record):
    """An instruction that matters. Its operands are the frame's slots from `begin` to `end`."""

    action: str
    begin: int
    end: int
    argument: Any
    next_offset: int
    result_end: int
    """If it goes on to the next instruction, the slots from `begin` to this hold what it left."""


class Listing(Record):
    steps: Mapping[int, Step]
    """By `f_lasti`."""
    variables: Sequence[str]
    """The names of the slots below the stack."""
    following: Mapping[int, Container[int]]
    """For each step, and for START: the steps that can come next, and LEAVE if a return can."""


def split_call(
    operands: Sequence[Any], names: Sequence[str] | None
) -> tuple[Any, list[Any], dict[str, Any]]:
    """The callee, the arguments and the keywords of a "call". `names` is the step's argument."""
    callee, *values = (each for each in operands if each is not MISSING)
    names = values.pop() if names is None else names
    count = len(values) - len(names)
    return callee, values[:count], dict(zip(names, values[count:], strict=True))


def key_of(bounds: Sequence[Any]) -> Any:
    """The key of a "load_item" or a "store_item", which may be given as a slice's two bounds."""
    return bounds[0] if len(bounds) == 1 else slice(*bounds)


def _named(action: str, count: int, names: str) -> dict[str, tuple[str, int]]:
    return dict.fromkeys(names.split(), (action, count))


# Each one's action, and how many operands it takes from the top of the stack.
_ACTIONS = {
    **_named("load_global", 0, "LOAD_GLOBAL"),
    **_named("store_global", 1, "STORE_GLOBAL"),
    **_named("store_global", 0, "DELETE_GLOBAL"),
    **_named("load_cell", 0, "LOAD_DEREF"),
    **_named("store_cell", 1, "STORE_DEREF"),
    **_named("store_cell", 0, "DELETE_DEREF"),
    **_named("load_attribute", 1, "LOAD_ATTR LOAD_METHOD IMPORT_FROM"),
    **_named("load_inherited", 3, "LOAD_SUPER_ATTR"),
    **_named("store_attribute", 2, "STORE_ATTR"),
    **_named("store_attribute", 1, "DELETE_ATTR"),
    **_named("load_item", 2, "BINARY_SUBSCR"),
    **_named("load_item", 3, "BINARY_SLICE"),
    **_named("store_item", 3, "STORE_SUBSCR"),
    **_named("store_item", 4, "STORE_SLICE"),
    **_named("delete_item", 2, "DELETE_SUBSCR"),
    **_named("operate", 1, "UNARY_INVERT UNARY_NEGATIVE UNARY_POSITIVE"),
    **_named("compare", 2, "COMPARE_OP"),
    **_named("contains", 2, "CONTAINS_OP"),
    **_named("identical", 2, "IS_OP"),
    **_named("read", 1, "CONVERT_VALUE FORMAT_SIMPLE"),
    **_named("read", 2, "FORMAT_WITH_SPEC MATCH_KEYS COPY_DICT_WITHOUT_KEYS"),
    **_named("open", 1, "GET_ITER GET_YIELD_FROM_ITER UNPACK_EX UNPACK_SEQUENCE"),
    **_named("open", 1, "LIST_EXTEND SET_UPDATE DICT_UPDATE DICT_MERGE"),
    **_named("open", 1, "MATCH_MAPPING MATCH_SEQUENCE BEFORE_WITH SETUP_WITH LOAD_SPECIAL"),
    **_named("measure", 1, "GET_LEN TO_BOOL UNARY_NOT JUMP_IF_FALSE_OR_POP JUMP_IF_TRUE_OR_POP"),
    **_named("advance", 1, "FOR_ITER"),
    **_named("advance", 2, "SEND YIELD_FROM"),
    **_named("match_class", 3, "MATCH_CLASS"),
    **_named("import_module", 2, "IMPORT_NAME"),
}
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION", "CALL_FUNCTION_KW", "CALL_METHOD")
# They only move values about, or make new objects of them.
_IDLE = frozenset(
    """BUILD_CONST_KEY_MAP BUILD_LIST BUILD_MAP BUILD_SET BUILD_SLICE BUILD_STRING BUILD_TUPLE
    CHECK_EXC_MATCH CLEANUP_THROW COPY COPY_FREE_VARS DELETE_FAST DUP_TOP DUP_TOP_TWO END_FOR
    END_SEND EXTENDED_ARG GEN_START JUMP_ABSOLUTE JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT
    JUMP_FORWARD JUMP_IF_NOT_EXC_MATCH KW_NAMES LIST_TO_TUPLE LOAD_ASSERTION_ERROR LOAD_CLOSURE
    LOAD_COMMON_CONSTANT LOAD_CONST LOAD_SMALL_INT MAKE_CELL MAKE_FUNCTION NOP
    NOT_TAKEN POP_BLOCK POP_EXCEPT POP_ITER POP_TOP PRECALL PUSH_EXC_INFO PUSH_NULL
    RAISE_VARARGS RERAISE
    RESUME RETURN_CONST RETURN_GENERATOR RETURN_VALUE ROT_FOUR ROT_N ROT_THREE ROT_TWO
    SET_FUNCTION_ATTRIBUTE SETUP_FINALLY SWAP WITH_EXCEPT_START YIELD_VALUE""".split()
)
_IDLE_INTRINSICS = ("INTRINSIC_LIST_TO_TUPLE", "INTRINSIC_STOPITERATION_ERROR")
_NO_SUCCESSOR = frozenset(
    """RETURN_VALUE RETURN_CONST RAISE_VARARGS RERAISE JUMP_ABSOLUTE JUMP_FORWARD JUMP_BACKWARD
    JUMP_BACKWARD_NO_INTERRUPT""".split()
)
_JUMPS = frozenset(dis.hasjrel + dis.hasjabs)


def _effect(instruction: dis.Instruction, jumps: bool = False) -> int:
    # A generator's first instruction finds the value that was sent to it, which `dis` leaves out.
    known = {"GEN_START": 0, "RETURN_GENERATOR": 1, "PRECALL": 0}.get(instruction.opname)
    if known is not None:
        return known
    if instruction.opname == "CALL":  # In 3.11, `dis` gives a part of this to PRECALL.
        return -1 - (instruction.arg or 0)
    return dis.stack_effect(instruction.opcode, instruction.arg, jump=jumps)


def _depths(code: CodeType, instructions: Sequence[dis.Instruction]) -> dict[int, int] | None:
    """The depth of the stack before each instruction. None if the bytecode does not add up."""
    positions = {each.offset: position for position, each in enumerate(instructions)}
    handlers = getattr(dis.Bytecode(code), "exception_entries", ())
    pending = [(0, 0), *((each.target, each.depth + each.lasti + 1) for each in handlers)]
    depths: dict[int, int] = {}
    while pending:
        offset, depth = pending.pop()
        for position in range(positions[offset], len(instructions)):
            instruction = instructions[position]
            is_known = instruction.offset in depths
            if depths.setdefault(instruction.offset, depth) != depth:
                return None
            if not 0 <= depth <= code.co_stacksize:
                return None
            if instruction.opcode in _JUMPS and not is_known:
                pending.append((instruction.argval, depth + _effect(instruction, jumps=True)))
            if is_known or instruction.opname in _NO_SUCCESSOR:
                break
            depth += _effect(instruction)
    return depths


def _variables(instruction: dis.Instruction) -> tuple[str, int, Any]:
    """Some are two in one, such as STORE_FAST_LOAD_FAST."""
    if instruction.opname == "LOAD_FAST_AND_CLEAR":  # A comprehension borrows the name.
        return "use_variables", 0, ((True, instruction.arg),)
    stores = [
        word == "STORE" for word in instruction.opname.split("_") if word in ("LOAD", "STORE")
    ]
    slots = [instruction.arg] if len(stores) == 1 else divmod(instruction.arg or 0, 16)
    return "use_variables", sum(stores), tuple(zip(stores, slots, strict=True))


def _describe(instruction: dis.Instruction) -> tuple[str, int, Any] | None:
    name, number, text = instruction.opname, instruction.arg or 0, instruction.argrepr
    if name in _ACTIONS:
        return *_ACTIONS[name], instruction.argval
    if name in _IDLE or name.endswith("_NONE") or text in _IDLE_INTRINSICS:
        return None
    if name.startswith(("LOAD_FAST", "STORE_FAST")):
        return _variables(instruction)
    if name.startswith("POP_JUMP"):
        return "measure", 1, None
    if name in _CALLS:
        return "call", 1 - _effect(instruction), None if name.endswith("_KW") else ()
    if name == "CALL_FUNCTION_EX":
        return "call_unpacked", 1 - _effect(instruction), None
    if name == "BINARY_OP" and text == "[]":
        return "load_item", 2, None
    if name.startswith(("BINARY_", "INPLACE_")):
        return "update" if name.startswith("INPLACE_") or text.endswith("=") else "operate", 2, None
    if name == "FORMAT_VALUE":
        return "read", 1 - _effect(instruction), None
    if text == "INTRINSIC_UNARY_POSITIVE":
        return "operate", 1, None
    if name in ("LIST_APPEND", "SET_ADD", "MAP_ADD"):
        return "collect", number - _effect(instruction), None
    return "unknown", 0, name


def _following(
    instructions: Sequence[dis.Instruction], reported: Mapping[int, int]
) -> dict[int, set[int]]:
    """`reported` has the `f_lasti` of each step, by its instruction's offset."""
    positions = {each.offset: position for position, each in enumerate(instructions)}

    def successors(position: int) -> list[int]:
        instruction = instructions[position]
        jumps = [positions[instruction.argval]] if instruction.opcode in _JUMPS else []
        return jumps if instruction.opname in _NO_SUCCESSOR else [*jumps, position + 1]

    def steps_from(pending: list[int]) -> set[int]:
        found, seen = set(), set()
        while pending:
            position = pending.pop()
            if position in seen or position >= len(instructions):
                continue
            seen.add(position)
            instruction = instructions[position]
            if instruction.opname.startswith(("RETURN_", "YIELD_")):
                found.add(LEAVE)
            if instruction.offset in reported:
                found.add(reported[instruction.offset])
            else:
                pending += successors(position)
        return found

    following = {START: steps_from([0])}
    for offset, lasti in reported.items():
        following[lasti] = steps_from(successors(positions[offset]))
        if instructions[positions[offset]].opname == "YIELD_FROM":
            following[lasti] |= {lasti, LEAVE}
    return following


@functools.lru_cache(maxsize=1024)
def listing_of(code: CodeType) -> Listing | None:
    """None for bytecode whose stack cannot be found."""
    instructions = list(dis.get_instructions(code))
    depths = _depths(code, instructions) if sys.version_info[:2] <= _NEWEST_KNOWN_VERSION else None
    if depths is None:
        return None
    shares_slots = sys.version_info >= (3, 11)  # Of a parameter and its cell.
    cells = (name for name in code.co_cellvars if not (shares_slots and name in code.co_varnames))
    variables = (*code.co_varnames, *cells, *code.co_freevars)

    steps: dict[int, Step] = {}
    reported: dict[int, int] = {}
    keywords: tuple[str, ...] = ()
    prefix = None
    for instruction, successor in itertools.pairwise([*instructions, instructions[-1]]):
        # Before 3.12, an instruction with a prefix is reported at the prefix.
        offset = instruction.offset if prefix is None or sys.version_info >= (3, 12) else prefix
        prefix = offset if instruction.opname == "EXTENDED_ARG" else None
        if instruction.opname == "KW_NAMES":
            keywords = code.co_consts[instruction.arg or 0]
        described = _describe(instruction)
        if described is None or instruction.offset not in depths:
            continue
        action, count, argument = described
        if action == "call" and keywords:
            argument, keywords = keywords, ()
        elif action.endswith("_cell"):
            argument = (instruction.arg or 0) + (0 if shares_slots else code.co_nlocals)
        end = len(variables) + depths[instruction.offset]
        result_end = end + _effect(instruction)
        steps[offset] = Step(action, end - count, end, argument, successor.offset, result_end)
        reported[instruction.offset] = offset
    return Listing(steps, variables, _following(instructions, reported))


@functools.lru_cache(maxsize=1024)
def handlers_at(code: CodeType, offset: int) -> tuple[int, ...]:
    """Where each `try` and `with` statement around an instruction goes with an exception."""
    if sys.version_info < (3, 11):
        blocks: dict[int, tuple[int, ...]] = {0: ()}
        for each in list(dis.get_instructions(code)) * 2:  # A jump may go back.
            if (around := blocks.get(each.offset)) is not None:
                if each.opcode in _JUMPS:
                    blocks[each.argval] = around
                if each.opname.startswith("SETUP_") and each.opcode in _JUMPS:
                    around = each.argval, *around
                if each.opname not in _NO_SUCCESSOR:
                    blocks[each.offset + 2] = around[each.opname == "POP_BLOCK" :]
        return blocks.get(offset, ())
    for entry in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        if entry.start <= offset < entry.end:
            return entry.target, *handlers_at(code, entry.target)
    return ()


def running_step(frame: FrameType) -> Step | None:
    """That of the instruction which the frame is in the middle of, if it is known."""
    code, offset = frame.f_code, frame.f_lasti
    listing = listing_of(code)
    if listing is None:
        return None
    # While a Python function runs, its caller may point at the caches that follow the call.
    while code.co_code[offset] == dis.opmap.get("CACHE"):
        offset -= 2
    # Once 3.11 has specialised a PRECALL, that makes the call, with the same operands.
    if code.co_code[offset] == dis.opmap.get("PRECALL"):
        offset += _PRECALL_BYTES
    return listing.steps.get(offset)


def consumer_of(code: CodeType, step: Step) -> Step | None:
    """The step that takes this one's result, if all before it only work higher up the stack."""
    listing = listing_of(code)
    assert listing is not None
    for instruction in dis.get_instructions(code):
        if instruction.offset < step.next_offset:
            continue
        following = listing.steps.get(instruction.offset)
        if following is not None and following.begin <= step.begin:
            return following
        is_plain = instruction.opname.startswith(
            ("LOAD_", "CALL", "BINARY_", "PRECALL", "KW_", "PUSH_NULL")
        )
        if not is_plain:
            return None
    return None
