#include "passes/cpu/promote_local_arrays.h"

#include <map>
#include <set>
#include <unordered_set>

#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "passes/common/order_repeated_sums.h"
#include "passes/common/remove_dead_code.h"
#include "passes/cpu/unroll_short_loops.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

using Arrays = std::unordered_set<const Value*>;

/// Those that the ops use, and only at constant places.
Arrays find_promotable(std::span<const Op* const> scope) {
  Arrays arrays;
  const auto visit = [&](const auto& each) {
    for (const Op* op : scope) contains(*op, [&](const Op& inner) { return each(inner), false; });
  };
  visit([&](const Op& op) {
    const Op* array = op.form() == Form::Access ? op.buffer()->producer : &op;
    if (array != nullptr && is_small_local_array(*array)) arrays.insert(array->result());
  });
  visit([&](const Op& op) {
    const auto rule_out = [&](const Op& user) {
      for (const Value* used : user.operands) arrays.erase(used);
    };
    // A test yields nothing but its outcome.
    if (op.is(While))
      walk(*op.regions[0], [&](const Op& each) {
        if (each.has(kWrites)) rule_out(each);
      });
    if (!(op.is(Load) || op.is(Store)) || !arrays.contains(op.buffer())) return rule_out(op);
    const std::int64_t place = constant_integer(op.index()).value_or(-1);
    if (place < 0 || place >= op.buffer()->producer->numbers[0] || op.value()->type.is_vector())
      rule_out(op);
  });
  return arrays;
}

bool is_made_within(const Op& op, const Value* array) {
  return std::ranges::any_of(op.regions,
                             [&](const Region* each) { return is_defined_in(array, *each); });
}

class Promoter : public Rewriter {
 public:
  Promoter(Builder& builder, Arrays arrays) : Rewriter(builder), arrays_(std::move(arrays)) {}

 private:
  /// An array's id, and a place in it.
  using Element = std::pair<std::uint32_t, std::uint64_t>;

  bool is_promoted(const Op& op) const {
    return op.form() == Form::Access && arrays_.contains(op.buffer());
  }

  void rewrite(const Op& op) override {
    if (op.form() == Form::Array && arrays_.contains(op.result())) {
      for (std::int64_t place = 0; place < op.numbers[0]; ++place)
        held_[{op.result()->id, place}] = build.zero(op.result()->type.element());
    } else if (is_promoted(op)) {
      Value*& held = held_.at({op.buffer()->id, op.index()->bits});
      if (op.is(Load)) bind(op.result(), build.select(lookup(op.mask()), held, lookup(op.value())));
      if (op.is(Store)) held = build.select(lookup(op.mask()), lookup(op.value()), held);
    } else if (op.regions.empty() || (op.is(If) && lookup(op.operands[0])->is_constant)) {
      copy(op);
    } else if (op.is(While) || (op.is(For) && op.loop_kind() == LoopKind::Sequential)) {
      rewrite_loop(op);
    } else {
      rewrite_control(op);
    }
  }

  /// An array that must stay in memory elsewhere may still be variables while the loop runs.
  void rewrite_loop(const Op& loop) {
    Arrays own = find_promotable(std::array{&loop});
    std::erase_if(own, [&](const Value* array) {
      return arrays_.contains(array) || is_made_within(loop, array);
    });
    std::map<Element, const Op*> stores;
    std::set<Element> loaded;
    contains(loop, [&](const Op& op) {
      if (op.form() != Form::Access || !own.contains(op.buffer())) return false;
      const Element element{op.buffer()->id, op.index()->bits};
      if (loaded.insert(element).second)
        held_[element] = build.load(lookup(op.buffer()), op.index());
      if (op.is(Store)) stores[element] = &op;
      return false;
    });
    arrays_.insert(own.begin(), own.end());
    rewrite_control(loop);
    for (const Value* array : own) arrays_.erase(array);
    for (const auto& [element, store] : stores)
      build.store(lookup(store->buffer()), store->index(), held_.at(element));
  }

  /// The elements that it writes pass through it, after its own values.
  void rewrite_control(const Op& op) {
    std::set<Element> written;
    contains(op, [&](const Op& inner) {
      const bool stores = is_promoted(inner) && inner.is(Store);
      if (stores && !is_made_within(op, inner.buffer()))
        written.insert({inner.buffer()->id, inner.index()->bits});
      return false;
    });
    const auto with_held = [&](Values values) {
      for (const Element& element : written) values.push_back(held_.at(element));
      return values;
    };
    const auto take_held = [&](std::span<Value* const> values) {
      auto next = values.end() - std::ssize(written);
      for (const Element& element : written) held_.at(element) = *next++;
      return values.first(values.size() - written.size());
    };
    const Values before = with_held({});
    const auto fill = [&](const Region& old, const Values& arguments) {
      const Values yields = inline_region(old, take_held(op.is(If) ? before : arguments));
      return old.is_test() ? yields : with_held(yields);
    };
    const Values operands = op.is(If) ? lookup(op.operands) : with_held(lookup(op.operands));
    bind(op.results, take_held(rebuild_control(op, operands, fill)));
  }

  Arrays arrays_;
  std::map<Element, Value*> held_;
};

}  // namespace

void promote_local_arrays(Function& function) {
  if (!contains(*function.body, is_small_local_array)) return;
  unroll_tiny_loops(function);
  Simplifier builder(function);
  Promoter(builder, find_promotable(function.body->ops)).run();
  remove_dead_arithmetic(function);
  order_repeated_sums(function);
}

}  // namespace lanewise::passes::cpu
