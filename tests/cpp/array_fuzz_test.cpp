// Random array programs must give, lowered and simulated, what they give node by node.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <random>

#include "array_harness.h"

namespace lanewise::graph::testing::array_fuzz_test {
namespace {

using ir::Opcode;

constexpr std::int64_t kMaxElements = 6000;

/// On Int64s, which wrap, so that any order of evaluation is exact.
class RandomProgram {
 public:
  explicit RandomProgram(unsigned seed) : random_(seed) {
    const Extents sizes{any_size(), any_size(), any_size()};
    for (int count = 0; count < 4; ++count) {
      Extents shape{sizes[0]};
      for (int axis = below(3); axis > 0; --axis) shape.push_back(sizes[1 + below(2)]);
      data.push_back(Data::random(ir::Scalar::Int64, shape, random_()));
    }
    if (below(6) == 0) data[1] = data[0];
    if (below(6) == 0 && data[2].size() < data[3].size()) {
      data[2].memory = data[3].memory;
      data[2].first = 1;
    }
    const int dynamic = below(2) * below(4);
    for (const Data& argument : data)
      pool_.push_back({&build_, declare(build_, argument, dynamic)});
    statements(3 + below(12), 0);
    for (int count = below(3); count >= 0; --count) pick().give();
  }

  Graph finish() { return build_.finish(); }

  std::vector<Data> data;

 private:
  int below(std::int64_t limit) { return static_cast<int>(random_() % limit); }
  std::int64_t any_size() {
    constexpr std::array kSizes{0, 1, 2, 3, 4, 4, 6, 9, 12, 12, 17, 20, 40};
    return kSizes.at(below(kSizes.size()));
  }
  std::int64_t length(const Traced& x, int axis) { return build_.example(x.size(axis)); }
  std::int64_t elements(const Traced& x) { return build_.example(product(x.array.shape())); }
  Traced pick() {
    return pool_[pool_.size() - 1 - std::min(below(std::ssize(pool_)), below(std::ssize(pool_)))];
  }

  /// Operations that the shapes refuse are simply left out.
  void statements(int count, int depth) {
    for (int tries = 0; count > 0 && tries < 200; ++tries) {
      try {
        statement(depth);
        --count;
      } catch (const Error&) {
        continue;
      }
    }
  }

  void statement(int depth) {
    const int kind = below(12);
    if (kind == 0 && depth < 2) return loop(depth);
    if (kind <= 2) return (below(2) == 0 ? pick() : view(pick())).assign(pick());
    const Traced value = kind <= 5 ? view(pick()) : compute(pick());
    if (elements(value) <= kMaxElements) pool_.push_back(value);
  }

  void loop(int depth) {
    const std::vector<Traced> outer = pool_;
    const Size stop = outer[0].size(0);
    const int first = below(4) == 0 ? 1 : 0;
    const auto seed = random_();
    const bool same_bodies = below(4) != 0;
    chunks(build_, first, stop, {2 + below(3), 1 + below(9)},
           [&](const Size& start, std::int64_t rows) {
             if (same_bodies) random_.seed(seed);
             std::vector<Traced> windows;
             for (const Traced& array : outer) {
               if (array.array.rank() == 0 || length(array, 0) != build_.example(stop)) continue;
               const Size at = start - (below(5) == 0 ? first : 0);
               windows.push_back(array.slice(0, at, at + rows));
             }
             pool_.insert(pool_.end(), windows.begin(), windows.end());
             statements(below(5), depth + 1);
             const Traced target = windows[below(std::ssize(windows))];
             for (int tries = 0; tries < 8 && !target.array.repeats; ++tries) {
               try {
                 target.assign(pick());
                 break;
               } catch (const Error&) {
                 continue;
               }
             }
             pool_ = outer;
           });
  }

  Traced view(const Traced& x) {
    const int rank = x.array.rank();
    if (rank == 0) return x.reshape({1});
    const int axis = below(rank);
    const std::int64_t size = length(x, axis);
    switch (below(5)) {
      case 0: {
        std::vector<int> order(rank);
        std::iota(order.begin(), order.end(), 0);
        std::ranges::shuffle(order, random_);
        return x.permute(order);
      }
      case 1: return x.reshape({-1, 1 + below(4)});
      case 2: return x.reshape({x.size(axis), 1, -1});
      case 3: return x.slice(axis, -1, below(2) - size - 1, -1 - below(2));
      default: return x.slice(axis, below(3), size - below(3), 1 + below(4) / 3);
    }
  }

  Traced compute(const Traced& x) {
    const int axis = below(std::max(x.array.rank(), 1));
    switch (below(12)) {
      case 0: return x.reduce(static_cast<Reduction>(below(5)), axis, below(2) == 0);
      case 1: return x.with(build_.reduce(Reduction::Sum, x.array, std::nullopt, below(2) == 0));
      case 2: return x - x.reduce(static_cast<Reduction>(below(3)), axis);
      case 3: return x.matmul(below(2) == 0 ? pick() : view(x));
      case 4: return x.with(build_.concat({x.array, pick().array, x.array}, axis));
      case 5: return take(x, axis);
      case 6: return x.apply(Opcode::FloorDiv, x.with(build_.integer(2)));
      case 7: return x.apply(Opcode::Mod, pick());
      case 8: return x * pick();
      default: return x + pick();
    }
  }

  Traced take(const Traced& x, int axis) {
    const Traced indices = pick();
    if (x.array.rank() == 0 || elements(x) == 0) return x;
    const Traced limit = x.with(build_.integer(x.size(axis)));
    return x.with(build_.take(x.array, (indices.apply(Opcode::Mod, limit) - limit).array, axis));
  }

  std::mt19937 random_;
  builder::GraphBuilder build_{"random"};
  std::vector<Traced> pool_;
};

TEST(ArrayFuzz, LoweringKeepsTheMeaning) {
  const unsigned count = std::getenv("LANEWISE_TEST_FULL") != nullptr ? 10000 : 300;
  for (unsigned seed = 0; seed < count && !HasFailure(); ++seed) {
    RandomProgram program(seed);
    const Graph graph = program.finish();
    SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + to_string(graph));
    EXPECT_NO_THROW(expect_same(graph, program.data));
  }
}

TEST(ArrayFuzz, LoweringForGpusKeepsTheMeaning) {
  // The lesser ones make small arrays take several programs, steps and slices.
  const std::array gpus{
      schedules::GpuMachine{}, schedules::GpuMachine{.threads = 64, .shared_bytes = 8 << 10},
      schedules::GpuMachine{.threads = 32, .shared_bytes = 1 << 10, .tensors = 4}};
  const unsigned count = std::getenv("LANEWISE_TEST_FULL") != nullptr ? 1000 : 150;
  for (unsigned seed = 0; seed < count && !HasFailure(); ++seed) {
    RandomProgram program(seed);
    const Graph graph = program.finish();
    SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + to_string(graph));
    EXPECT_NO_THROW(expect_same(graph, program.data, 0, {.gpu = gpus.at(seed % gpus.size())}));
  }
}

}  // namespace
}  // namespace lanewise::graph::testing::array_fuzz_test
