#include <gtest/gtest.h>

#include "front/arithmetic.h"
#include "front/control.h"
#include "front/errors.h"
#include "front/finish.h"
#include "front/memory.h"
#include "ir/constant.h"
#include "ir/printer.h"

namespace lanewise::front::front_test {
namespace {

using ir::Opcode;
using ir::Scalar;
using ir::Type;
using ir::Value;

constexpr Type kWeak = Type::of(Scalar::WeakFloat);

class FrontTest : public testing::Test {
 protected:
  void store_as(Scalar element, Value* value) {
    Value* tensor = function.add_parameter("O", Type::buffer(element));
    store(build, tensor, {build.integer(0)}, value, build.boolean(true));
  }
  Scalar resolved_factor() { return finish(function).parameters[0].value->type.scalar; }

  ir::Function function{"test"};
  ir::Builder build{function};
  Value* factor = function.add_parameter("factor", kWeak);
};

TEST_F(FrontTest, AWeakFloatStoredToAHalfIsSingle) {
  Value* position = build.query(Opcode::ProgramId, 0);
  store_as(Scalar::Float16, front::apply(build, Opcode::Mul, {factor, position}));
  EXPECT_EQ(resolved_factor(), Scalar::Float32);
}

TEST_F(FrontTest, ArithmeticOnScalarsAloneIsDouble) {
  store_as(Scalar::Float16, front::apply(build, Opcode::Exp, {factor}));
  EXPECT_EQ(resolved_factor(), Scalar::Float64);
}

TEST_F(FrontTest, AWeakFloatThatAlsoBecomesAnIntegerIsDouble) {
  store_as(Scalar::Float32, factor);
  store_as(Scalar::Int32, factor);
  EXPECT_EQ(resolved_factor(), Scalar::Float64);
}

TEST_F(FrontTest, AWeakFloatThatIsOnlyComparedIsDouble) {
  store_as(Scalar::Bool, front::apply(build, Opcode::Lt, {factor, build.floating(kWeak, 0.1)}));
  EXPECT_EQ(resolved_factor(), Scalar::Float64);
}

TEST_F(FrontTest, DemandFlowsBackThroughLoopsAndBranches) {
  Loop loop(build, {build.integer(0), build.integer(9), build.integer(1)}, {kWeak});
  const ir::Values arguments = loop.enter_body();
  Branch branch(build, build.less(arguments[0], build.integer(4)));
  branch.enter(0);
  Value* sum = front::apply(build, Opcode::Add, {arguments[1], factor});
  branch.close(false);
  store_as(Scalar::Float64, loop.close({build.integer(0)}, {branch.join(sum, arguments[1])})[0]);

  const std::string text = ir::print(finish(function));
  EXPECT_EQ(text.find("weak"), std::string::npos) << text;
  EXPECT_EQ(text.find("f32"), std::string::npos) << text;
}

TEST_F(FrontTest, ANegativeIntIsBelowEveryUnsignedValue) {
  Value* greatest = build.integer(Type::of(Scalar::UInt64), -1);
  EXPECT_TRUE(ir::is_true(front::apply(build, Opcode::Lt, {build.integer(-1), greatest})));
}

TEST_F(FrontTest, LogicOnAFloatIsATypeError) {
  EXPECT_THROW(front::apply(build, Opcode::And, {factor, build.integer(1)}), TypeError);
}

}  // namespace
}  // namespace lanewise::front::front_test
