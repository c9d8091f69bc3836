// Sizes simplify without changing their values, and what they prove is true.
#include <gtest/gtest.h>

#include <random>

#include "graph/index_map.h"

namespace lanewise::graph::array_size_test {
namespace {

const Size kRows = Size::symbol(0, false);
const Size kColumns = Size::symbol(1, false);
const Size kShift = Size::symbol(2, true);

/// An expression, with its value at one point as plain integers give it.
struct Sample {
  Size size;
  std::int64_t value = 0;
};

class RandomSizes {
 public:
  explicit RandomSizes(unsigned seed) : random_(seed) {
    symbols = {1 + below(9), 1 + below(9), below(9) - 4};
    leaves_ = {{kRows, symbols[0]}, {kColumns, symbols[1]}, {kShift, symbols[2]}};
    for (const Sample& extent : {leaves_[0], leaves_[1], Sample{4, 4}, Sample{6, 6}}) {
      point_.push_back(below(extent.value));
      leaves_.push_back(
          {Size::variable(static_cast<int>(point_.size()) - 1, extent.size), point_.back()});
    }
  }

  Sample next(int depth) {
    if (depth == 0) {
      const std::int64_t constant = below(13) - 4;
      return below(3) == 0 ? Sample{constant, constant} : leaves_[below(std::ssize(leaves_))];
    }
    const Sample a = next(depth - 1);
    const Sample b = next(static_cast<int>(below(depth)));
    const std::int64_t rest = b.value == 0 ? 0 : (a.value % b.value + b.value) % b.value;
    switch (below(b.value == 0 ? 6 : 10)) {
      case 0: return {a.size - b.size, a.value - b.value};
      case 1: return {a.size * b.size, a.value * b.value};
      case 2: return {min(a.size, b.size), std::min(a.value, b.value)};
      case 3: return {max(a.size, b.size), std::max(a.value, b.value)};
      case 4:
      case 5: return {recombine(a.size + b.size), a.value + b.value};
      case 6:
      case 7: return {floor_div(a.size, b.size), (a.value - rest) / b.value};
      default: return {mod(a.size, b.size), rest};
    }
  }

  std::int64_t value_of(const Size& size) const {
    const Replacer at_point = [&](const Atom& atom) -> std::optional<Size> {
      if (atom.kind == Atom::Kind::Variable) return point_[atom.id];
      return std::nullopt;
    };
    return evaluate(substitute(size, at_point), symbols);
  }

  SymbolValues symbols;

 private:
  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(random_() % limit); }

  std::mt19937 random_;
  std::vector<Sample> leaves_;
  std::vector<std::int64_t> point_;
};

TEST(Size, FormsKeepTheirValuesAndBoundsHold) {
  for (unsigned seed = 0; seed < 20000; ++seed) {
    RandomSizes sizes(seed);
    const auto [size, value] = sizes.next(3);
    SCOPED_TRACE("seed " + std::to_string(seed) + ": " + to_string(size));
    ASSERT_EQ(sizes.value_of(size), value);
    ASSERT_LE(sizes.value_of(lower_bound(size).value_or(value)), value);
    ASSERT_GE(sizes.value_of(upper_bound(size).value_or(value)), value);
    ASSERT_TRUE(value >= 0 || !is_at_most(0, size));
    ASSERT_TRUE(value <= sizes.symbols[0] || !is_at_most(size, kRows));
  }
}

TEST(Size, EvaluationSaturates) {
  EXPECT_EQ(evaluate(kRows * kColumns + 1, SymbolValues{INT64_MAX, 3}), INT64_MAX);
}

TEST(IndexMap, AReshapeAndItsInverseCancel) {
  const Shape shape{kRows, 6, kColumns};
  for (const Shape& other : {Shape{kRows * kColumns * 6}, Shape{kRows * 2, 3, kColumns},
                             Shape{kRows, 1, kColumns * 6}}) {
    EXPECT_EQ(reshape_map(shape, other).then(reshape_map(other, shape)), IndexMap::identity(shape));
  }
}

TEST(IndexMap, AFlattenedViewOfContiguousMemoryNeedsNoDivision) {
  const Shape shape{kRows, 4, kColumns};
  const IndexMap flat = reshape_map(shape, {product(shape)});
  EXPECT_EQ(flatten(flat.source, shape), flat.coordinate(0));
}

}  // namespace
}  // namespace lanewise::graph::array_size_test
