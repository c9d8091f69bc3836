// Branches under lock step: a branch if the lanes agree, and a mask if they may not.
#include <algorithm>
#include <utility>

#include "analysis/edge_tests.h"
#include "ir/constant.h"
#include "passes/cpu/vectorizer/cost.h"
#include "passes/cpu/vectorizer/widener.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;
using analysis::Interval;
using enum Opcode;

namespace {

/// Below this many instructions, running a region with no lane costs less than testing for one.
constexpr int kUnguardedCost = 12;
constexpr int kDeepestCondition = 4;

bool is_trivial(const Function& function, const Region& region) {
  int cost = 0;
  return !contains(region, [&](const Op& op) {
    cost += info(op.opcode).cost;
    // A store of no lanes leaves a fresh page unmapped, and x86 takes hundreds of cycles over each.
    const bool may_stall = op.is(Store) && function.parameter_of(op.buffer()) != nullptr;
    const bool may_pass_edge = !analysis::find_edge_tests(function, op).tests.empty();
    return cost > kUnguardedCost || may_stall || may_pass_edge || op.is_loop() ||
           op.has(kAtomic | kReduces | kEffect | kSimdWide);
  });
}

/// The narrower integer from which every piece of both was widened, if there is one.
std::optional<Scalar> narrow_source(Bundle pieces, const Bundle& others) {
  pieces.insert(pieces.end(), others.begin(), others.end());
  std::optional<Scalar> source;
  for (const Piece& piece : pieces) {
    if (is_false(piece.value) && piece.is_same()) continue;
    const Op* cast = made_by(piece.value, Cast);
    if (cast == nullptr || !piece.offsets.empty() || !is_integer(piece.scalar())) return {};
    const Scalar from = cast->operands[0]->type.scalar;
    if (!is_integer(from) || !Interval::of(from).fits_int32()) return {};
    source = source.value_or(from) == from ? from : Scalar::Int32;
    if (byte_size(*source) >= byte_size(piece.scalar())) return {};
  }
  return source;
}

}  // namespace

Values Widener::pack(const Bundles& values, const Layout& varies) {
  Values packed;
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (const auto [is_varying, narrow, wide] = varies[at]; is_varying) {
      for (const Piece& piece : values[at])
        packed.push_back(build.cast(bundles.vector(piece), narrow.value_or(piece.scalar())));
    } else {
      ensure(is_matrix(values[at]) || uniform_value(values[at]) != nullptr,
             "a uniform value varies");
      packed.push_back(values[at][0].value);
    }
  }
  return packed;
}

Widener::Bundles Widener::unpack(std::span<Value* const> packed, const Layout& varies) {
  Bundles values;
  for (const auto [is_varying, narrow, wide] : varies) {
    const std::size_t count = is_varying ? bundles.shape.pieces : 1;
    values.push_back(is_varying ? BundleBuilder::of_vectors(packed.first(count))
                                : bundles.uniform(packed[0]));
    if (is_varying && narrow) values.back() = bundles.apply(Cast, wide, {values.back()});
    packed = packed.subspan(count);
  }
  return values;
}

Widener::Layout Widener::carried_layout(const Op& loop) const {
  Layout varies;
  for (std::size_t at = 0; at < loop.results.size(); ++at) {
    const Value* result = loop.results[at];
    const Scalar wide = result->type.scalar;
    std::optional<Scalar> narrow;
    if (wide == Scalar::Int64 || wide == Scalar::Int32)
      narrow = narrowest(widening_.target, bundles.shape.lanes, facts_.range(result));
    if (narrow == wide) narrow.reset();
    varies.push_back({widening_.uniformity.varies(loop.body().carried()[at]), narrow, wide});
  }
  return varies;
}

Widener::Bundles Widener::widen_under(const Mask& lanes, const Region& region) {
  const Mask outer = mask;
  mask = lanes;
  widen(region);
  mask = outer;
  return get(region.yields);
}

Widener::Bundles Widener::choose(Value* condition, const std::function<Bundles()>& if_true,
                                 const std::function<Bundles()>& if_false, std::string_view text) {
  if (condition->is_constant) return is_true(condition) ? if_true() : if_false();
  Op* branch = build.begin_control(If, {condition});
  branch->text = text;
  std::array<Bundles, 2> yields;
  for (const std::size_t side : {0, 1}) {
    build.region = branch->regions[side];
    yields.at(side) = side == 0 ? if_true() : if_false();
  }
  Layout varies;
  for (std::size_t at = 0; at < yields[0].size(); ++at) {
    const bool same =
        uniform_value(yields[0][at]) != nullptr && uniform_value(yields[1][at]) != nullptr;
    varies.push_back({!same && !is_matrix(yields[0][at]),
                      narrow_source(yields[0][at], yields[1][at]), yields[0][at][0].scalar()});
  }
  for (const std::size_t side : {0, 1}) {
    build.region = branch->regions[side];
    branch->regions[side]->yields = pack(yields.at(side), varies);
  }
  return unpack(build.end_control(branch), varies);
}

Widener::Bundles Widener::widen_if_any(const Mask& lanes, const Region& region) {
  if (is_trivial(build.function, region)) return widen_under(lanes, region);
  const auto unused = [&] {
    Bundles zeros;
    for (const Value* yielded : region.yields)
      zeros.push_back(bundles.uniform(build.zero(yielded->type)));
    return zeros;
  };
  Bundles results =
      choose(any_lane(lanes), [&] { return widen_under({lanes.lanes, true}, region); }, unused);
  // What the region merely passes on needs no trip through the branch.
  for (std::size_t at = 0; at < results.size(); ++at) {
    if (region.yields[at]->region != &region) results[at] = get(region.yields[at]);
  }
  return results;
}

/// A scalar test that passes only if an old condition has that value in every lane. Null unless it
/// is made of comparisons between affine values, as a test for an edge is.
Value* Widener::surely_is(Value* condition, bool truth, int depth) {
  if (Value* same = uniform_value(get(condition))) return truth ? same : build.bit_not(same);
  const Op* op = condition->producer;
  if (op == nullptr || depth == kDeepestCondition) return nullptr;
  if (op->is(Not)) return surely_is(op->operands[0], !truth, depth + 1);
  if (op->is(truth ? And : Or)) {
    Value* first = surely_is(op->operands[0], truth, depth + 1);
    Value* second = first != nullptr ? surely_is(op->operands[1], truth, depth + 1) : nullptr;
    return second != nullptr ? build.bit_and(first, second) : nullptr;
  }
  if (!(op->is(Lt) || op->is(Le)) || op->operands[0]->type != kInt) return nullptr;
  const std::size_t side = uniform_value(get(op->operands[0])) != nullptr ? 1 : 0;
  Values operands(2, uniform_value(get(op->operands[1 - side])));
  std::int64_t slope = 0;
  Value* first = bundles.ramp_base(get(op->operands[side]), slope);
  if (first == nullptr || operands[0] == nullptr) return nullptr;
  Value* last = build.add(first, build.integer(slope * (bundles.shape.width() - 1)));
  if (slope < 0) std::swap(first, last);
  operands[side] = (side == 0) == truth ? last : first;
  Value* holds = build.apply(op->opcode, operands);
  // Between its ends, the ramp may have wrapped.
  return build.bit_and(build.less(first, last), truth ? holds : build.bit_not(holds));
}

/// An `if` whose other region is empty. Its results are blended within the branch, where the last
/// op can take the mask.
Widener::Bundles Widener::widen_one_side(const Op& op, std::size_t side, const Bundle& taken) {
  const Region& region = *op.regions[side];
  Bundles others = get(op.regions[1 - side]->yields);
  const auto run_under = [&](const Mask& lanes) {
    Bundles results = widen_under(lanes, region);
    build.location = op.location;
    for (std::size_t at = 0; at < results.size(); ++at)
      results[at] = blend(taken, results[at], others[at], op.results[at]);
    return results;
  };
  const Mask lanes = narrowed(taken);
  const bool is_edge = !comes_from_memory(op.operands[0]);
  // At an edge, a test for any lane is well predicted, and cheaper than these are with a mask.
  const auto suffers = [&](const Op& inner) {
    return inner.is(Store) || (inner.is(Load) && !widening_.uniformity.varies(inner.index()));
  };
  const auto loads = [&](const Op& inner) {
    return inner.is(Load) && widening_.uniformity.varies(inner.index());
  };
  const auto nests = [](const Op& inner) { return !inner.regions.empty(); };
  // No interior can leave out an edge that an offset from memory has moved.
  if (!is_edge && mask.is_full() && contains(region, loads) && !contains(region, nests)) {
    if (Value* inside = surely_is(op.operands[0], side == 0)) {
      widening_.remarks.push_back({RemarkKind::Vectorized, op.location,
                                   "this runs without masks where no lane passes its edge"});
      return choose(
          inside, [&] { return widen_under(mask, region); }, [&] { return run_under(lanes); },
          kLikely);
    }
  }
  if (is_trivial(build.function, region) && !(is_edge && contains(region, suffers)))
    return run_under(lanes);
  const auto masked = [&] {
    return choose(
        any_lane(lanes), [&] { return run_under({lanes.lanes, true}); }, [&] { return others; });
  };
  if (!is_edge || interior_ == nullptr || !mask.is_full() ||
      !contains(region, std::mem_fn(&Op::is_loop))) {
    return masked();
  }
  return choose(bundles.all(taken), [&] { return widen_under(mask, region); }, masked, kLikely);
}

void Widener::widen_if(const Op& op) {
  const Bundle condition = get(op.operands[0]);
  if (Value* agreed = uniform_value(condition)) {
    const auto if_true = [&] { return widen_under(mask, *op.regions[0]); };
    return set(op.results,
               choose(agreed, if_true, [&] { return widen_under(mask, *op.regions[1]); }, op.text));
  }
  if (op.regions[1]->ops.empty()) return set(op.results, widen_one_side(op, 0, condition));
  if (op.regions[0]->ops.empty())
    return set(op.results, widen_one_side(op, 1, bundles.apply(Not, {condition})));
  const Bundles if_true = widen_if_any(narrowed(condition), *op.regions[0]);
  const Bundles if_false = widen_if_any(narrowed(bundles.apply(Not, {condition})), *op.regions[1]);
  build.location = op.location;
  for (std::size_t at = 0; at < op.results.size(); ++at) {
    set(op.results[at], blend(condition, if_true[at], if_false[at], op.results[at]));
  }
}

}  // namespace lanewise::passes::cpu::vectorizer
