#include "passes/cpu/forward_shared_copies.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "ir/constant.h"
#include "ir/simplifier.h"
#include "ir/written_buffers.h"
#include "passes/common/remove_dead_code.h"
#include "passes/cpu/loop_over_programs.h"
#include "passes/cpu/merge_threads.h"
#include "passes/cpu/sink_into_guard.h"
#include "passes/cpu/stored_element.h"
#include "support/text.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

/// Of an array's loads and stores. Each pair is solved.
constexpr std::size_t kMostPairs = 1024;

/// A shared array that is filled, and read after a barrier, in each pass through one region.
struct Tile {
  std::vector<NestedOp> stores;
  std::vector<NestedOp> loads;
  std::size_t shared = 0;  ///< How many regions hold them all.
};

struct Plan {
  std::map<std::uint32_t, Tile> tiles;  ///< By the array's id.
  std::unordered_set<const Op*> checks_ahead;
};

class Survey {
 public:
  explicit Survey(const Function& function) : written_(function, *function.body) {
    visit(*function.body);
    for (Tile& tile : std::views::values(plan_.tiles)) is_fit_ = is_fit_ && has_two_phases(tile);
  }

  std::optional<Plan> take() { return is_fit_ ? std::optional(std::move(plan_)) : std::nullopt; }

 private:
  void visit(const Region& region) {
    path_.push_back(&region);
    for (const Op* op : region.ops) {
      // A barrier may also order what threads do to a tensor.
      is_fit_ &= !(op->is(Barrier) && has_touched_results_);
      if (op->is_check()) checks_.push_back({op, path_});
      if (op->has(kReads | kWrites)) visit_access(*op);
      for (const Region* inner : op->regions) visit(*inner);
      is_fit_ &= !(op->is_loop() && has_touched_results_ && contains(*op, having(kProgramWide)));
    }
    path_.pop_back();
  }

  void visit_access(const Op& op) {
    const Op* array = op.buffer()->producer;
    has_touched_results_ |= array == nullptr && written_.may_change(op.buffer());
    if (array == nullptr || !array->is(SharedArray)) return;
    // Only an array that reads as zeros is known to be written before it is read.
    is_fit_ &= (op.is(Load) || op.is(Store)) && array->numbers.size() == 2;
    Tile& tile = plan_.tiles[op.buffer()->id];
    (op.is(Load) ? tile.loads : tile.stores).push_back({&op, path_});
    if (op.is(Load)) return;
    // Any earlier check may be the one that vouches for what is stored.
    for (const auto& [check, path] : std::exchange(checks_, {})) {
      plan_.checks_ahead.insert(check);
      is_fit_ &= std::ranges::none_of(std::span(path).subspan(1),
                                      [](const Region* each) { return each->owner->is(While); });
    }
  }

  bool has_two_phases(Tile& tile) {
    if (tile.loads.empty() || tile.stores.empty() ||
        tile.loads.size() * tile.stores.size() > kMostPairs) {
      return false;
    }
    const std::vector<const Region*>& first = tile.stores[0].path;
    tile.shared = first.size();
    for (const auto* accesses : {&tile.stores, &tile.loads}) {
      for (const NestedOp& each : *accesses) {
        const auto parting = std::ranges::mismatch(first, each.path).in1;
        tile.shared = std::min(tile.shared, static_cast<std::size_t>(parting - first.begin()));
      }
    }
    const std::vector<Op*>& ops = first[tile.shared - 1]->ops;
    const auto place = [&](const NestedOp& each) {
      return std::ranges::find(
          ops, each.path.size() == tile.shared ? each.op : each.path[tile.shared]->owner);
    };
    const auto filled = place(tile.stores.back()) + 1;
    const auto barrier =
        std::find_if(filled, ops.end(), [](const Op* op) { return op->is(Barrier); });
    return barrier < place(tile.loads[0]) && take_turns(tile);
  }

  /// Whether the order of the stores in the text is the order in which they meet an element.
  static bool take_turns(const Tile& tile) {
    return std::ranges::adjacent_find(tile.stores, [&](const NestedOp& a, const NestedOp& b) {
             const std::span common(a.path.begin(), std::ranges::mismatch(a.path, b.path).in1);
             return a.op->index() != b.op->index() &&
                    std::ranges::any_of(common.subspan(tile.shared),
                                        [](const Region* each) { return each->owner->is_loop(); });
           }) == tile.stores.end();
  }

  WrittenBuffers written_;
  Plan plan_;
  std::vector<const Region*> path_;
  std::vector<NestedOp> checks_;  ///< Since the last store.
  bool has_touched_results_ = false;
  bool is_fit_ = true;
};

class Forwarder : public Rewriter {
 public:
  Forwarder(Builder& builder, const Plan& plan, std::array<int, 3> threads)
      : Rewriter(builder), plan_(plan), arithmetic_(builder, threads) {}

  bool has_failed = false;

 private:
  void rewrite(const Op& op) override {
    if (op.is(Barrier) || plan_.checks_ahead.contains(&op) || surely_passes(op)) return;
    if (op.form() != Form::Access || !plan_.tiles.contains(op.buffer()->id)) return copy(op);
    if (op.is(Store)) return;
    const std::optional<Copy> source = has_failed ? std::nullopt : find_source(op);
    has_failed |= !source;
    if (source) bind(op.result(), load(op, *source));
  }

  bool surely_passes(const Op& op) {
    if (!op.is(CheckIndex) || !op.operands[2]->is_constant) return false;
    const std::int64_t last = arithmetic_.range(op.operands[2]).low - 1;
    return arithmetic_.range(lookup(op.operands[1])).within({0, last});
  }

  /// `clear_arrays` has seen to it that some store meets the element, so the first needs no test.
  std::optional<Copy> find_source(const Op& load) {
    const Tile& tile = plan_.tiles.at(load.buffer()->id);
    std::optional<Copy> source;
    for (const NestedOp& store : tile.stores) {
      const auto stored =
          find_stored_element(arithmetic_, *this, store, tile.shared, lookup(load.index()));
      if (!stored) return std::nullopt;
      if (is_false(stored->is_stored)) continue;
      source = source ? choose_copy(build, stored->is_stored, stored->copy, *source) : stored->copy;
      if (!source) return std::nullopt;
    }
    return source;
  }

  Value* load(const Op& op, const Copy& source) {
    Value* value = source.other;
    Value* wanted = lookup(op.mask());
    if (source.tensor != nullptr) {
      const Scalar element = op.result()->type.scalar;
      Value* loaded = build.load(source.tensor, source.index, build.bit_and(wanted, source.mask));
      loaded = build.cast(loaded, element);
      const bool is_zero = value == nullptr || (value->is_constant && value->bits == 0);
      value = is_zero ? loaded : build.select(source.mask, loaded, value);
    }
    return build.select(wanted, value, lookup(op.value()));
  }

  const Plan& plan_;
  ThreadArithmetic arithmetic_;
};

/// Keeps only some checks, and the loops and branches around them.
class ChecksAlone : public MergedCopy {
 public:
  ChecksAlone(Builder& builder, const Plan& plan, std::array<int, 3> threads)
      : MergedCopy(builder, threads), plan_(plan) {}

 private:
  void rewrite(const Op& op) override {
    if (op.has(kPure) || op.is(If) || op.is(For) || op.form() == Form::Array ||
        plan_.checks_ahead.contains(&op)) {
      return MergedCopy::rewrite(op);
    }
    // A stand-in, which shows that a check needs what cannot be known ahead.
    for (const Value* result : op.results)
      bind(result, build.load(build.array(LocalArray, result->type.scalar, 1), build.integer(0)));
  }

  const Plan& plan_;
};

/// Null if they depend on what memory holds.
Op* build_checks_ahead(Function& function, const Plan& plan, std::array<int, 3> threads) {
  Simplifier build(function);
  Op* branch = build.begin_control(If, {build.boolean(true)});
  branch->text = kAhead;
  Region& checks = *(build.region = branch->regions[0]);
  ChecksAlone(build, plan, threads).inline_region(*function.body);
  remove_dead_code(function, checks);
  return contains(checks, having(kReads)) ? nullptr : branch;
}

}  // namespace

void forward_shared_copies(Function& function, Context& context) {
  const std::array<int, 3> threads = context.specialization.threads;
  if (!contains(*function.body, having(Barrier)) ||
      contains(*function.body, [](const Op& op) { return !op.is(Barrier) && meets_others(op); })) {
    return;
  }
  const std::optional<Plan> plan = Survey(function).take();
  if (!plan || plan->tiles.empty()) return;
  Op* checks = build_checks_ahead(function, *plan, threads);
  if (checks == nullptr) return;

  Region* const original = function.body;
  Simplifier builder(function);
  Forwarder forwarder(builder, *plan, threads);
  forwarder.run();
  if (!forwarder.has_failed) {
    remove_dead_code(function);
    merge_threads(function, context);
  }
  if (context.specialization.threads == threads) {
    function.body = original;
    return;
  }
  remove_dead_code(function);
  sink_into_guard(*function.body);
  for (Region* side : checks->regions) side->parent = function.body;
  function.body->ops.insert(function.body->ops.begin(), checks);
  for (const Tile& tile : std::views::values(plan->tiles)) {
    const Op& array = *tile.loads[0].op->buffer()->producer;
    context.remarks.push_back(
        {RemarkKind::Access, array.location,
         concat(array.text.empty() ? "the array" : array.text,
                " only holds a copy, so its readers go to the tensor, and need no barrier")});
  }
}

}  // namespace lanewise::passes::cpu
