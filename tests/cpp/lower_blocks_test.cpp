// Random kernels of blocks must do on the simulator what they did before they were lowered.
#include "passes/tiles/lower_blocks.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

#include "devices/sim/simulator.h"
#include "ir/printer.h"
#include "ir/rewriter.h"
#include "ir/verifier.h"

namespace lanewise::passes::lower_blocks_test {
namespace {

using namespace ir;
using enum Opcode;

constexpr int kTensorLength = 64;
constexpr std::array<int, 2> kBlockLengths{8, 5};

/// Keeps every index inside its tensor, and makes many of them collide.
class RandomKernel {
 public:
  explicit RandomKernel(unsigned seed) : random_(seed), function_("random"), build_(function_) {
    for (const char* name : {"A", "B", "ReadOnly"}) {
      tensors_.push_back(function_.add_parameter(name, Type::buffer(Scalar::Int64)));
    }
    values_ = {build_.integer(3), build_.load(tensors_[2], build_.integer(1))};
    for (const int length : kBlockLengths) values_.push_back(iota(length));
    statements(12, 0);
    for (int count = 0; count < 3; ++count) store(any_length());
  }

  Function take() { return std::move(function_); }

 private:
  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }
  int any_length() { return kBlockLengths.at(below(5) == 0 ? 1 : 0); }
  Value* iota(int length) { return build_.make(Iota, kInt.with_lanes(length)); }
  Value* number(int length, int value) { return build_.integer(kInt.with_lanes(length), value); }

  /// Prefers recent values, so that chains form.
  Value* pick(int length) {
    for (;;) {
      Value* value = values_[values_.size() - 1 - std::min(below(values_.size()), below(64))];
      if (value->type.lanes == length) return value;
      if (!value->type.is_vector() && below(4) == 0) return build_.splat(value, length);
    }
  }

  Value* low_bits(int length, int mask) {
    return build_.bit_and(pick(length), number(length, mask));
  }

  Value* index(int length) {
    if (length == 1 || below(6) == 0) return low_bits(length, 15);
    constexpr std::array kStrides{1, 1, 1, 1, 2, -1, 0};
    constexpr std::array kOffsets{8, 8, 8, 9, 7, 15, 16};
    Value* steps = build_.mul(iota(length), number(length, kStrides.at(below(kStrides.size()))));
    Value* start = number(length, kOffsets.at(below(kOffsets.size())));
    if (below(5) == 0) start = build_.add(start, build_.splat(low_bits(1, 3), length));
    return build_.add(steps, start);
  }

  Value* condition(int length) { return build_.less(low_bits(length, 3), number(length, 2)); }
  Value* mask(int length) { return below(2) == 0 ? build_.boolean(true) : condition(length); }

  void store(int length) {
    build_.append(Store, {tensors_[below(2)], mask(length), pick(length), index(length)});
  }

  Value* expression(int length) {
    constexpr std::array kBinary{Add, Add, Sub, Mul, Xor, Max};
    constexpr std::array kFolds{BlockSum, BlockMax, BlockMin};
    const int choice = below(8);
    if (choice < 3) {
      return build_.make(Load, kInt.with_lanes(length),
                         {tensors_[below(3)], mask(length), pick(length), index(length)});
    }
    if (choice == 3) return build_.make(kFolds.at(below(3)), kInt, {pick(any_length())});
    if (choice == 4) return build_.apply(Select, {condition(length), pick(length), pick(length)});
    return build_.apply(kBinary.at(below(kBinary.size())), {pick(length), pick(length)});
  }

  /// A region's statements and yields. Some carried values only advance, or stay as they are.
  Values region(const Values& like, bool in_scope, int depth) {
    const std::size_t outer = values_.size();
    if (in_scope) values_.insert(values_.end(), like.begin(), like.end());
    statements(below(6), depth + 1);
    Values yields;
    for (Value* value : like) {
      const int length = value->type.lanes;
      const int choice = below(5);
      if (choice == 1) value = build_.add(value, build_.splat(pick(1), length));
      if (choice == 2) value = build_.add(value, pick(length));
      yields.push_back(choice > 2 ? pick(length) : value);
    }
    values_.resize(outer);
    return yields;
  }

  Values control(int depth) {
    Values initial;
    for (int count = below(4); count > 0; --count) {
      initial.push_back(pick(below(4) == 0 ? 1 : any_length()));
    }
    const auto branch = [&] { return region(initial, false, depth); };
    const int choice = below(3);
    if (choice == 0) return build_.branch(condition(1), branch, branch);
    if (choice == 1) {
      return build_.for_loop(
          build_.integer(0), low_bits(1, 3), build_.integer(1), initial,
          [&](Value*, const Values& carried) { return region(carried, true, depth); });
    }
    initial.push_back(low_bits(1, 3));
    const auto test = [&](const Values& carried) {
      region(carried, true, depth);
      return build_.less(build_.integer(0), carried.back());
    };
    return build_.while_loop(initial, test, [&](const Values& carried) {
      Values next = region(carried, true, depth);
      next.back() = build_.sub(carried.back(), build_.integer(1));
      return next;
    });
  }

  void statements(int count, int depth) {
    for (; count > 0; --count) {
      const int length = below(8) == 0 ? 1 : any_length();
      const int choice = below(10);
      if (choice < 2) {
        store(length);
      } else if (choice == 2 && depth < 3) {
        const Values results = control(depth);
        values_.insert(values_.end(), results.begin(), results.end());
      } else {
        values_.push_back(expression(length));
      }
    }
  }

  std::mt19937 random_;
  Function function_;
  Builder build_;
  Values tensors_;
  Values values_;
};

/// Runs the loops that claim to be independent backwards. Folds of integers do not mind.
class Reverser : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(const Op& op) override {
    if (!op.is(For) || op.loop_kind() != LoopKind::Independent) {
      copy(op);
      return;
    }
    Values operands = lookup(op.operands);
    operands[0] = build.sub(op.stop(), build.integer(1));
    operands[1] = operands[2] = build.integer(-1);
    copy(op, operands);
  }
};

/// B starts `shift` elements after A.
std::vector<std::int64_t> simulate(const Function& function, const Specialization& specialization,
                                   int shift) {
  std::vector<std::int64_t> memory(3 * kTensorLength);
  std::mt19937 random(1);
  for (std::int64_t& element : memory) element = static_cast<std::int64_t>(random() % 1000);
  std::vector<std::int64_t> words{1, 1, 1};
  for (const int start : {0, shift, 2 * kTensorLength}) {
    words.push_back(reinterpret_cast<std::int64_t>(&memory[start]));
    words.push_back(kTensorLength);
  }
  devices::sim::Simulator(function, specialization).run(words);
  return memory;
}

void check_random_kernels(int shift) {
  Specialization specialization;
  if (shift < kTensorLength) {
    const Layout shared{.overlaps = 0, .overlap_shifted = shift != 0};
    specialization.layouts = {shared, shared, {}};
  }
  const auto has_block = [](const Op& op) {
    return std::ranges::any_of(op.operands, [](Value* value) { return value->type.is_vector(); });
  };
  for (unsigned seed = 0; seed < 400; ++seed) {
    Function function = RandomKernel(seed * 100 + shift).take();
    apply_layouts(function, specialization);
    SCOPED_TRACE(print(function));
    const auto expected = simulate(function, specialization, shift);
    tiles::lower_blocks(function);
    verify(function);
    ASSERT_FALSE(contains(*function.body, has_block));
    ASSERT_EQ(simulate(function, specialization, shift), expected) << print(function);
    Builder build(function);
    Reverser(build).run();
    ASSERT_EQ(simulate(function, specialization, shift), expected) << print(function);
  }
}

TEST(LowerBlocks, KeepsTheMeaningOfKernelsOnDisjointTensors) {
  check_random_kernels(kTensorLength);
}

TEST(LowerBlocks, KeepsTheMeaningOfKernelsThatGetOneTensorTwice) {
  check_random_kernels(0);
}

TEST(LowerBlocks, KeepsTheMeaningOfKernelsOnShiftedViews) {
  check_random_kernels(1);
}

}  // namespace
}  // namespace lanewise::passes::lower_blocks_test
