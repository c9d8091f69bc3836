#include "devices/sim/memory.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "devices/sim/elements.h"
#include "devices/sim/reports.h"
#include "ir/constant.h"
#include "ir/renewal.h"

namespace lanewise::devices::sim {
namespace {

using enum AccessKind;
using ir::Opcode;

// The positions of an access's operands.
constexpr std::size_t kMask = 1;
constexpr std::size_t kValue = 2;
constexpr std::size_t kExpected = 3;

struct Element {
  std::byte* address = nullptr;  ///< Null outside the buffer, where `bounds="zero"` allows that.
  std::int64_t index = 0;        ///< In row-major order.
};

Word convert(ir::Scalar from, ir::Scalar to, Word bits) {
  return from == to ? bits : ir::evaluate(Opcode::Cast, from, to, std::array{bits});
}

/// One instruction of one thread, at work on its buffer.
class Access {
 public:
  Access(Program& program, Thread& thread, const Instruction& instruction)
      : program_(program),
        thread_(thread),
        instruction_(instruction),
        buffer_(program.launch.buffers[instruction.target]),
        data_(buffer_.data),
        shadow_(buffer_.shadow) {
    if (buffer_.space == Space::Tensor) return;
    Arrays& arrays = buffer_.space == Space::Shared ? program.shared : thread.frame->local;
    data_ = arrays.bytes.data() + buffer_.first_byte;
    flags_ = arrays.written.data() + buffer_.first_flag;
    if (buffer_.space != Space::Shared) return;
    shadow_ = &program.shared_shadows[buffer_.number];
    const auto& renewals = thread.frame->renewals;
    if (const auto found = renewals.find(buffer_.number); found != renewals.end()) {
      written_flag_ += found->second % 255;
    }
  }

  /// Other threads may still be using a shared array's last contents, so it keeps its flags, and
  /// this thread goes on to another value for them.
  void renew() {
    if (buffer_.space == Space::Shared) {
      ++thread_.frame->renewals[buffer_.number];
    } else {
      std::fill_n(flags_, buffer_.size, 0);
    }
  }

  ir::Scalar element_type() const { return buffer_.element; }
  Word operand(std::size_t position, std::uint32_t lane = 0) const {
    return instruction_.operands[position].read(thread_.registers(), lane);
  }

  Element at_index(Word index) const {
    if (!is_within(index, buffer_.size, -1)) return {};
    const auto position = static_cast<std::int64_t>(index);
    const std::int64_t offset = buffer_.strides.empty() ? position : buffer_.offset_of(position);
    return {data_ + offset * buffer_.element_bytes, position};
  }

  /// The element that the operands from `first` on name for `lane`.
  Element at_operands(std::size_t first, std::uint32_t lane) const {
    const std::size_t rank = instruction_.operands.size() - first;
    if (rank == 1) return at_index(operand(first, lane));
    std::int64_t index = 0;
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const Word word = operand(first + axis, lane);
      if (!is_within(word, buffer_.extents[axis], static_cast<int>(axis))) return {};
      const auto coordinate = static_cast<std::int64_t>(word);
      index = index * buffer_.extents[axis] + coordinate;
      offset = buffer_.strides.empty() ? index : offset + coordinate * buffer_.strides[axis];
    }
    return {data_ + offset * buffer_.element_bytes, index};
  }

  Word load(Element element) {
    if (element.address == nullptr) return 0;
    for_each_cell(element, [&](Shadow::Cell cell, int /*offset*/) {
      forbid(cell, Write, element);
      forbid(cell, AtomicWrite, element);
      cell.remember(Read, stamp());
    });
    require_written(element);
    count(&Counts::bytes_read, &Counts::shared_bytes_read);
    return read_element(buffer_.element, element.address);
  }

  void store(Element element, Word value) {
    const auto bytes = std::bit_cast<std::array<std::byte, sizeof value>>(value);
    for_each_cell(element, [&](Shadow::Cell cell, int offset) {
      if (cell.find_unordered(Write) != nullptr &&
          std::memcmp(element.address + offset, &bytes.at(offset), shadow_->granule_bytes()) != 0) {
        forbid(cell, Write, element);
      }
      for (const AccessKind kind : {Read, AtomicRead, AtomicWrite}) forbid(cell, kind, element);
      cell.remember(Write, stamp());
    });
    std::memcpy(element.address, &value, buffer_.element_bytes);
    note_written(element);
  }

  /// Applies an atomic or a grid reduction, and gives the old value.
  Word update(Element element, Word value, std::uint32_t lane) {
    const ir::Op& op = *instruction_.op;
    Word old = 0;
    Word updated = 0;
    do {
      old = read_element(op.value()->type.scalar, element.address);
      updated = combine(old, value, lane);
    } while (!replace_element(buffer_.element_bytes, element.address, old, updated));
    const bool orders = op.orders_memory();
    const bool writes = updated != old || !orders;
    thread_.may_be_spinning |= !writes;

    // Before acquiring: the atomic would have run whatever it read, so it cannot order itself after
    // a plain store to its own element.
    for_each_cell(element, [&](Shadow::Cell cell, int) { forbid(cell, Write, element); });
    Releases& releases =
        buffer_.space == Space::Tensor ? program_.launch.releases : program_.releases;
    if (const auto found = releases.find(element.address); orders && found != releases.end()) {
      program_.ordering.acquire(thread_.index, found->second);
    }
    for_each_cell(element, [&](Shadow::Cell cell, int /*offset*/) {
      if (writes) forbid(cell, Read, element);
      cell.remember(writes ? AtomicWrite : AtomicRead, stamp());
    });
    if (orders && buffer_.space != Space::Local) {
      const Clock& released = program_.ordering.release(thread_.index);
      if (!released.empty()) releases[element.address] = released;
    }

    if (!instruction_.ignores_old_value) require_written(element);
    ++program_.launch.counts.atomics;
    count(&Counts::bytes_read, &Counts::shared_bytes_read);
    note_written(element);
    return old;
  }

 private:
  bool is_within(Word index, std::int64_t limit, int axis) const {
    if (index < static_cast<Word>(limit)) return true;
    fail_unless_zero(static_cast<std::int64_t>(index), limit, axis);
    return false;
  }

  // Under `bounds="off"` too: the simulator never touches memory outside a buffer.
  void fail_unless_zero(std::int64_t index, std::int64_t limit, int axis) const {
    const ir::Function& function = program_.launch.function;
    const ir::Op& op = *instruction_.op;
    if (function.bounds == ir::BoundsMode::Zero && !op.has(ir::kWrites)) return;
    program_.fail({.kind = ir::SiteKind::Bounds,
                   .location = op.location,
                   .text = function.name_of(buffer_.value),
                   .axis = axis,
                   .writes = op.has(ir::kWrites)},
                  thread_.index, {index, limit});
  }

  Word combine(Word old, Word value, std::uint32_t lane) const {
    const Opcode opcode = instruction_.op->opcode;
    if (opcode == Opcode::AtomicExchange) return value;
    if (opcode == Opcode::AtomicCas) return old == operand(kExpected, lane) ? value : old;
    // Narrow floats are computed with as Float32.
    const ir::Scalar stored = instruction_.op->value()->type.scalar;
    const ir::Scalar type = ir::is_narrow_float(stored) ? ir::Scalar::Float32 : stored;
    const std::array operands{convert(stored, type, old), convert(stored, type, value)};
    return convert(type, stored, ir::evaluate(ir::combiner(opcode), type, type, operands));
  }

  template <typename Visit>
  void for_each_cell(Element element, const Visit& visit) {
    if (shadow_ == nullptr) return;
    for (int offset = 0; offset < buffer_.element_bytes; offset += shadow_->granule_bytes()) {
      visit(shadow_->cell(element.address + offset, program_.ordering, thread_.index), offset);
    }
  }

  Stamp stamp() { return program_.ordering.stamp(thread_.index, thread_.next); }

  void forbid(const Shadow::Cell& cell, AccessKind kind, Element element) {
    if (const Stamp* earlier = cell.find_unordered(kind)) raise_race(element, *earlier);
  }

  [[noreturn]] void raise_race(Element element, const Stamp& earlier) {
    std::optional<UnwrittenRead>& unwritten = program_.launch.unwritten;
    if (unwritten && unwritten->shadow == shadow_) unwritten.reset();
    report_race(program_, thread_, buffer_, element.index, earlier);
  }

  void require_written(Element element) {
    const bool is_written = flags_ != nullptr
                                ? flags_[element.index] == written_flag_
                                : buffer_.written == nullptr ||
                                      buffer_.written->has(element.address, buffer_.element_bytes);
    if (!is_written) note_unwritten(element);
  }

  void note_unwritten(Element element) {
    std::optional<UnwrittenRead>& unwritten = program_.launch.unwritten;
    if (!unwritten) {
      unwritten = {describe_unwritten_read(program_, thread_, buffer_, element.index), shadow_};
    }
    if (unwritten->shadow == nullptr) throw Error(unwritten->error);
  }

  void note_written(Element element) {
    if (flags_ != nullptr) flags_[element.index] = written_flag_;
    if (buffer_.written != nullptr) buffer_.written->mark(element.address, buffer_.element_bytes);
    count(&Counts::bytes_written, &Counts::shared_bytes_written);
  }

  void count(std::uint64_t Counts::* for_tensor, std::uint64_t Counts::* for_shared) {
    if (buffer_.space == Space::Local) return;
    program_.launch.counts.*(buffer_.space == Space::Tensor ? for_tensor : for_shared) +=
        buffer_.element_bytes;
  }

  Program& program_;
  Thread& thread_;
  const Instruction& instruction_;
  const Buffer& buffer_;
  std::byte* data_;
  Shadow* shadow_;
  std::uint8_t* flags_ = nullptr;
  std::uint8_t written_flag_ = 1;
};

}  // namespace

void run_load(Program& program, Thread& thread, const Instruction& instruction) {
  Access access(program, thread, instruction);
  Word* const result = thread.registers() + instruction.result;
  for (std::uint32_t lane = 0; lane < instruction.lanes; ++lane) {
    result[lane] = access.operand(kMask, lane) != 0
                       ? access.load(access.at_operands(kValue + 1, lane))
                       : access.operand(kValue, lane);
  }
}

void run_store(Program& program, Thread& thread, const Instruction& instruction) {
  Access access(program, thread, instruction);
  if (ir::is_renewal(*instruction.op)) return access.renew();
  for (std::uint32_t lane = 0; lane < instruction.lanes; ++lane) {
    if (access.operand(kMask, lane) == 0) continue;
    access.store(access.at_operands(kValue + 1, lane), access.operand(kValue, lane));
  }
}

void run_update(Program& program, Thread& thread, const Instruction& instruction) {
  Access access(program, thread, instruction);
  const std::size_t first_index = 1 + (instruction.op->is(Opcode::AtomicCas) ? kExpected : kValue);
  for (std::uint32_t lane = 0; lane < instruction.lanes; ++lane) {
    const Word value = access.operand(kValue, lane);
    const Word old = access.operand(kMask, lane) != 0
                         ? access.update(access.at_operands(first_index, lane), value, lane)
                         : value;
    if (!instruction.op->results.empty()) thread.registers()[instruction.result + lane] = old;
  }
}

void run_matrix_access(Program& program, Thread& thread, const Instruction& instruction) {
  Access access(program, thread, instruction);
  const ir::Op& op = *instruction.op;
  const Word offset = access.operand(1);
  const Word stride = access.operand(2);
  for (std::uint32_t lane = 0; lane < kMatrixSize; ++lane) {
    const Element element =
        access.at_index(offset + lane / kMatrixSide * stride + lane % kMatrixSide);
    if (op.is(Opcode::MatrixLoad)) {
      thread.registers()[instruction.result + lane] =
          convert(access.element_type(), op.result()->type.scalar, access.load(element));
    } else {
      access.store(element, convert(op.operands[3]->type.scalar, access.element_type(),
                                    access.operand(3, lane)));
    }
  }
}

}  // namespace lanewise::devices::sim
