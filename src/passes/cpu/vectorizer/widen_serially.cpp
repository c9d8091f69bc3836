// What lanes cannot do together: atomics, prints, and code that may wait for a lock.
#include "passes/cpu/vectorizer/widener.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;

namespace {

constexpr int kLanesInAnIteration = 8;
constexpr int kLanesInAWord = 64;
/// The end of a loop over the running lanes is mispredicted, which takes as long as these would.
constexpr double kMispredictedLanes = 4;

/// Copies scalar code for one lane.
class LaneCopier : public Rewriter {
 public:
  LaneCopier(Builder& builder, const std::unordered_set<const Value*>& private_arrays, int width,
             Value* lane)
      : Rewriter(builder), private_arrays_(private_arrays), width_(width), lane_(lane) {}

  void rewrite(const Op& op) override {
    Values operands = lookup(op.operands);
    if (op.form() == Form::Access && private_arrays_.contains(op.buffer())) {
      operands.back() = build.add(build.mul(operands.back(), build.integer(width_)), lane_);
    }
    copy(op, operands);
  }

 private:
  const std::unordered_set<const Value*>& private_arrays_;
  int width_;
  Value* lane_;
};

}  // namespace

Value* Widener::spill(const Bundle& bundle) {
  Value* array = build.array(Opcode::LocalArray, bundle[0].scalar(), bundles.shape.width());
  std::int64_t first = 0;
  for (Value* vector : bundles.vectors(bundle)) {
    build.store(array, build.integer(first), vector);
    first += bundles.shape.lanes;
  }
  return array;
}

Bundle Widener::reload(Value* array) {
  Value* zero = build.zero(Type::of(array->type.scalar, bundles.shape.lanes));
  Bundle bundle;
  for (int first = 0; first < bundles.shape.width(); first += bundles.shape.lanes) {
    bundle.push_back({build.load(array, build.integer(first), nullptr, zero)});
  }
  return bundle;
}

/// Whether a lane gets the value from a narrower integer, or from another's plus a uniform one.
bool Widener::is_cheap_to_repeat(const Value* old) {
  const Op* op = old->producer;
  std::int64_t step = 0;
  if (op == nullptr || old->type != kInt || is_uniform(old) || settled_.contains(old) ||
      bundles.ramp_base(varying_.at(old), step) != nullptr) {
    return false;
  }
  if (op->is(Opcode::Cast)) return is_integer(op->operands[0]->type.scalar);
  return op->is(Opcode::Add) && (is_uniform(op->operands[0]) || is_uniform(op->operands[1]));
}

/// It walks the mask's bits, since a test of each lane would often be mispredicted.
void Widener::for_each_running_lane(const std::function<void(Value*)>& run) {
  const int lanes = bundles.shape.lanes;
  const int width = std::min(bundles.shape.width(), kLanesInAWord);
  const Values masks = bundles.vectors(mask.lanes);
  for (int first = 0; first < bundles.shape.width(); first += width) {
    Value* word = build.integer(0);
    for (int lane = 0; lane < width; lane += lanes) {
      Value* bits = build.make(Opcode::LaneBits, kInt, {masks[(first + lane) / lanes]});
      word = build.bit_or(word, build.apply(Opcode::Shl, {bits, build.integer(lane)}));
    }
    const auto goes_on = [&](const Values& left) {
      return build.not_equal(left[0], build.integer(0));
    };
    build.while_loop({word}, goes_on, [&](const Values& left) {
      run(build.add(build.make(Opcode::FirstLane, kInt, left), build.integer(first)));
      return Values{build.bit_and(left[0], build.sub(left[0], build.integer(1)))};
    });
    widening_.loop_runs[build.region->ops.back()] = {width + kMispredictedLanes};
  }
}

void Widener::run_lane_by_lane(std::span<const Op* const> ops) {
  const int width = bundles.shape.width();
  std::vector<std::pair<Value*, Value*>> outputs;
  std::unordered_set<const Value*> seen;
  Values inputs;
  std::vector<const Op*> repeated;
  const std::function<void(Value*)> need = [&](Value* used) {
    if (!is_cheap_to_repeat(used)) return inputs.push_back(used);
    for (Value* operand : used->producer->operands) {
      if (seen.insert(operand).second) need(operand);
    }
    repeated.push_back(used->producer);
  };
  for (const Op* op : ops) {
    analysis::for_each_use(*op, [&](Value* used) {
      const auto holds_it = [&](const Region* region) { return is_defined_in(used, *region); };
      if (seen.insert(used).second && std::ranges::none_of(op->regions, holds_it)) need(used);
    });
    for (Value* result : op->results) {
      seen.insert(result);
      // Idle lanes get zeros, since LLVM may do anything with memory that was never written.
      outputs.emplace_back(result, spill(bundles.uniform(build.zero(result->type))));
    }
  }
  // Null where a lane's value is cheaper to compute than to load.
  const auto spill_unless_cheap = [&](const Bundle& bundle) {
    std::int64_t step = 0;
    return uniform_value(bundle) != nullptr || bundles.ramp_base(bundle, step) != nullptr
               ? nullptr
               : spill(bundle);
  };
  Values arrays;
  for (Value* input : inputs)
    arrays.push_back(is_uniform(input) ? nullptr : spill_unless_cheap(get(input)));

  const auto run_lane = [&](Value* lane) {
    LaneCopier copier(build, private_arrays_, width, lane);
    for (std::size_t at = 0; at < inputs.size(); ++at) {
      Value* array = arrays[at];
      copier.bind(inputs[at], array != nullptr ? build.load(array, lane)
                                               : bundles.extract(get(inputs[at]), lane));
    }
    for (const Op* op : repeated) copier.rewrite(*op);
    for (const Op* op : ops) {
      build.location = op->location;
      copier.rewrite(*op);
    }
    for (const auto& [result, array] : outputs) build.store(array, lane, copier.lookup(result));
  };
  if (Value* all_run = uniform_value(mask.lanes)) {
    // Counting the lanes would cost as much as one plain update does.
    const bool is_tiny =
        ops.size() == 1 && ops[0]->form() == Form::Access && ops[0]->buffer()->producer != nullptr;
    const int together = is_tiny ? std::min(width, kLanesInAnIteration) : 1;
    const auto run_lanes = [&](Value* first, const Values&) {
      for (int lane = 0; lane < together; ++lane) run_lane(build.add(first, build.integer(lane)));
      return Values{};
    };
    build.when(all_run, [&] {
      build.for_loop(build.integer(0), build.integer(width), build.integer(together), {},
                     run_lanes);
    });
  } else {
    for_each_running_lane(run_lane);
  }
  for (const auto& [result, array] : outputs) set(result, reload(array));
}

}  // namespace lanewise::passes::cpu::vectorizer
