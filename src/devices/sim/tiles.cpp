#include "devices/sim/tiles.h"

#include <algorithm>
#include <ranges>

#include "ir/constant.h"
#include "ir/tile.h"

namespace lanewise::devices::sim {
namespace {

using ir::Opcode;

class TileOp {
 public:
  TileOp(Word* registers, const Instruction& instruction)
      : registers_(registers),
        instruction_(instruction),
        op_(*instruction.op),
        result_(registers + instruction.result, instruction.lanes) {}

  void rearrange() {
    const std::vector<ir::ViewAxis> axes = ir::view_axes(op_.numbers);
    for (std::int64_t lane = 0; lane < std::ssize(result_); ++lane) {
      std::int64_t source = op_.numbers[0];
      std::int64_t rest = lane;
      for (const auto [extent, stride] : std::views::reverse(axes)) {
        source += rest % extent * stride;
        rest /= extent;
      }
      result_[lane] = operand(0, source);
    }
  }

  void take() {
    const std::int64_t last = op_.operands[0]->type.lanes - 1;
    for (std::int64_t lane = 0; lane < std::ssize(result_); ++lane) {
      const auto source = static_cast<std::int64_t>(operand(1, lane));
      result_[lane] = operand(0, std::clamp<std::int64_t>(source, 0, last));
    }
  }

  /// These two give their number of operations.
  std::uint64_t run_along_axis() {
    const ir::AxisShape shape(op_);
    const bool keeps_all = op_.is(Opcode::PrefixSum);
    for (std::int64_t line = 0; line < shape.outer * shape.inner; ++line) {
      const std::int64_t first =
          line / shape.inner * shape.length * shape.inner + line % shape.inner;
      Word total = operand(0, first);
      for (std::int64_t step = 0; step < shape.length; ++step) {
        const std::int64_t lane = first + step * shape.inner;
        if (step > 0) total = apply(ir::combiner(op_.opcode), {total, operand(0, lane)});
        result_[keeps_all ? lane : line] = total;
      }
    }
    return shape.outer * shape.inner * (shape.length - 1);
  }

  std::uint64_t dot(ir::MathMode math) {
    const ir::DotShape shape(op_);
    const bool fuses = math == ir::MathMode::Fast && ir::is_float(op_.result()->type.scalar);
    for (std::int64_t lane = 0; lane < std::ssize(result_); ++lane) {
      const std::int64_t row = lane / shape.columns;
      const std::int64_t top = row / shape.rows * shape.depth;
      Word total = operand(0, lane);
      for (std::int64_t k = 0; k < shape.depth; ++k) {
        const Word left = operand(1, row * shape.depth + k);
        const Word right = operand(2, (top + k) * shape.columns + lane % shape.columns);
        total = fuses ? apply(Opcode::MulAdd, {left, right, total})
                      : apply(Opcode::Add, {total, apply(Opcode::Mul, {left, right})});
      }
      result_[lane] = total;
    }
    return 2 * result_.size() * shape.depth;
  }

 private:
  Word operand(std::size_t position, std::int64_t lane) const {
    return instruction_.operands[position].read(registers_, static_cast<std::uint32_t>(lane));
  }

  Word apply(Opcode opcode, const std::array<Word, 3>& inputs) const {
    const ir::Scalar type = op_.result()->type.scalar;
    return ir::evaluate(opcode, type, type, inputs);
  }

  const Word* registers_;
  const Instruction& instruction_;
  const ir::Op& op_;
  std::span<Word> result_;
};

}  // namespace

std::uint64_t run_tile_op(Word* registers, const Instruction& instruction, ir::MathMode math) {
  TileOp tile(registers, instruction);
  switch (instruction.op->opcode) {
    case Opcode::Rearrange: tile.rearrange(); return 0;
    case Opcode::BlockTake: tile.take(); return 0;
    case Opcode::Dot: return tile.dot(math);
    default: return tile.run_along_axis();
  }
}

}  // namespace lanewise::devices::sim
