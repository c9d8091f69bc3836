#include "passes/cpu/vectorizer/vector_loop.h"

#include <bit>

#include "analysis/alignment.h"
#include "analysis/edge_tests.h"
#include "ir/constant.h"
#include "passes/common/trip_count.h"
#include "passes/cpu/vectorizer/guards.h"
#include "passes/cpu/vectorizer/uniform_factors.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;
using enum Opcode;

namespace {

Interior::Slopes slopes_of(const Op& loop, const std::vector<Quotient>& quotients) {
  Interior::Slopes slopes{{loop.body().arguments[0], static_cast<std::int64_t>(loop.step()->bits)}};
  for (const Quotient& each : quotients)
    slopes[each.op->result()] = each.is_remainder ? each.slope : 0;
  return slopes;
}

}  // namespace

VectorLoop::VectorLoop(Builder& build, const Widening& widening, const Op& loop,
                       const VectorForm& form, const std::function<Value*(Value*)>& outer)
    : build_(build),
      widening_(widening),
      loop_(loop),
      form_(form),
      shape_(form.shape),
      interior_(loop, slopes_of(loop, form.quotients), widening.facts,
                expected_segment(form.quotients) <= 2 * form.shape.lanes) {
  const bool whole_groups = loop.loop_kind() == LoopKind::SimdGroups;
  tail_shape_ = whole_groups ? shape_ : BundleShape{shape_.lanes, 1};
  if (!whole_groups) guards_ = find_guards(loop, widening.uniformity, interior_);
  std::unordered_set<const Value*> seen;
  const auto take_input = [&](Value* used) {
    if (used->is_constant || !seen.insert(used).second || is_defined_in(used, loop.body())) return;
    inputs_.emplace_back(used, outer(used));
  };
  analysis::for_each_use(loop, take_input);
  // A load's mask is taken apart, even where it was put together outside the loop.
  walk(loop.body(), [&](const Op& op) {
    const analysis::EdgeTests found = analysis::find_edge_tests(build.function, op);
    std::ranges::for_each(found.others, take_input);
    for (const analysis::EdgeTest& test : found.tests) take_input(test.limit);
  });
  for (const auto& [number, unknown] : interior_.unknowns()) take_input(unknown);
  for (Value* operand : loop.operands) operands_.push_back(outer(operand));

  if (loop.loop_kind() == LoopKind::Programs) {
    count_ = build.sub(build.max(operands_[1], operands_[0]), operands_[0]);
    // The runtime begins each task at a multiple of the lanes. This tells the analysis so.
    operands_[0] = build.bit_and(operands_[0], build.integer(-shape_.lanes));
  } else {
    count_ = trip_count(build, operands_[0], operands_[1], operands_[2]);
  }
}

bool VectorLoop::has_first_edge(const Op& loop, const VectorForm& form,
                                const analysis::Facts& facts) {
  return Interior(loop, slopes_of(loop, form.quotients), facts, false).has_first_edge();
}

Value* VectorLoop::identity(std::size_t reduction) const {
  const Type type = loop_.results[reduction]->type.with_lanes(shape_.lanes);
  // The ends of the type would lie outside the range that the facts give the running value.
  if (const Opcode kind = form_.reductions[reduction];
      is_integer(type.scalar) && (kind == Min || kind == Max))
    return build_.splat(operands_[3 + reduction], shape_.lanes);
  return build_.function.constant(type, identity_bits(form_.reductions[reduction], type.scalar));
}

VectorLoop::Partials VectorLoop::start_partials() {
  Partials partials;
  for (std::size_t at = 0; at < form_.reductions.size(); ++at)
    partials.insert(partials.end(), partials_per_reduction(), identity(at));
  return partials;
}

Value* VectorLoop::index_at(Value* position) {
  return build_.add(operands_[0], build_.mul(position, operands_[2]));
}

void VectorLoop::begin_segment(Value* position) {
  // Without the facts, since the branch that a quotient stands in may not be taken here.
  Rewriter scalar(build_);
  for (const auto& [old, fresh] : inputs_) scalar.bind(old, fresh);
  scalar.bind(loop_.body().arguments[0], index_at(position));
  const auto evaluate = [&](Value* old) {
    return compute_ahead(build_, scalar, loop_.body(), old);
  };

  Value* one = build_.integer(1);
  // Most segments begin the next row, and need not wait for a division to say so.
  Values divided;
  Values division;
  if (next_quotient_ != nullptr && !form_.quotients[0].op->operands[1]->is_constant) {
    for (Value* operand : form_.quotients[0].op->operands) divided.push_back(evaluate(operand));
    const auto guessed = [&] { return Values{next_quotient_, build_.integer(0)}; };
    const auto computed = [&] {
      return Values{build_.apply(FloorDiv, divided), build_.apply(Mod, divided)};
    };
    division = build_.branch(build_.equal(build_.mul(next_quotient_, divided[1]), divided[0]),
                             guessed, computed);
    next_quotient_ = build_.add(division[0], one);
  }
  Value* length = build_.sub(count_, position);
  segment_values_.clear();
  for (const auto& [op, is_remainder, slope, power] : form_.quotients) {
    const bool is_known = Values{evaluate(op->operands[0]), evaluate(op->operands[1])} == divided;
    if (is_known && scalar.lookup(op->result()) == op->result())
      scalar.bind(op->result(), division[is_remainder ? 1 : 0]);
    segment_values_.push_back(evaluate(op->result()));
    Value* divisor = power != 0 ? build_.integer(power) : evaluate(op->operands[1]);
    Value* room = build_.sub(
        divisor, is_known ? division[1] : build_.mod(evaluate(op->operands[0]), divisor));
    Value* steps = build_.add(build_.floor_div(build_.sub(room, one), build_.integer(slope)), one);
    length = build_.min(length, build_.max(steps, one));
  }
  segment_begin_ = position;
  segment_end_ = build_.add(position, length);

  const int lanes = tail_shape_.width();
  const auto rounded = [&](Value* count, int up) {
    Value* raised = build_.add(count, build_.integer(up));
    return build_.add(position, build_.bit_and(raised, build_.integer(-lanes)));
  };
  const Interior::Run active = interior_.active(build_, evaluate, length);
  const Interior::Run inside = interior_.interior(build_, evaluate, length);
  active_ = {rounded(active.begin, 0), build_.add(position, active.end)};
  inside_ = {rounded(inside.begin, lanes - 1), build_.add(position, inside.end)};
}

void VectorLoop::prepare(Widener& widener, Value* position) {
  for (const auto& [old, fresh] : inputs_) widener.bind(old, fresh);
  BundleBuilder& bundles = widener.bundles;
  widener.set(loop_.body().arguments[0],
              bundles.ramp(index_at(position), static_cast<std::int64_t>(operands_[2]->bits)));
  for (std::size_t at = 0; at < form_.quotients.size(); ++at) {
    const Quotient& quotient = form_.quotients[at];
    const std::int64_t slope = quotient.is_remainder ? quotient.slope : 0;
    Value* gained = build_.mul(build_.sub(position, segment_begin_), build_.integer(slope));
    widener.settle(quotient.op->result(),
                   bundles.ramp(build_.add(segment_values_[at], gained), slope));
  }
}

bool VectorLoop::segment_divides_by(int width) {
  return analysis::known_zero_bits(segment_end_) >= std::countr_zero(static_cast<unsigned>(width));
}

VectorLoop::Partials VectorLoop::run(Widener& widener, Partials partials) {
  const Region& body = loop_.body();
  const auto part = [&](std::size_t at) {
    return std::span(partials).subspan(at * partials_per_reduction(), widener.bundles.shape.pieces);
  };
  for (std::size_t at = 0; at < form_.reductions.size(); ++at) {
    widener.set(body.carried()[at], BundleBuilder::of_vectors(part(at)));
  }
  widener.widen(body);
  for (std::size_t at = 0; at < form_.reductions.size(); ++at) {
    const std::vector operands{widener.mask.lanes, widener.get(body.yields[at]),
                               BundleBuilder::of_vectors(part(at))};
    std::ranges::copy(widener.bundles.vectors(widener.bundles.apply(Select, operands)),
                      part(at).begin());
  }
  return partials;
}

VectorLoop::Partials VectorLoop::run_combined(Widener& widener, Partials partials) {
  const Region& body = loop_.body();
  for (std::size_t at = 0; at < partials.size(); ++at)
    widener.set(body.carried()[at], BundleBuilder::of_vectors(Values(shape_.pieces, identity(at))));
  widener.widen(body);
  for (std::size_t at = 0; at < partials.size(); ++at) {
    const Values parts = widener.bundles.vectors(widener.get(body.yields[at]));
    partials[at] = combine_parts(build_, form_.reductions[at], partials[at], parts);
  }
  return partials;
}

/// Without `otherwise`, the guards are taken on trust.
VectorLoop::Partials VectorLoop::run_whole(Value* position, const Partials& partials,
                                           const std::function<Partials()>& otherwise) {
  Widener widener(build_, widening_, shape_, &interior_);
  prepare(widener, position);
  for (const auto& [old, fresh] : inputs_) {
    if (old->producer != nullptr && interior_.settles(*old->producer))
      widener.bind(old, interior_.outcome(build_.function, *old->producer));
  }
  Value* is_whole = build_.boolean(true);
  if (otherwise) {
    if (interior_.has_edges() || !segment_divides_by(shape_.width()))
      is_whole =
          build_.less_equal(build_.integer(shape_.width()), build_.sub(inside_.end, position));
    if (inside_.begin != segment_begin_)
      is_whole = build_.bit_and(is_whole, build_.less_equal(inside_.begin, position));
    Bundle hold = widener.mask.lanes;
    for (Value* guard : guards_)
      hold = widener.bundles.apply(And, {hold, widener.evaluate_early(guard, loop_.body())});
    is_whole = build_.bit_and(is_whole, widener.bundles.all(hold));
  }
  const auto unmasked = [&] {
    for (const Value* guard : guards_) widener.settle(guard, widener.mask.lanes);
    return form_.combines_pieces ? run_combined(widener, partials) : run(widener, partials);
  };
  return build_.branch(is_whole, unmasked, otherwise);
}

VectorLoop::Partials VectorLoop::run_masked(Value* from, Value* to, const Partials& partials) {
  const int width = tail_shape_.width();
  return repeat(from, to, width, partials, [&](Value* position, const Partials& carried) {
    Widener widener(build_, widening_, tail_shape_);
    prepare(widener, position);
    if (!segment_divides_by(width)) {
      BundleBuilder& bundles = widener.bundles;
      Value* left = build_.min(build_.sub(segment_end_, position), build_.integer(width));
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

VectorLoop::Partials VectorLoop::run_bundles(Value* from, Value* to, const Partials& partials) {
  return repeat(from, to, shape_.width(), partials, [&](Value* position, const Partials& carried) {
    return run_whole(position, carried, nullptr);
  });
}

VectorLoop::Partials VectorLoop::run_segment(Value* from, const Partials& partials) {
  const int width = shape_.width();
  begin_segment(from);
  if (!guards_.empty()) {
    const auto body = [&](Value* position, const Partials& carried) {
      Value* length = build_.min(build_.sub(active_.end, position), build_.integer(width));
      return run_whole(position, carried,
                       [&] { return run_masked(position, build_.add(position, length), carried); });
    };
    return repeat(active_.begin, active_.end, width, partials, body);
  }
  if (!interior_.has_edges() && segment_divides_by(width))
    return run_bundles(from, segment_end_, partials);
  Value* zero = build_.integer(0);
  Value* room = build_.sub(inside_.end, inside_.begin);
  if (inside_.begin != from) room = build_.max(room, zero);
  Value* whole = build_.add(inside_.begin, build_.bit_and(room, build_.integer(-width)));
  if (inside_.begin == from) {
    return run_masked(whole, active_.end, run_bundles(from, whole, partials));
  }
  if (inside_.begin->is_constant && whole->is_constant && active_.end->is_constant) {
    const Partials first =
        run_masked(active_.begin, build_.min(inside_.begin, active_.end), partials);
    return run_masked(whole, active_.end, run_bundles(inside_.begin, whole, first));
  }
  // Both edges share one copy of the masked code, and the interior runs between them.
  const auto edge = [&](Value* side, const Partials& carried) {
    Value* is_first = build_.equal(side, zero);
    Value* first_end = build_.min(inside_.begin, active_.end);
    const Partials after = run_masked(build_.select(is_first, active_.begin, whole),
                                      build_.select(is_first, first_end, active_.end), carried);
    return run_bundles(inside_.begin, build_.select(is_first, whole, inside_.begin), after);
  };
  return build_.for_loop(zero, build_.integer(2), build_.integer(1), partials, edge);
}

Values VectorLoop::build_whole() {
  if (interior_.has_edges()) {
    widening_.remarks.push_back(
        {RemarkKind::Vectorized, loop_.location, "its interior runs without guards and clamps"});
  }
  Partials partials = start_partials();
  if (form_.quotients.empty()) {
    partials = run_segment(build_.integer(0), partials);
  } else {
    partials.insert(partials.end(), 2, build_.integer(0));
    const auto has_more = [&](const Values& carried) {
      return build_.less(carried.back(), count_);
    };
    partials = build_.while_loop(partials, has_more, [&](const Values& carried) {
      next_quotient_ = carried.end()[-2];
      Values next = run_segment(carried.back(), {carried.begin(), carried.end() - 2});
      next.insert(next.end(), {next_quotient_, segment_end_});
      return next;
    });
  }
  build_.location = loop_.location;
  BundleBuilder bundles(build_, widening_.target, shape_);
  Values results;
  for (std::size_t at = 0; at < form_.reductions.size(); ++at) {
    const int count = partials_per_reduction();
    const Bundle partial =
        BundleBuilder::of_vectors(std::span(partials).subspan(at * count, count));
    results.push_back(build_.apply(
        form_.reductions[at], {operands_[3 + at], bundles.reduce(form_.reductions[at], partial)}));
  }
  return results;
}

const Op& VectorLoop::build_sample() {
  Value* zero = build_.integer(0);
  begin_segment(zero);
  // A loop of one bundle is built with its position known, which makes more indices constant.
  const bool is_single = constant_integer(count_) == shape_.width();
  const auto body = [&](Value* position, const Partials& carried) {
    return run_whole(is_single ? zero : position, carried, nullptr);
  };
  build_.region->yields =
      build_.for_loop(zero, count_, build_.integer(shape_.width()), start_partials(), body);
  return *build_.region->ops.back();
}

}  // namespace lanewise::passes::cpu::vectorizer
