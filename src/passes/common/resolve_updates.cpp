#include "passes/common/resolve_updates.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "analysis/memory.h"
#include "ir/rewriter.h"
#include "support/lists.h"
#include "support/text.h"

namespace lanewise::passes::inline common {
namespace {

using namespace ir;
using enum Opcode;

/// The ops that compute an update's value from the old element, in order.
using Recipe = std::vector<const Op*>;

/// Bools have no atomics, so they go as the bytes that hold them.
Scalar atomic_type(Scalar element) {
  return element == Scalar::Bool ? Scalar::UInt8 : element;
}

/// Whether a Float32 loses nothing as that narrow float.
bool fits_narrow(Builder& build, Value* value, Scalar narrow) {
  if (value->is_constant) return build.cast(build.cast(value, narrow), Scalar::Float32) == value;
  if (const Op* splat = made_by(value, Splat))
    return fits_narrow(build, splat->operands[0], narrow);
  const Op* widening = made_by(value, Cast);
  return widening != nullptr && widening->operands[0]->type.scalar == narrow;
}

std::optional<Opcode> reduction_for(const Op& step) {
  switch (step.opcode) {
    case Add:
    case Sub: return ReduceSum;
    case Mul: return ReduceMul;
    case And: return ReduceAnd;
    case Or: return ReduceOr;
    case Xor: return ReduceXor;
    default: return std::nullopt;
  }
}

/// The recipe's one op of arithmetic, if a reduction in the element's own type does the same.
const Op* find_plain_step(Builder& build, const Op& update, const Recipe& recipe) {
  const auto is_step = [](const Op* op) { return !op->is(Cast); };
  if (std::ranges::count_if(recipe, is_step) != 1) return nullptr;
  const Op* step = *std::ranges::find_if(recipe, is_step);
  // A power is a product of the element with itself.
  if (!reduction_for(*step) || update.text == "**=") return nullptr;
  const Scalar element = update.value()->type.scalar;
  const Scalar computed = step->result()->type.scalar;
  if (element == Scalar::Bool) return computed == element ? step : nullptr;
  // Integers wrap alike at any width.
  if (!is_float(element)) return is_float(computed) ? nullptr : step;
  const bool is_exact =
      computed == element || (is_narrow_float(element) && computed == Scalar::Float32 &&
                              fits_narrow(build, step->operands[1], element));
  return is_exact ? step : nullptr;
}

/// Copies ops on blocks as ops on one element of each.
class ElementCopier : public Rewriter {
 public:
  using Rewriter::Rewriter;

  /// The new value of the element, or with `checks` only the recipe's assertions about it.
  Value* follow(const Op& update, const Recipe& recipe, Value* old, bool checks) {
    bind(update.operands[3], old);
    for (const Op* op : recipe) {
      build.location = op->location;
      Values operands;
      for (Value* operand : op->operands) operands.push_back(element_of(operand));
      if (op->results.empty()) {
        if (checks) build.append(op->opcode, operands, {}, op->numbers, op->text);
      } else if (is_elementwise(op->opcode)) {
        bind(op->result(), build.make(op->opcode, op->result()->type.element(), operands));
      } else {
        ensure(op->is(Splat) || op->form() == Form::BlockReduction, "an update must be arithmetic");
        bind(op->result(), operands[0]);
      }
    }
    build.location = update.location;
    return element_of(update.value());
  }

  Value* element_of(Value* value) {
    if (!value->is_constant) return lookup(value);
    return build.function.constant(value->type.element(), value->bits);
  }
};

/// Python reads an element before the right side runs, and an atomic afterwards. They differ only
/// if the right side writes that element, so each of its writes first checks that it does not.
class RightSideGuard {
 public:
  RightSideGuard(Function& function, const std::unordered_map<const Value*, const Op*>& updates)
      : build_(function), updates_(updates) {}

  void visit(Region& region) {
    for (Op* op : std::exchange(region.ops, {})) {
      for (Region* inner : op->regions) visit(*inner);
      std::erase(open_, op);
      build_.region = &region;
      if (op->form() == Form::Access && op->has(kWrites)) {
        for (const Op* update : open_) guard(*op, *update);
      }
      if (op->is(Load) && updates_.contains(op->result()))
        open_.push_back(updates_.at(op->result()));
      region.ops.push_back(op);
    }
  }

 private:
  void guard(const Op& write, const Op& update) {
    if (analysis::overlap(build_.function, write.buffer(), update.buffer()) !=
        analysis::Overlap::Same)
      return;
    build_.location = update.location;
    const int lanes = std::max(write.value()->type.lanes, update.value()->type.lanes);
    Value* meets = write.mask();
    // Two blocks may meet in any pair of lanes, so they count as meeting.
    if (!write.value()->type.is_vector() || !update.value()->type.is_vector()) {
      meets = build_.bit_and(build_.splat(meets, lanes),
                             build_.equal(position(write, lanes), position(update, lanes)));
    }
    Value* count = build_.cast(meets, Scalar::Int64);
    if (count->type.is_vector()) count = build_.make(BlockMax, kInt, {count});
    build_.append(Assert, {build_.equal(count, build_.integer(0))}, {}, {},
                  concat("the right side of this ", update.text,
                         " may write what it updates; assign the right side to a variable first"));
  }

  /// In row-major order.
  Value* position(const Op& access, int lanes) {
    Value* flat = build_.splat(access.indices()[0], lanes);
    for (std::int64_t axis = 1; axis < std::ssize(access.indices()); ++axis) {
      Value* extent = build_.splat(build_.make(Extent, kInt, {access.buffer()}, {axis}), lanes);
      flat = build_.add(build_.mul(flat, extent), build_.splat(access.indices()[axis], lanes));
    }
    return flat;
  }

  Builder build_;
  /// The colliding updates, by their old elements.
  const std::unordered_map<const Value*, const Op*>& updates_;
  std::vector<const Op*> open_;  ///< Those whose right side is running.
};

/// Works in place, so that a kernel without collisions stays op for op what it was.
class UpdateResolver {
 public:
  UpdateResolver(Function& function, const analysis::Colliding& colliding) : build_(function) {
    std::size_t position = 0;
    walk(*function.body, [&](const Op& op) {
      if (op.is(Update) && colliding.at(position++)) owners_[op.operands[3]] = &op;
    });
    RightSideGuard(function, owners_).visit(*function.body);
    resolve(*function.body);
    function.body->ops.insert(function.body->ops.begin(), arrays_.begin(), arrays_.end());
  }

 private:
  void resolve(Region& region) {
    for (Op* op : std::exchange(region.ops, {})) {
      for (Region* inner : op->regions) resolve(*inner);
      build_.region = &region;
      build_.location = op->location;
      if (op->is(Load) && owners_.contains(op->result())) continue;
      const auto old =
          std::ranges::find_if(op->operands, [&](auto* x) { return owners_.contains(x); });
      if (old == op->operands.end()) {
        if (op->is(Update)) make_store(*op);
        region.ops.push_back(op);
      } else if (const Op* update = owners_[*old]; update == op) {
        make_atomic(*update, recipes_[update]);
      } else {
        recipes_[update].push_back(op);
        for (const Value* result : op->results) owners_[result] = update;
      }
    }
  }

  static void make_store(Op& update) {
    update.opcode = Store;
    update.operands.erase(update.operands.begin() + 3);
    update.text.clear();
  }

  void make_atomic(const Op& update, const Recipe& recipe) {
    const Scalar element = update.value()->type.scalar;
    const Op* step = find_plain_step(build_, update, recipe);
    // A reduction may regroup its terms, which strict math forbids.
    const bool keeps_order = is_float(element) && build_.function.math == MathMode::Strict;
    if (step == nullptr || (keeps_order && step->is(Mul))) {
      return for_each_element(update, recipe, [&](ElementCopier& copier, const Values& indices) {
        swap_until_it_holds(update, recipe, copier, indices);
      });
    }
    if (keeps_order) {
      return for_each_element(update, recipe, [&](ElementCopier& copier, const Values& indices) {
        Value* term = term_of(*step, copier.element_of(step->operands[1]), element);
        access(update, AtomicAdd, {term}, indices);
      });
    }
    const Opcode reduction = reduction_for(*step).value_or(ReduceSum);
    access(update, reduction, {term_of(*step, step->operands[1], element)}, update.indices());
  }

  Value* term_of(const Op& step, Value* operand, Scalar element) {
    return build_.cast(step.is(Sub) ? build_.apply(Neg, {operand}) : operand, atomic_type(element));
  }

  const Op* access(const Op& update, Opcode opcode, const Values& values,
                   std::span<Value* const> indices) {
    Values operands = chained(chained(Values{update.buffer(), update.mask()}, values), indices);
    const Types results = has(opcode, kAtomic) ? Types{values[0]->type} : Types{};
    return build_.append(opcode, std::move(operands), results, {}, update.text);
  }

  /// It starts from a guess, since a plain load would race with the other threads' swaps.
  void swap_until_it_holds(const Op& update, const Recipe& recipe, ElementCopier& copier,
                           const Values& indices) {
    const Scalar element = update.value()->type.scalar;
    const auto attempt = [&](const Values& carried) {
      Value* seen = carried[0];
      Value* wanted = copier.follow(update, recipe, build_.cast(seen, element), false);
      const Values values{build_.cast(wanted, seen->type.scalar), seen};
      Value* found = access(update, AtomicCas, values, indices)->result();
      Value* found_bits = build_.bits_of(found);
      return Values{found, build_.not_equal(found_bits, build_.bits_of(seen))};
    };
    const Values initial{build_.zero(Type::of(atomic_type(element))), build_.boolean(true)};
    const auto failed = [](const Values& carried) { return carried[1]; };
    Value* old = build_.while_loop(initial, failed, attempt)[0];
    if (std::ranges::any_of(recipe, [](const Op* op) { return op->has(kEffect); })) {
      copier.follow(update, recipe, build_.cast(old, element), true);
    }
  }

  /// Atomics take scalars, so the blocks that the update needs pass through arrays.
  template <typename Visit>
  void for_each_element(const Op& update, const Recipe& recipe, const Visit& visit) {
    Values inputs(update.indices().begin(), update.indices().end());
    for (const Op* op : recipe)
      inputs.insert(inputs.end(), op->operands.begin(), op->operands.end());
    inputs.push_back(update.value());
    std::vector<std::pair<Value*, Value*>> spilled;
    std::unordered_set<const Value*> seen;
    for (Value* block : inputs) {
      if (!block->type.is_vector() || block->is_constant || owners_.contains(block)) continue;
      if (seen.insert(block).second) spilled.emplace_back(block, spill(block));
    }
    const auto body = [&](Value* lane) {
      ElementCopier copier(build_);
      for (const auto& [block, array] : spilled) copier.bind(block, build_.load(array, lane));
      Values indices;
      for (Value* index : update.indices()) indices.push_back(copier.element_of(index));
      visit(copier, indices);
    };
    const int lanes = update.value()->type.lanes;
    if (lanes == 1) return body(nullptr);
    build_.for_each(build_.integer(0), build_.integer(lanes), build_.integer(1), body);
  }

  Value* spill(Value* block) {
    Value* array = build_.outer_array(LocalArray, block->type.scalar, block->type.lanes, "block");
    arrays_.push_back(array->producer);
    build_.function.body->ops.pop_back();
    build_.store(array, build_.make(Iota, block->type.with(Scalar::Int64)), block);
    return array;
  }

  Builder build_;
  /// For the old element of a colliding update and all that follows from it, that update.
  std::unordered_map<const Value*, const Op*> owners_;
  std::unordered_map<const Op*, Recipe> recipes_;
  std::vector<Op*> arrays_;
};

}  // namespace

void resolve_updates(Function& function, const analysis::Colliding& colliding) {
  const UpdateResolver resolver(function, colliding);
}

void resolve_updates(Function& function, const Specialization& specialization) {
  if (!analysis::has_updates(function)) return;
  resolve_updates(function,
                  analysis::Collisions(function, specialization, false).for_all_launches());
}

}  // namespace lanewise::passes::inline common
