#include "passes/vectorize/vector_loop.h"

#include "ir/constant.h"
#include "passes/trip_count.h"
#include "passes/vectorize/guards.h"

namespace lanewise::passes {

using namespace ir;
using enum Opcode;

VectorLoop::VectorLoop(Builder& build, const Widening& widening, const Op& loop, Shape shape,
                       std::vector<Opcode> reductions, const std::function<Value*(Value*)>& outer)
    : build_(build),
      widening_(widening),
      loop_(loop),
      shape_(shape),
      reductions_(std::move(reductions)) {
  const bool whole_groups = loop.loop_kind() == LoopKind::SimdGroups;
  tail_shape_ = whole_groups ? shape : Shape{shape.lanes, 1};
  if (!whole_groups) guards_ = find_guards(loop, widening.varies);
  std::unordered_set<const Value*> seen;
  analysis::for_each_use(loop, [&](Value* used) {
    if (used->is_constant || !seen.insert(used).second || is_defined_in(used, loop.body())) return;
    const analysis::Interval range = widening.facts.range(used);
    inputs_.emplace_back(used,
                         range.is_exact() ? build.integer(used->type, range.low) : outer(used));
  });
  for (Value* operand : loop.operands) operands_.push_back(outer(operand));

  if (loop.loop_kind() == LoopKind::Programs) {
    count_ = build.sub(operands_[1], operands_[0]);
    // The runtime begins each task at a multiple of the lanes. This tells the analysis so.
    operands_[0] = build.bit_and(operands_[0], build.integer(-shape.lanes));
  } else {
    count_ = trip_count(build, operands_[0], operands_[1], operands_[2]);
  }
}

VectorLoop::Partials VectorLoop::start_partials() {
  Partials partials;
  for (std::size_t at = 0; at < reductions_.size(); ++at) {
    const Type type = loop_.results[at]->type.with_lanes(shape_.lanes);
    partials.insert(partials.end(), shape_.pieces,
                    build_.function.constant(type, identity_bits(reductions_[at], type.scalar)));
  }
  return partials;
}

void VectorLoop::prepare(Widener& widener, Value* position) {
  for (const auto& [old, fresh] : inputs_) widener.bind(old, fresh);
  Value* step = operands_[2];
  Value* first = build_.add(operands_[0], build_.mul(position, step));
  widener.set(loop_.body().arguments[0],
              widener.bundles.ramp(first, static_cast<std::int64_t>(step->bits)));
}

VectorLoop::Partials VectorLoop::run(Widener& widener, Partials partials) {
  const Region& body = loop_.body();
  const auto part = [&](std::size_t at) {
    return std::span(partials).subspan(at * shape_.pieces, widener.bundles.shape.pieces);
  };
  for (std::size_t at = 0; at < reductions_.size(); ++at) {
    widener.set(body.carried()[at], BundleBuilder::of_vectors(part(at)));
  }
  widener.widen(body);
  for (std::size_t at = 0; at < reductions_.size(); ++at) {
    const std::vector operands{widener.mask.lanes, widener.get(body.yields[at]),
                               BundleBuilder::of_vectors(part(at))};
    std::ranges::copy(widener.bundles.vectors(widener.bundles.apply(Select, operands)),
                      part(at).begin());
  }
  return partials;
}

/// Without `otherwise`, the guards are taken on trust.
VectorLoop::Partials VectorLoop::run_whole(Value* position, const Partials& partials,
                                           const std::function<Partials()>& otherwise) {
  Widener widener(build_, widening_, shape_);
  prepare(widener, position);
  Value* is_whole = build_.boolean(true);
  if (otherwise) {
    const bool divides = count_->is_constant && count_->bits % shape_.width() == 0;
    if (!divides)
      is_whole = build_.less_equal(build_.integer(shape_.width()), build_.sub(count_, position));
    Bundle hold = widener.mask.lanes;
    for (Value* guard : guards_)
      hold = widener.bundles.apply(And, {hold, widener.evaluate_early(guard, loop_.body())});
    is_whole = build_.bit_and(is_whole, widener.bundles.all(hold));
  }
  const auto unmasked = [&] {
    for (const Value* guard : guards_) widener.assume(guard);
    return run(widener, partials);
  };
  return build_.branch(is_whole, unmasked, otherwise);
}

VectorLoop::Partials VectorLoop::run_masked(Value* from, Value* to, const Partials& partials) {
  const int width = tail_shape_.width();
  return repeat(from, to, width, partials, [&](Value* position, const Partials& carried) {
    Widener widener(build_, widening_, tail_shape_);
    prepare(widener, position);
    if (!count_->is_constant || count_->bits % width != 0) {
      BundleBuilder& bundles = widener.bundles;
      Value* left = build_.min(build_.sub(count_, position), build_.integer(width));
      const OperandRanges few{{analysis::Interval{0, width}, analysis::Interval{0, width}}};
      widener.mask.lanes = bundles.apply(
          Lt, Scalar::Bool, {bundles.ramp(build_.integer(0)), bundles.uniform(left)}, few);
    }
    return run(widener, carried);
  });
}

VectorLoop::Partials VectorLoop::repeat(Value* from, Value* to, int step, const Partials& partials,
                                        const Builder::ForBody& body) {
  build_.location = loop_.location;
  if (from->is_constant && to->is_constant) {
    const std::int64_t trips = range_length(static_cast<std::int64_t>(from->bits),
                                            static_cast<std::int64_t>(to->bits), step);
    if (trips <= 1) return trips == 0 ? partials : body(from, partials);
  }
  return build_.for_loop(from, to, build_.integer(step), partials, body);
}

Values VectorLoop::build_whole() {
  Value* zero = build_.integer(0);
  Value* width = build_.integer(shape_.width());
  Partials partials = start_partials();
  if (guards_.empty()) {
    Value* whole = build_.bit_and(count_, build_.integer(-shape_.width()));
    partials = repeat(zero, whole, shape_.width(), partials,
                      [&](Value* position, const Partials& carried) {
                        return run_whole(position, carried, nullptr);
                      });
    partials = run_masked(whole, count_, partials);
  } else {
    partials = repeat(
        zero, count_, shape_.width(), partials, [&](Value* position, const Partials& carried) {
          Value* end = build_.add(position, build_.min(build_.sub(count_, position), width));
          return run_whole(position, carried, [&] { return run_masked(position, end, carried); });
        });
  }
  build_.location = loop_.location;
  BundleBuilder bundles(build_, widening_.target, shape_);
  Values results;
  for (std::size_t at = 0; at < reductions_.size(); ++at) {
    const Bundle partial =
        BundleBuilder::of_vectors(std::span(partials).subspan(at * shape_.pieces, shape_.pieces));
    results.push_back(
        build_.apply(reductions_[at], {operands_[3 + at], bundles.fold(reductions_[at], partial)}));
  }
  return results;
}

const Op& VectorLoop::build_sample() {
  build_.region->yields =
      build_.for_loop(build_.integer(0), count_, build_.integer(shape_.width()), start_partials(),
                      [&](Value* position, const Partials& carried) {
                        return run_whole(position, carried, nullptr);
                      });
  return *build_.region->ops.back();
}

}  // namespace lanewise::passes
