#include "devices/sim/interpreter.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "devices/sim/memory.h"
#include "devices/sim/reports.h"
#include "devices/sim/tiles.h"
#include "ir/constant.h"
#include "ir/failure.h"
#include "support/lists.h"

namespace lanewise::devices::sim {
namespace {

using ir::Opcode;

std::int64_t as_signed(Word word) {
  return static_cast<std::int64_t>(word);
}
float as_float(Word word) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(word));
}
Word as_word(float value) {
  return std::bit_cast<std::uint32_t>(value);
}

bool divides(Opcode opcode) {
  return opcode == Opcode::Div || opcode == Opcode::Fmod || ir::has(opcode, ir::kDivides);
}

bool is_zero(ir::Scalar type, Word bits) {
  return ir::is_float(type) ? ir::bits_to_float(type, bits) == 0 : bits == 0;
}

void reduce_block(Counts& counts, Word* registers, const Instruction& instruction) {
  const ir::Scalar type = instruction.op->result()->type.scalar;
  const Opcode combiner = ir::combiner(instruction.op->opcode);
  const Registers block = instruction.operands[0];
  Word total = block.read(registers);
  for (std::uint32_t lane = 1; lane < instruction.lanes; ++lane) {
    total = ir::evaluate(combiner, type, type, std::array{total, block.read(registers, lane)});
  }
  registers[instruction.result] = total;
  count_operations(counts, type, instruction.lanes - 1);
}

void iota(Word* registers, const Instruction& instruction) {
  const ir::Scalar type = instruction.op->result()->type.scalar;
  for (std::uint32_t lane = 0; lane < instruction.lanes; ++lane) {
    registers[instruction.result + lane] = ir::wrap_bits(type, lane);
  }
}

void move_lanes(Word* registers, const Instruction& instruction) {
  const Registers source = instruction.operands[0];
  Word* const result = registers + instruction.result;
  if (source.step == 0) {
    std::fill_n(result, instruction.lanes, source.read(registers));
  } else {
    std::copy_n(registers + source.first, instruction.lanes, result);
  }
}

void print(const Launch& launch, const Word* registers, const Instruction& instruction) {
  if (!launch.host.print || launch.unwritten) return;
  ir::Site site{.kind = ir::SiteKind::Print, .text = instruction.op->text};
  for (const ir::Value* value : instruction.op->operands) site.types.push_back(value->type.scalar);
  const auto details =
      mapped(instruction.operands, [&](Registers each) { return as_signed(each.read(registers)); });
  launch.host.print(ir::format_print(site, details));
}

[[noreturn]] void fail_assertion(const Program& program, const Thread& thread, const ir::Op& op) {
  program.fail({.kind = ir::SiteKind::Assertion, .location = op.location, .text = op.text},
               thread.index);
}

/// Whether there is a first iteration.
bool begin_for(Word* registers, const Instruction& instruction) {
  const auto bound = [&](int position) {
    return as_signed(instruction.operands[position].read(registers));
  };
  Word* const loop = registers + instruction.result;
  loop[0] = bound(0);
  loop[kIterationOffset] = 0;
  loop[kTripCountOffset] = ir::range_length(bound(0), bound(1), bound(2));
  return loop[kTripCountOffset] != 0;
}

/// Whether others should have a turn before the thread's next iteration.
bool ends_turn(const Launch& launch, Thread& thread) {
  launch.poll();
  if (--thread.iterations_left > 0) return false;
  thread.iterations_left = kIterationsPerTurn;
  return true;
}

}  // namespace

void compute(Program& program, Thread& thread, const Instruction& instruction) {
  const ir::Op& op = *instruction.op;
  const ir::Scalar from = op.operands.back()->type.scalar;
  const ir::Scalar to = op.result()->type.scalar;
  const std::size_t arity = instruction.operands.size();
  const bool is_division = divides(op.opcode);
  Word* const registers = thread.registers();
  std::array<Word, 3> inputs{};
  for (std::uint32_t lane = 0; lane < instruction.lanes; ++lane) {
    for (std::size_t position = 0; position < arity; ++position) {
      inputs[position] = instruction.operands[position].read(registers, lane);
    }
    if (is_division && is_zero(from, inputs[1])) report_division_by_zero(program, thread, op);
    registers[instruction.result + lane] = ir::evaluate(op.opcode, from, to, inputs);
  }
  // Selects and conversions are no arithmetic, and a multiply-add is two operations.
  if (const ir::Form form = op.form(); form <= ir::Form::Compare) {
    count_operations(program.launch.counts, from,
                     std::uint64_t{instruction.lanes} * (form == ir::Form::Ternary ? 2 : 1));
  }
}

Stop interpret(Program& program, Thread& thread) {
  Launch& launch = program.launch;
  const Instruction* const instructions = launch.code.instructions.data();
  Word* const registers = thread.registers();
  std::uint32_t next = thread.next;
  while (true) {
    thread.next = next;
    const Instruction& instruction = instructions[next++];
    const Word a = registers[instruction.a];
    const Word b = registers[instruction.b];
    Word& result = registers[instruction.result];
    const auto give_integer = [&](Word value) {
      result = value;
      ++launch.counts.integer_operations;
    };
    const auto give_float = [&](float value) {
      result = as_word(value);
      ++launch.counts.float_operations;
    };
    switch (instruction.code) {
      case Code::AddInt: give_integer(a + b); break;
      case Code::SubInt: give_integer(a - b); break;
      case Code::MulInt: give_integer(a * b); break;
      case Code::LessInt: give_integer(static_cast<Word>(as_signed(a) < as_signed(b))); break;
      case Code::LessEqualInt: give_integer(static_cast<Word>(as_signed(a) <= as_signed(b))); break;
      case Code::AddFloat32: give_float(as_float(a) + as_float(b)); break;
      case Code::MulFloat32: give_float(as_float(a) * as_float(b)); break;
      case Code::Move: result = a; break;

      case Code::Compute: compute(program, thread, instruction); break;
      case Code::MoveLanes: move_lanes(registers, instruction); break;
      case Code::Iota: iota(registers, instruction); break;
      case Code::BlockReduction: reduce_block(launch.counts, registers, instruction); break;
      case Code::Tile:
        count_operations(launch.counts, instruction.op->result()->type.scalar,
                         run_tile_op(registers, instruction, launch.function.math));
        break;
      case Code::Load: run_load(program, thread, instruction); break;
      case Code::Store: run_store(program, thread, instruction); break;
      case Code::Update: run_update(program, thread, instruction); break;
      case Code::Print: print(launch, registers, instruction); break;
      case Code::Assert:
        if (a == 0) fail_assertion(program, thread, *instruction.op);
        break;

      case Code::Jump: next = instruction.target; break;
      case Code::JumpIf: next = a != 0 ? instruction.target : next; break;
      case Code::JumpUnless: next = a == 0 ? instruction.target : next; break;
      case Code::ForBegin:
        if (!begin_for(registers, instruction)) next = instruction.target;
        break;
      case Code::ForNext: {
        Word* const loop = registers + instruction.result;
        loop[0] += a;
        if (++loop[kIterationOffset] == loop[kTripCountOffset]) break;
        next = thread.next = instruction.target;
        if (ends_turn(launch, thread)) return Stop::LongLoop;
        break;
      }
      case Code::WhileNext:
        ++result;
        next = thread.next = instruction.target;
        if (ends_turn(launch, thread) || std::exchange(thread.may_be_spinning, false)) {
          return Stop::Spin;
        }
        break;

      case Code::MeetProgram:
      case Code::MeetGroup:
      case Code::Agree: return Stop::Meeting;
      case Code::Exit: return Stop::Exit;
    }
  }
}

}  // namespace lanewise::devices::sim
