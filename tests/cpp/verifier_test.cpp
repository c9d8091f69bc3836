#include "ir/verifier.h"

#include <gtest/gtest.h>

#include <string>

#include "ir/builder.h"
#include "ir/parser.h"

namespace lanewise::ir::verifier_test {
namespace {

/// The verifier's verdict on some ops, which may use the values that this preamble defines.
std::string verdict(const std::string& ops) {
  try {
    parse(R"(kernel "k"(%X: buffer<f32> "X" rank 2, %B: buffer<bool> "B", %x: f32 "x",
                        %i: i64 "i", %c: bool "c") {
               %v: f32x4 = splat %x
               %m: matrix<f32> = splat %x
               %local: buffer<f32> = local_array [64]
               %table: buffer<i8> = table [-1, 2]
          )" +
          ops + "\n}");
  } catch (const Error& error) {
    const std::string message = error.what();
    return message.substr(message.rfind(": ") + 2);
  }
  return "valid";
}

std::string verdict(const Function& function) {
  try {
    verify(function);
  } catch (const InvalidFunction& fault) {
    return fault.what();
  }
  return "valid";
}

TEST(Verifier, AcceptsWhatPassesMake) {
  for (const char* ops : {
           "if %c { %a: buffer<f16> = shared_array [8] } {}",
           "barrier",
           "%r: f32 = group_sum %x",
           "%r: bool = simd_shuffle_xor %c, %i",
           "%r: f16 = simd_broadcast f16 1, %i",
           "%r: matrix<f64> = matrix_load %X, %i, %i",
           "matrix_store %X, %i, %i, %m",
           "%r: matrix<f16> = cast %m",
           "%r: boolx3 = shuffle boolx2 0, boolx2 1 [3, 0, 1]",
           "%r: bf16 = extract bf16x4 1, %i",
           "%r: f16x4 = select boolx4 1, f16x4 0, f16x4 1",
           "%r: u32x4 = load %X, boolx4 1, u32x4 0, %i",
           "store %X, %c, %v, i64x4 0, %i",
           "%r: f32x8 = permute %v, i32x8 1",
           "check_index boolx4 1, i64x4 0, %i, %i [0]",
       }) {
    EXPECT_EQ(verdict(ops), "valid") << ops;
  }
}

TEST(Verifier, NamesTheRuleThatAnOpBreaks) {
  const std::pair<const char*, const char*> cases[] = {
      {"%r: f32 = add %x", "the number of operands must be 2, not 1"},
      {"add %x, %x", "the number of results must be 1, not 0"},
      {"%r: f32 = neg %x [1]", "the number of number attributes must be 0, not 1"},
      {"%r: f32 = neg %x \"why\"", "it takes no text attribute"},
      {"if %c {}", "the number of regions must be 2, not 1"},
      {"barrier %c", "the number of operands must be 0, not 1"},
      {"store %X, %c, %x", "it has too few operands"},
      {"%r: weak = neg weak 1", "a weak float was left without a type"},
      {"%r: matrix<i32> = splat i32 1", "a value's type is malformed"},
      {"%r: i64 = size buffer<f32> 0", "a buffer cannot be a constant"},
      {"%r: f16 = add f16 1, f16 1", "it does not apply to f16"},
      {"%r: i64 = div %i, %i", "it does not apply to i64"},
      {"%r: bool = lt %c, %c", "it does not apply to bool"},
      {"%r: matrix<f32> = neg %m", "it does not apply to matrix<f32>"},
      {"%r: f32 = fma %x, %x, f64 1", "the operands must have one type"},
      {"%r: bool = eq %v, %v", "the result must be boolx4"},
      {"%r: f32x4 = select boolx2 1, %v, %v",
       "the condition must be one bool, or one for each lane"},
      {"%r: buffer<f32> = select %c, %X, %X", "a buffer cannot pass through a select"},
      {"%r: i32 = cast %v", "the result must be i32x4"},
      {"%r: i64 = bitcast %x", "the two types must have one size"},
      {"%r: u32 = cast_in_range %x", "it converts f32 or f64 to i32 or i64"},
      {"%r: i32 = simd_lane_id", "the result must be i64"},
      {"%r: i64 = program_id [3]", "the axis must be 0, 1 or 2"},
      {"%r: buffer<f32> = shared_array [-1]", "the length is out of range"},
      {"%r: i64 = extent %X [2]", "the tensor has no such axis"},
      {"%r: i64 = extent %local [0]", "only a tensor has axes"},
      {"%r: i64 = stride %X [0]", "only a strided tensor has strides"},
      {"store %X, %c, f64 0, %i", "the value must have the size of the buffer's element"},
      {"store %X, boolx4 1, %x, %i", "the mask must be one bool, or one for each lane"},
      {"store %X, %c, %x, i32 0", "an index must be i64"},
      {"store %X, %c, %v, i64x2 0", "an index must have one lane, or the value's lanes"},
      {"store %X, %c, %x, %i, %i, %i", "it needs one index, or one for each axis of a tensor"},
      {"store %table, %c, i8 0, %i", "a table is constant"},
      {"%r: bool = atomic_exchange %B, %c, %c, %i", "it takes no bool"},
      {"%r: f32x4 = rearrange %v [1, 4, 1]", "the view must lie within the block"},
      {"%r: f32x4 = rearrange %v [4, 4, 0]", "the view must start within the block"},
      {"%r: f32x2 = block_take %v, i32x2 0", "the lanes' numbers must be i64"},
      {"%r: f32x4 = dot %v, %v, %v [2, 3, 2]", "an operand does not have the op's shape and type"},
      {"%r: f32 = atomic_cas %X, %c, %x, i32 0, %i", "the two values must have one type"},
      {"%r: f32x4 = iota", "the result must hold integers"},
      {"%r: f64x4 = splat %x", "the operand must be one element of the result"},
      {"%r: f32x4 = block_sum %v", "the result must be f32"},
      {"%r: f32x4 = simd_sum %v", "the value must be a scalar"},
      {"%r: f32 = simd_broadcast %x, %x", "the lane must be i64"},
      {"matrix_store %local, %i, %i, %m", "it needs a tensor or a shared array"},
      {"matrix_store %B, %i, %i, %m", "it needs a buffer of floats"},
      {"%r: f32x4 = matrix_mac %v, %v, %v", "it needs a matrix of f32 or f64"},
      {"if boolx4 1 {} {}", "the condition must be one bool"},
      {"%r: f32 = if %c { yield %x } {}", "each region must yield the results' types"},
      {"%r: buffer<f32> = if %c { yield %X } { yield %X }", "a buffer cannot pass through a yield"},
      {"for %i, %i, %x [0] (%k: i64) {}", "start, stop and step must be i64"},
      {"for %i, %i, %i [5] (%k: i64) {}", "there is no such kind of loop"},
      {"for %i, %i, %i [0] {}", "the body must take an i64 index"},
      {"for %i, %i, %i [0] (%k: i64) { yield %k }", "the body must yield the carried values"},
      {"while { yield %i } {}", "the first region must yield one bool"},
      {"%r: f32 = while %x { yield %c } { yield %x }", "a region must take the carried values"},
      {"assert %i", "the condition must be one bool"},
      {"print %v \"{}\"", "it prints scalars"},
      {"print %x \"{{}}\"", "the format needs a {} for each operand, and other braces doubled"},
      {"print \"{\"", "the format needs a {} for each operand, and other braces doubled"},
      {"check %i [0]", "it must test bools"},
      {"check_index %c, %x, %i [0]", "the index and the limit must be integers"},
      {"fail [-1]", "the site cannot be negative"},
      {"%r: i32x4 = lanes [1, 2]", "it needs a number for each lane"},
      {"%r: u8x2 = lanes [1, 256]", "a number has bits outside its type"},
      {"%r: f32 = extract %v, i64 4", "the lane is out of range"},
      {"%r: f32x2 = shuffle %v, %v [0, 8]", "a lane is out of range"},
      {"%r: f32x4 = permute %v, i64x4 0", "the indices must be i32"},
      {"%r: bool = any %v", "the operand must hold bools"},
      {"yield %x", "its body yields values"},
  };
  for (const auto& [ops, rule] : cases) EXPECT_EQ(verdict(ops), rule) << ops;
}

TEST(Verifier, RefusesAValueThatEscapesItsRegion) {
  Function function("k");
  Builder build(function);
  Value* inner = nullptr;
  build.when(function.add_parameter("c", kBool), [&] { inner = build.query(Opcode::LocalId, 0); });
  EXPECT_EQ(verdict(function), "valid");
  build.location.line = 12;
  build.add(inner, inner);
  EXPECT_EQ(verdict(function),
            "invalid IR in kernel 'k': add(i64, i64) -> (i64) from line 12: "
            "it uses a value that is not in scope");
}

TEST(Verifier, RefusesAnOpThatStandsTwice) {
  Function function("k");
  function.body->ops.push_back(Builder(function).query(Opcode::LocalId, 0)->producer);
  EXPECT_EQ(verdict(function),
            "invalid IR in kernel 'k': local_id() -> (i64): a value is defined twice");
}

TEST(Verifier, RefusesAParameterThatNoLaunchCanPass) {
  Function function("k");
  function.add_parameter("narrow", kInt32);
  EXPECT_EQ(verdict(function),
            "invalid IR in kernel 'k': a parameter must be a buffer, bool, i64, f32 or f64");
}

}  // namespace
}  // namespace lanewise::ir::verifier_test
