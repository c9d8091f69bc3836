#include "passes/tiles/lower_blocks.h"

#include <algorithm>
#include <iterator>

#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "passes/common/remove_dead_code.h"
#include "passes/tiles/block_facts.h"
#include "passes/tiles/carry_offsets.h"
#include "passes/tiles/fold_accumulators.h"
#include "passes/tiles/fusion.h"
#include "passes/tiles/lane_loop.h"
#include "passes/tiles/orient_loads.h"
#include "passes/tiles/own_loops.h"
#include "passes/tiles/split_padding.h"

namespace lanewise::passes::tiles {
namespace {

using namespace ir;
using enum Opcode;

Values without_blocks(const Values& values) {
  Values others;
  std::ranges::remove_copy_if(values, std::back_inserter(others), is_block);
  return others;
}

/// A block of one lane has a scalar's type, so these ops need not touch a block.
bool is_block_op(const Op& op) {
  if (op.is(Splat) && op.result()->type.is_matrix()) return false;
  return touches_blocks(op) || op.is(Iota) || op.is(Splat) || op.form() == Form::BlockReduction;
}

class BlockLowering : public Rewriter {
 public:
  BlockLowering(Builder& builder, const schedules::Machine& machine)
      : Rewriter(builder), machine_(machine), facts_(builder.function), arrays_(builder) {}

  void lower() { lower_region(build.begin_body(), {}, {}); }

 private:
  /// `destinations` has an array for each block that the region yields, and null for the rest.
  Values lower_region(const Region& source, const Values& arguments, const Values& destinations) {
    bind(without_blocks(source.arguments), arguments);
    Fusion fusion(build.function, facts_, arrays_,
                  [this](const LaneLoop& loop, const auto& waiting) {
                    build_lane_loop(loop, facts_, arrays_, build, *this);
                    for (const Op* op : waiting) lower_scalar(*op);
                  });
    for (const Op* op : source.ops) {
      if (!op->regions.empty()) {
        lower_control(*op, fusion);
      } else if (has_own_loops(*op) || is_worth_transposing(*op)) {
        Values operands = op->operands;
        if (op->is(Dot) && is_read_in_place(operands[1])) operands.erase(operands.begin() + 1);
        fusion.finish(operands);
        lower_own_loops(*op);
      } else if (touches_blocks(*op)) {
        fusion.add_block_op(*op);
      } else if (!op->has(kPure) || !fusion.delays(*op)) {
        if (op->is(Load)) {
          fusion.before_scalar_load(*op);
        } else if (op->has(kEffect | kWrites)) {
          fusion.settle();
        }
        lower_scalar(*op);
      }
    }
    fusion.settle(copies(source.yields, destinations));
    return lookup(without_blocks(source.yields));
  }

  /// A product takes its left operand an element at a time, and so from any view of an array.
  bool is_read_in_place(const Value* block) const {
    if (made_by(block, Rearrange) == nullptr) return false;
    const BlockFacts::Uses& uses = facts_.uses(block);
    return uses.count == 1 && uses.last != nullptr && uses.last->is(Dot) &&
           uses.last->operands[1] == block;
  }

  /// Whether a transposition is best made by itself, and not in the loop that uses it.
  bool is_worth_transposing(const Op& op) const {
    const std::optional<TileShape> shape = transposed_shape(op);
    return shape && suits_quads(*shape) && !facts_.is_cheap(op.operands[0]) &&
           !is_read_in_place(op.result());
  }

  void lower_scalar(const Op& op) {
    build.location = op.location;
    if (!is_block_op(op)) {
      copy(op);
    } else {
      bind(op.result(), op.is(Iota) ? build.zero(op.result()->type) : lookup(op.operands[0]));
    }
  }

  void lower_own_loops(const Op& op) {
    const Value* first = op.operands[0];
    const bool may_update = op.is(Dot) && !first->is_constant && facts_.uses(first).count == 1;
    Value* array = may_update ? array_freed_by(op, first) : nullptr;
    if (array == nullptr) array = arrays_.allocate(op.result()->type);
    build_own_loops(op, array, *this, arrays_, build, machine_);
    arrays_.assign(op.result(), array);
  }

  std::vector<BlockCopy> copies(std::span<Value* const> values, const Values& destinations) const {
    std::vector<BlockCopy> needed;
    for (std::size_t at = 0; at < destinations.size(); ++at) {
      if (destinations[at] != nullptr && destinations[at] != arrays_.find(values[at])) {
        needed.push_back({values[at], destinations[at]});
      }
    }
    return needed;
  }

  /// The array of a block that nothing needs once `op` has written its own results.
  Value* array_freed_by(const Op& op, const Value* block) const {
    if (block->is_constant || facts_.uses(block).last != &op) return nullptr;
    if (op.is_loop() && facts_.uses(block).count_in_last > 1) return nullptr;
    // What the test of a `while` sees lives on, in its body and after it.
    if (block->producer == nullptr && block->region->is_test()) return nullptr;
    return arrays_.find(block);
  }

  /// An array for each of the op's results that is a block. Taking over a source's saves copies.
  Values choose_arrays(const Op& op) {
    Values chosen(op.results.size());
    for (std::size_t at = 0; at < chosen.size(); ++at) {
      if (!is_block(op.results[at])) continue;
      const Values sources = op.is_loop()
                                 ? Values{op.initial()[at]}
                                 : Values{op.regions[0]->yields[at], op.regions[1]->yields[at]};
      for (const Value* source : sources) {
        Value* array = array_freed_by(op, source);
        if (array != nullptr && std::ranges::count(chosen, array) == 0) chosen[at] = array;
      }
      if (chosen[at] == nullptr) chosen[at] = arrays_.allocate(op.results[at]->type);
      arrays_.assign(op.results[at], chosen[at]);
      if (!op.is_loop()) continue;
      for (const Region* region : op.regions) arrays_.assign(region->carried()[at], chosen[at]);
    }
    return chosen;
  }

  void lower_control(const Op& op, Fusion& fusion) {
    if (contains(op, touches_blocks)) fusion.place_costly_blocks();
    fusion.settle();
    build.location = op.location;
    const Values destinations = choose_arrays(op);
    if (op.is_loop()) fusion.settle(copies(op.initial(), destinations));

    build.location = op.location;
    const auto fill = [&](const Region& old, const Values& arguments) {
      return lower_region(old, arguments, old.is_test() ? Values{} : destinations);
    };
    const Values operands = lookup(without_blocks(op.operands));
    bind(without_blocks(op.results), rebuild_control(op, operands, fill));
  }

  const schedules::Machine& machine_;
  BlockFacts facts_;
  BlockArrays arrays_;
};

/// Makes equal indices one value, and arithmetic on splats scalar.
void simplify(Function& function) {
  ir::Simplifier build(function);
  Rewriter(build).run();
}

}  // namespace

void lower_blocks(Function& function, const schedules::Machine& machine) {
  if (!contains(*function.body, is_block_op)) return;
  simplify(function);
  remove_dead_arithmetic(function);
  carry_offsets(function);
  orient_loads(function);
  fold_accumulators(function);
  ir::Simplifier build(function);
  BlockLowering(build, machine).lower();
  split_padding(function);
}

}  // namespace lanewise::passes::tiles
