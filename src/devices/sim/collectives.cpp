#include "devices/sim/collectives.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "devices/sim/interpreter.h"
#include "devices/sim/memory.h"
#include "ir/constant.h"

namespace lanewise::devices::sim {
namespace {

using ir::Opcode;

template <typename Float, typename Bits>
void multiply_matrices(Word* registers, const Instruction& instruction, bool fused) {
  const auto element = [&](int operand, int row, int column) {
    const Word word = instruction.operands[operand].read(registers, row * kMatrixSide + column);
    return std::bit_cast<Float>(static_cast<Bits>(word));
  };
  for (int row = 0; row < kMatrixSide; ++row) {
    for (int column = 0; column < kMatrixSide; ++column) {
      Float total = element(0, row, column);
      for (int k = 0; k < kMatrixSide; ++k) {
        const Float left = element(1, row, k);
        const Float right = element(2, k, column);
        total = fused ? std::fma(left, right, total) : total + left * right;
      }
      registers[instruction.result + row * kMatrixSide + column] = std::bit_cast<Bits>(total);
    }
  }
}

class Meeting {
 public:
  Meeting(Program& program, std::span<const int> threads)
      : program_(program),
        threads_(threads),
        leader_(program.threads[threads.front()]),
        instruction_(program.launch.code.instructions[leader_.next]),
        op_(*instruction_.op) {}

  void run() {
    if (instruction_.code == Code::Agree) {
      require_equal(instruction_.a);
      return;
    }
    order();
    switch (op_.form()) {
      case ir::Form::Barrier: break;
      case ir::Form::Collective: reduce(); break;
      case ir::Form::Exchange: exchange(); break;
      default: share_matrix(); break;
    }
  }

 private:
  Word* registers_of(int thread) const { return program_.threads[thread].registers(); }

  void order() {
    if (op_.has(ir::kSimdWide)) program_.ordering.meet_lanes(threads_);
    if (op_.has(ir::kProgramWide)) {
      program_.ordering.meet_program();
      ++program_.launch.counts.barriers;
    }
  }

  void require_equal(Register value) const {
    for (const int thread : threads_) {
      if (registers_of(thread)[value] != leader_.registers()[value]) {
        program_.fail({.kind = ir::SiteKind::DivergentMatrix, .location = op_.location}, thread);
      }
    }
  }

  void reduce() {
    const ir::Scalar type = op_.result()->type.scalar;
    const Opcode combiner = ir::combiner(op_.opcode);
    const auto combine = [&](Word left, Word right) {
      return ir::evaluate(combiner, type, type, std::array{left, right});
    };
    const Word identity = ir::identity_bits(combiner, type);
    Word total = identity;
    for (auto next = threads_.begin(); next != threads_.end();) {
      std::array<Word, kSimdGroupSize> lanes{};
      lanes.fill(identity);
      const int group = *next / kSimdGroupSize;
      for (; next != threads_.end() && *next / kSimdGroupSize == group; ++next) {
        lanes.at(*next % kSimdGroupSize) = registers_of(*next)[instruction_.a];
      }
      for (int half = kSimdGroupSize / 2; half > 0; half /= 2) {
        for (int lane = 0; lane < half; ++lane) {
          lanes.at(lane) = combine(lanes.at(lane), lanes.at(lane + half));
        }
      }
      total = combine(total, lanes[0]);
    }
    for (const int thread : threads_) registers_of(thread)[instruction_.result] = total;
    count_operations(program_.launch.counts, type, threads_.size() - 1);
  }

  void exchange() {
    std::array<const Word*, kSimdGroupSize> present{};
    for (const int thread : threads_) present.at(thread % kSimdGroupSize) = registers_of(thread);
    for (const int thread : threads_) {
      Word* const own = registers_of(thread);
      const Word lane = thread % kSimdGroupSize;
      Word source = own[instruction_.b];
      if (op_.is(Opcode::SimdShuffleDown)) source += lane;
      if (op_.is(Opcode::SimdShuffleXor)) source ^= lane;
      const bool is_present = source < kSimdGroupSize && present.at(source) != nullptr;
      own[instruction_.result] = (is_present ? present.at(source) : own)[instruction_.a];
    }
  }

  /// The leader does the work, and the other lanes get copies of its result.
  void share_matrix() {
    for (std::size_t position = 0; position < op_.operands.size(); ++position) {
      if (op_.operands[position]->type.kind == ir::Kind::Number) {
        require_equal(instruction_.operands[position].first);
      }
    }
    Word* const result = leader_.registers() + instruction_.result;
    switch (op_.form()) {
      case ir::Form::MatrixAccess:
        run_matrix_access(program_, leader_, instruction_);
        order();
        break;
      case ir::Form::MatrixMac: multiply(); break;
      case ir::Form::Splat:
        std::fill_n(result, kMatrixSize, leader_.registers()[instruction_.a]);
        break;
      default: compute(program_, leader_, instruction_); break;
    }
    if (op_.results.empty()) return;
    for (const int thread : threads_.subspan(1)) {
      std::copy_n(result, kMatrixSize, registers_of(thread) + instruction_.result);
    }
  }

  void multiply() {
    const bool fused = program_.launch.function.math == ir::MathMode::Fast;
    if (op_.result()->type.scalar == ir::Scalar::Float32) {
      multiply_matrices<float, std::uint32_t>(leader_.registers(), instruction_, fused);
    } else {
      multiply_matrices<double, Word>(leader_.registers(), instruction_, fused);
    }
    program_.launch.counts.float_operations += std::uint64_t{2} * kMatrixSize * kMatrixSide;
  }

  Program& program_;
  std::span<const int> threads_;
  Thread& leader_;
  const Instruction& instruction_;
  const ir::Op& op_;
};

}  // namespace

void run_together(Program& program, std::span<const int> threads) {
  Meeting(program, threads).run();
}

}  // namespace lanewise::devices::sim
