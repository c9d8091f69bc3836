// The verifier accepts fusion's middle form after each pass, and refuses one that is broken.
#include <gtest/gtest.h>

#include <cstdlib>

#include "array_harness.h"
#include "fusion/common/passes.h"
#include "support/pass_runner.h"

namespace lanewise::graph::testing::array_verifier_test {
namespace {

/// Two definitions: the sums of an array's rows, and the array less those.
class FusionVerifier : public ::testing::Test {
 protected:
  FusionVerifier() { fusion::make_definitions(form); }
  void SetUp() override { ASSERT_NO_THROW(fusion::verify(form)); }

  static Graph trace() {
    Trace t({{.shape = {20, 30}}});
    (t[0] - t[0].sum(1)).give();
    return t.build.finish();
  }

  fusion::Definition& sums() { return form.definitions.at(0); }
  fusion::Definition& result() { return form.definitions.at(1); }

  fusion::Group& group() {
    fusion::form_groups(form, [](auto) { return true; });
    EXPECT_NO_THROW(fusion::verify(form));
    return form.groups.at(0);
  }

  fusion::Nest& nest() {
    fusion::form_nests(form, group());
    form.groups[0].axes.clear();
    EXPECT_NO_THROW(fusion::verify(form));
    return form.groups[0].nests.at(0);
  }

  static std::string refusal_by(const std::function<void()>& check) {
    try {
      check();
    } catch (const InternalError& error) {
      return error.what();
    }
    return "accepted";
  }
  std::string refusal() const {
    return refusal_by([&] { fusion::verify(form); });
  }

  Graph graph = trace();
  schedules::Machine machine;
  fusion::MiddleForm form{graph, {}, machine};
};

TEST_F(FusionVerifier, RefusesADefinitionWithoutAValue) {
  result().value = nullptr;
  EXPECT_EQ(refusal(), "a definition has no value");
}

TEST_F(FusionVerifier, RefusesAMapThatReduces) {
  result().reduced = sums().reduced;
  EXPECT_EQ(refusal(), "a map or a product has the wrong number of reduced loops");
}

TEST_F(FusionVerifier, RefusesTwoLoopsWithOneVariable) {
  sums().reduced.push_back(sums().variables[0]);
  EXPECT_EQ(refusal(), "a loop has no variable of its own");
}

TEST_F(FusionVerifier, RefusesATotalThatNothingGives) {
  sums().make_map();
  EXPECT_EQ(refusal(), "a term uses a total that its definition does not give");
}

TEST_F(FusionVerifier, RefusesAReducedVariableInATarget) {
  sums().target = sums().reduced;
  EXPECT_EQ(refusal(), "a variable is used outside its loop");
}

TEST_F(FusionVerifier, RefusesAnotherDefinitionsVariableInALoad) {
  result().value = form.stored_by(sums());
  EXPECT_EQ(refusal(), "a variable is used outside its loop");
}

TEST_F(FusionVerifier, RefusesASymbolOutsideItsRepeat) {
  form.repeats.push_back({.symbol = form.new_symbol(), .count = 2});
  result().target[0] = form.repeats[0].symbol;
  EXPECT_EQ(refusal(), "a symbol is used outside its repeat");
  result().repeats = {0};
  EXPECT_EQ(refusal(), "accepted");
}

TEST_F(FusionVerifier, RefusesAnUnknownMemory) {
  result().memory = static_cast<int>(form.memories.size());
  EXPECT_EQ(refusal(), "an access names no memory");
}

TEST_F(FusionVerifier, RefusesAStoreOfAnotherType) {
  result().value = form.terms.constant(ir::Scalar::Int32, 0);
  EXPECT_EQ(refusal(), "an access lacks the type of its memory");
}

TEST_F(FusionVerifier, RefusesAnIndexOfAnotherRank) {
  result().target.emplace_back(0);
  EXPECT_EQ(refusal(), "an index lacks the axes of its memory");
}

TEST_F(FusionVerifier, RefusesAReadBeforeItsWrite) {
  std::swap(sums(), result());
  EXPECT_EQ(refusal(), "an intermediate is read before it is written");
}

TEST_F(FusionVerifier, RefusesAnAxisAlongAReducedLoop) {
  fusion::Group& both = group();
  both.axes.at(0).variables[0] = both.definitions[0].reduced[0];
  EXPECT_EQ(refusal(), "a definition does not run along an axis of its group");
}

TEST_F(FusionVerifier, RefusesTheUseOfAnotherGroupsOwnMemory) {
  const int memory = group().definitions[0].memory;
  form.groups.push_back({.own_memories = {memory}});
  EXPECT_EQ(refusal(), "a group uses memory that is another's own");
}

TEST_F(FusionVerifier, RefusesAnEmptyNest) {
  nest().members.clear();
  EXPECT_EQ(refusal(), "a nest is empty");
}

TEST_F(FusionVerifier, RefusesANestWithOtherLoopsThanItsMembers) {
  nest().reduced.clear();
  EXPECT_EQ(refusal(), "a definition lacks the loops of its nest");
}

TEST_F(FusionVerifier, NamesThePassThatBrokeTheForm) {
  const PassRunner runner{"", "", [&] { return fusion::print(form); },
                          [&] { fusion::verify(form); }};
  const auto run = [&] { runner.run("careless", [&] { result().value = nullptr; }); };
  unsetenv("LANEWISE_VERIFY");
  EXPECT_EQ(refusal_by(run), "accepted");
  setenv("LANEWISE_VERIFY", "1", 1);
  EXPECT_EQ(refusal_by(run), "in pass careless: a definition has no value");
}

}  // namespace
}  // namespace lanewise::graph::testing::array_verifier_test
