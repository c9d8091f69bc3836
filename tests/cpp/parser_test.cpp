#include "ir/parser.h"

#include <gtest/gtest.h>

#include <random>
#include <string>

#include "ir/builder.h"
#include "ir/constant.h"
#include "ir/printer.h"
#include "support/text.h"

namespace lanewise::ir::parser_test {
namespace {

/// "line:column: cause", or "accepted".
std::string refusal(const std::string& text) {
  try {
    parse(text);
  } catch (const Error& error) {
    EXPECT_EQ(error.kind, ErrorKind::Compile);
    return concat(error.span.line, ':', error.span.column, ": ", error.what());
  }
  return "accepted";
}

std::string refusal_of_body(const std::string& body) {
  return refusal("kernel \"k\"(%x: f32 \"x\") {\n" + body + "\n}\n");
}

std::uint64_t bits_of(const std::string& constant) {
  return parse("kernel \"k\"() { print " + constant + " \"{}\" }").body->ops[0]->operands[0]->bits;
}

std::string nested_ifs(int depth) {
  std::string text = "kernel \"k\"(%c: bool \"c\") {\n";
  for (int level = 0; level < depth; ++level) text += "if %c {\n";
  for (int level = 0; level < depth; ++level) text += "} {}\n";
  return text + "}\n";
}

TEST(Parser, ReadsBackEveryPartOfThePrintedForm) {
  const std::string text =
      R"(kernel "a\22b\5c\0a"(%0: buffer<f32> "X" rank 2 strided group 3 unshifted, %1: f32 "größe") strict bounds_zero files ["a.py", "b.py"] {
  %2: i64 = program_id [0] @1:7:8:24
  %3: buffer<bf16> = shared_array [64] "tile"
  %4: f32, %5: i64x4 = for i64 0, %2, i64 -1, f32 0.5, i64x4 7 [1] (%6: i64, %7: f32, %8: i64x4) {
    %9: f32 = mul %7, %1
    barrier
    yield %9, %8
  }
  %10: matrix<f32> = while matrix<f32> -inf (%11: matrix<f32>) {
    yield bool 0
  } (%12: matrix<f32>) {
    yield %12
  }
  store %0, bool 1, %4, %2, %2
}
)";
  EXPECT_EQ(print(parse(text)), text);
}

TEST(Parser, TakesCommentsAndAnyWordAsAName) {
  const Function function = parse(
      "// before\r\n"
      "kernel \"//\"(%flag: bool \"flag\",\r\n"
      "             %x.1: f32 \"x\") {  // after\r\n"
      "\r\n"
      "\t%add: f32 = if %flag { yield %x.1 } { yield f32 1e3 }\r\n"
      "}");
  EXPECT_EQ(print(function), R"(kernel "//"(%0: bool "flag", %1: f32 "x") {
  %2: f32 = if %0 {
    yield %1
  } {
    yield f32 1000
  }
}
)");
}

TEST(Parser, KeepsTheBitsOfEveryConstant) {
  std::mt19937_64 random(1);
  for (int code = 0; code < static_cast<int>(Scalar::WeakFloat); ++code) {
    const auto scalar = static_cast<Scalar>(code);
    for (int trial = 0; trial < 500; ++trial) {
      // Shifting reaches subnormals and small integers too.
      const std::uint64_t raw = random();
      const std::uint64_t bits = wrap_bits(scalar, raw >> (random() % 64));
      Function function("k");
      Builder(function).append(Opcode::Print, {function.constant(Type::of(scalar), bits)}, {}, {},
                               "{}");
      const std::string text = print(function);
      ASSERT_EQ(parse(text).body->ops[0]->operands[0]->bits, bits) << text;
    }
  }
}

TEST(Parser, ReadsFloatsAsIeeeDefinesThem) {
  EXPECT_EQ(bits_of("f32 -0"), 0x80000000U);
  EXPECT_EQ(bits_of("f32 1e-45"), 1U);
  EXPECT_EQ(bits_of("f16 65504"), 0x7bffU);
  EXPECT_EQ(bits_of("bf16 inf"), 0x7f80U);
  EXPECT_EQ(bits_of("f32 nan(2139095041)"), 0x7f800001U);
  // Just above a tie between two floats, and exactly on it once rounded to a double.
  EXPECT_EQ(bits_of("f32 1.00000005960464477539062500001"), 0x3f800001U);
}

TEST(Parser, NamesTheLineAndCauseOfBadText) {
  EXPECT_EQ(refusal(""), "1:0: expected 'kernel', found the end of the input");
  EXPECT_EQ(refusal("kernel \"k"), "1:7: this text is never closed");
  EXPECT_EQ(refusal("kernel \"\\4\"() {}"), "1:7: two hex digits must follow a backslash");
  EXPECT_EQ(refusal("kernel \"k\"() {\n"), "2:0: expected '}', found the end of the input");
  EXPECT_EQ(refusal("kernel \"k\"() {} }"), "1:16: expected the end of the input, found '}'");
  EXPECT_EQ(refusal_of_body("  jump"), "2:2: expected an op, found 'jump'");
  EXPECT_EQ(refusal_of_body("\xff"), "2:0: expected an op, found byte 255");
  EXPECT_EQ(refusal_of_body("%y: f33 = neg %x"), "2:4: expected a type, found 'f33'");
  EXPECT_EQ(refusal_of_body("%y: i32x0 = iota"), "2:4: a vector has 1 to 1048576 lanes");
  EXPECT_EQ(refusal_of_body("%y: f32 = neg %x %x"),
            "2:17: expected the end of the line, found '%'");
}

TEST(Parser, RefusesNumbersThatTheirTypeCannotHold) {
  EXPECT_EQ(refusal_of_body("print u8 256"), "2:9: expected a number that u8 holds, found '256'");
  EXPECT_EQ(refusal_of_body("print u64 -1"), "2:10: expected a number that u64 holds, found '-1'");
  EXPECT_EQ(refusal_of_body("print bool 2"), "2:11: expected a number that bool holds, found '2'");
  for (const std::string text : {"1e39", "1e-46", "0x1", "+1", "1.5x"}) {
    EXPECT_EQ(refusal_of_body("print f32 " + text),
              "2:10: expected a number that f32 holds, found '" + text + "'");
  }
  EXPECT_EQ(refusal_of_body("print f32 nan(0)"), "2:10: these are not the bits of a NaN");
  EXPECT_EQ(refusal_of_body("fail [9223372036854775808]"),
            "2:6: expected an integer of 64 bits, found '9223372036854775808'");
}

TEST(Parser, ScopesNamesByRegion) {
  EXPECT_EQ(refusal_of_body("if bool 1 { %y: f32 = neg %x } { %y: f32 = abs %x }"), "accepted");
  EXPECT_EQ(refusal_of_body("if bool 1 { %y: f32 = neg %x } {}\nprint %y \"{}\""),
            "3:6: %y is not in scope");
  EXPECT_EQ(refusal_of_body("%y: f32 = neg %y"), "2:14: %y is not in scope");
  EXPECT_EQ(refusal_of_body("%x: f32 = neg %x"), "2:0: %x is already defined");
}

TEST(Parser, ReportsAnInvalidOpAtItsLine) {
  EXPECT_EQ(refusal_of_body("barrier\n%y: f32 = add %x, i64 1"),
            "3:10: invalid IR in kernel 'k': add(f32, i64) -> (f32): "
            "the operands must have one type");
}

TEST(Parser, RefusesNestingPastItsLimit) {
  EXPECT_EQ(refusal(nested_ifs(256)), "accepted");
  EXPECT_EQ(refusal(nested_ifs(100'000)), "258:6: regions are nested more than 256 deep");
}

}  // namespace
}  // namespace lanewise::ir::parser_test
