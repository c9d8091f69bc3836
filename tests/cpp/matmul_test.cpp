#include "schedules/cpu/matmul.h"

#include <gtest/gtest.h>

#include <bit>

#include "devices/sim/simulator.h"
#include "ir/verifier.h"
#include "passes/common/expand_narrow_dots.h"

namespace lanewise::graph::matmul_test {
namespace {

using namespace ir;

struct Case {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  bool left_along_depth;
  bool right_along_depth;
  bool sizes_are_known;
};

/// Adds the product to its third tensor, so that an element consumed twice shows.
Function build_product(const Case& sizes, const schedules::Machine& machine) {
  Function function("product");
  Builder build(function);
  Values tensors;
  for (const char* name : {"left", "right", "out"})
    tensors.push_back(function.add_parameter(name, Type::buffer(Scalar::Float32)));
  schedules::Matmul product;
  product.problem.left = {.along_depth = sizes.left_along_depth,
                          .cost = sizes.rows % 2 == 0 ? 2 : 1};
  product.problem.right = {.along_depth = sizes.right_along_depth,
                           .cost = sizes.sizes_are_known ? 1 : 4};
  const auto size = [&](std::int64_t value, std::optional<std::int64_t>& bound) {
    Value* parameter = function.add_parameter("size", kInt);
    if (sizes.sizes_are_known) bound = value;
    return sizes.sizes_are_known ? build.integer(value) : parameter;
  };
  product.rows = size(sizes.rows, product.problem.rows);
  product.columns = size(sizes.columns, product.problem.columns);
  product.depth = size(sizes.depth, product.problem.depth);
  const auto index = [&](Value* row, Value* width, Value* column) {
    return build.add(build.mul(row, width), column);
  };
  product.left = [&](Value* row, Value* k) {
    return build.load(tensors[0], index(row, product.depth, k));
  };
  product.right = [&](Value* k, Value* column) {
    return build.load(tensors[1], index(k, product.columns, column));
  };
  product.consume = [&](Value* row, Value* column, Value* sum) {
    Value* place = index(row, product.columns, column);
    build.store(tensors[2], place, build.add(build.load(tensors[2], place), sum));
  };
  product.scratch = [&](Scalar dtype, std::int64_t length) {
    Region* const current = std::exchange(build.region, function.body);
    Value* array = build.array(Opcode::LocalArray, dtype, length);
    build.region = current;
    return array;
  };
  schedules::cpu::emit_matmul(build, product, machine);
  verify(function);
  return function;
}

void expect_exact_product(const Case& sizes, const schedules::Machine& machine) {
  std::vector<float> left(sizes.rows * sizes.depth);
  std::vector<float> right(sizes.depth * sizes.columns);
  for (std::size_t at = 0; at < left.size(); ++at) left[at] = static_cast<float>(at % 7) - 3;
  for (std::size_t at = 0; at < right.size(); ++at) right[at] = static_cast<float>(at % 11) - 5;
  std::vector<float> out(sizes.rows * sizes.columns);
  std::vector<float> expected = out;
  for (std::int64_t at = 0; at < std::ssize(out); ++at) {
    for (std::int64_t k = 0; k < sizes.depth; ++k) {
      expected[at] += left[at / sizes.columns * sizes.depth + k] *
                      right[k * sizes.columns + at % sizes.columns];
    }
  }
  Numbers words{1, 1, 1};
  for (std::vector<float>* tensor : {&left, &right, &out}) {
    words.insert(words.end(), {std::bit_cast<std::int64_t>(tensor->data()), std::ssize(*tensor)});
  }
  words.insert(words.end(), {sizes.rows, sizes.columns, sizes.depth});
  devices::sim::Simulator(build_product(sizes, machine), {}).run(words);
  EXPECT_EQ(out, expected) << sizes.rows << 'x' << sizes.columns << 'x' << sizes.depth;
}

TEST(Matmul, EveryFormGivesTheProductAndReadsOnlyWhatExists) {
  // A small cache makes the packed form take its depth in several blocks.
  const std::array machines{
      schedules::Machine{},
      schedules::Machine{
          .vector_bytes = 16, .vector_registers = 16, .second_cache_bytes = 1 << 16}};
  const std::vector<std::array<std::int64_t, 3>> shapes{
      {1, 1, 1},      {5, 7, 0},   {1, 37, 29},  {3, 2051, 9}, {13, 1, 41},
      {7, 5, 1031},   {50, 9, 33}, {53, 49, 2},  {515, 17, 3}, {5, 261, 35},
      {10, 17, 1031}, {531, 3, 2}, {5, 1030, 17}};
  for (const schedules::Machine& machine : machines) {
    for (const auto& [rows, columns, depth] : shapes) {
      for (int flags = 0; flags < 8; ++flags) {
        expect_exact_product(
            {rows, columns, depth, (flags & 1) != 0, (flags & 2) != 0, (flags & 4) != 0}, machine);
      }
    }
  }
}

TEST(Matmul, ANarrowDotAndItsExpansionAddTheSameProducts) {
  const auto bits = [](float value) { return std::bit_cast<std::uint32_t>(value); };
  const std::vector<std::pair<Opcode, std::array<std::uint32_t, 4>>> cases{
      {Opcode::DotInt16, {0xfffe0003, 0x0005fff9, 100, 100 - 2 * 5 - 3 * 7}},
      {Opcode::DotInt8, {0xff028003, 0x0405ff06, 7, 7 - 4 + 10 + 128 + 18}},
      {Opcode::DotMixedBytes, {0xff028003, 0x0405ff06, 7, 7 + 255 * 4 + 10 - 128 + 18}},
      // 2 and -3, with 0.5 and 4.
      {Opcode::DotBFloat16, {0x4000c040, 0x3f004080, bits(1), bits(-10)}}};
  for (const auto& [opcode, numbers] : cases) {
    for (const bool expands : {false, true}) {
      Function function("dot");
      Builder build(function);
      Value* tensor = function.add_parameter("words", Type::buffer(Scalar::Int32));
      const auto at = [&](int place) { return build.load(tensor, build.integer(place)); };
      build.store(tensor, build.integer(2), build.apply(opcode, {at(0), at(1), at(2)}));
      if (expands) passes::expand_narrow_dots(function, {});
      std::array memory = numbers;
      const Numbers words{1, 1, 1, std::bit_cast<std::int64_t>(memory.data()), 4};
      devices::sim::Simulator(function, {}).run(words);
      EXPECT_EQ(memory[2], numbers[3]) << info(opcode).mnemonic << expands;
    }
  }
}

}  // namespace
}  // namespace lanewise::graph::matmul_test
