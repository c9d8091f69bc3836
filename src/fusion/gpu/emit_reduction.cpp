#include <algorithm>
#include <limits>

#include "fusion/gpu/lengths.h"
#include "fusion/gpu/nest_writer.h"
#include "schedules/loops.h"
#include "support/limits.h"

namespace lanewise::fusion::gpu {
namespace {

using ir::Opcode;
using ir::Scalar;
using ir::Value;
using ir::Values;

/// A thread that adds more terms than this keeps track of what rounding loses.
constexpr std::int64_t kMostPlainTerms = 8;

/// Collectives take no bools.
Scalar exchanged_type(const Definition& reduction) {
  const Scalar type = reduction.operands[0]->type;
  return type == Scalar::Bool ? Scalar::Int32 : type;
}

struct Collectives {
  Opcode pair;
  Opcode simd;
  Opcode group;
};

Collectives collectives_of(Opcode combiner) {
  if (combiner == Opcode::Add) return {Opcode::Add, Opcode::SimdSum, Opcode::GroupSum};
  if (combiner == Opcode::Max || combiner == Opcode::Or)
    return {Opcode::Max, Opcode::SimdMax, Opcode::GroupMax};
  return {Opcode::Min, Opcode::SimdMin, Opcode::GroupMin};
}

bool is_whole_program(schedules::gpu::Digit team, int threads) {
  return team.count == threads && threads > kSimdGroupSize;
}

/// The part of a team's digit that tells its SIMD groups apart.
schedules::gpu::Digit across_groups(schedules::gpu::Digit team) {
  const int stride = std::max(team.stride, kSimdGroupSize);
  return {stride, std::max(team.end() / stride, 1)};
}

class ReductionEmitter {
 public:
  ReductionEmitter(const NestWriter& writer, const Nest& nest, const ThreadLayout& layout)
      : writer_(writer), build_(writer.build), nest_(nest), layout_(layout) {
    for (const Definition& member : nest.members) {
      if (member.is_reduction()) reductions_.push_back(&member);
    }
    const auto is_bounded = [&](const Size& it) { return bound_of(writer.group, it).has_value(); };
    is_long_ = !std::ranges::all_of(nest.reduced, is_bounded) ||
               length_of(writer.group, nest.reduced) > kMostPlainTerms * layout.team.count;
  }

  void run() { loop_over(layout_.outer, writer_.is_used(layout_)); }

 private:
  /// Threads without a result walk the loops too, since all must reach the collectives.
  void loop_over(std::span<const SharedLoop> loops, Value* has_result) {
    if (loops.empty()) return emit_results(has_result);
    const SharedLoop& loop = loops[0];
    const auto iteration = [&](Value* first) {
      Value* index = build_.add(first, writer_.digit(loop.digit));
      writer_.terms.bind(loop.variable, index);
      Value* is_inside = writer_.is_inside(index, loop.variable, loop.digit.count);
      loop_over(loops.subspan(1), build_.bit_and(has_result, is_inside));
    };
    if (loop.is_one_step) return iteration(build_.integer(0));
    schedules::Loops(build_).in_order(writer_.terms.size(extent_of(loop.variable)), iteration,
                                      loop.digit.count);
  }

  void emit_results(Value* has_result) {
    Values initial = initial_values();
    const auto reduce_share = [&] {
      return writer_.share(layout_.reduced, initial, [&](const Values& it) { return step(it); });
    };
    Values totals = build_.branch(has_result, reduce_share, [&] { return initial; });
    for (std::size_t at = 0; at < reductions_.size(); ++at) {
      totals[at] = combine_team(*reductions_[at], totals[at]);
    }
    Value* leads = build_.equal(writer_.digit(layout_.team), build_.integer(0));
    build_.when(build_.bit_and(has_result, leads), [&] {
      writer_.terms.scoped([&] {
        for (std::size_t at = 0; at < reductions_.size(); ++at) {
          writer_.terms.store(*reductions_[at], totals[at]);
        }
      });
    });
  }

  bool is_compensated(const Definition& reduction) const {
    return is_long_ && reduction.combiner == Opcode::Add &&
           ir::is_float(reduction.operands[0]->type);
  }

  /// A total for each reduction, and then the excess of each compensated one.
  Values initial_values() const {
    Values values = writer_.terms.initial_totals(nest_);
    for (std::size_t at = 0; at < reductions_.size(); ++at) {
      if (is_compensated(*reductions_[at])) values.push_back(build_.zero(values[at]->type));
    }
    return values;
  }

  Values step(Values values) const {
    auto total = values.begin();
    auto excess = total + std::ssize(reductions_);
    for (const Definition& member : nest_.members) {
      if (!member.is_reduction()) {
        writer_.terms.store(member);
        continue;
      }
      Value* term = writer_.terms.value(member.operands[0]);
      build_.location = member.location;
      if (is_compensated(member)) {
        add_compensated(*total, *excess++, term);
      } else {
        *total = build_.apply(member.combiner, {*total, term});
      }
      ++total;
    }
    return values;
  }

  /// Kahan's summation.
  void add_compensated(Value*& total, Value*& excess, Value* term) const {
    Value* corrected = build_.sub(term, excess);
    Value* next = build_.add(total, corrected);
    Value* rounding = build_.sub(build_.sub(next, total), corrected);
    // An infinite total would otherwise turn into a NaN.
    Value* infinity = build_.floating(term->type, std::numeric_limits<double>::infinity());
    Value* is_finite = build_.less(build_.apply(Opcode::Abs, {rounding}), infinity);
    excess = build_.select(is_finite, rounding, build_.zero(term->type));
    total = next;
  }

  Value* meet(Opcode opcode, Values operands) const {
    const ir::Type type = operands[0]->type;
    return build_.append(opcode, std::move(operands), {type})->result();
  }

  Value* combine_team(const Definition& reduction, Value* own) const {
    const schedules::gpu::Digit team = layout_.team;
    if (team.count == 1) return own;
    build_.location = reduction.location;
    const Collectives ops = collectives_of(reduction.combiner);
    Value* total = build_.cast(own, exchanged_type(reduction));
    if (is_whole_program(team, writer_.threads)) {
      total = meet(ops.group, {total});
    } else {
      total = combine_groups(ops.pair, combine_lanes(ops, total));
    }
    return build_.cast(total, own->type.scalar);
  }

  Value* combine_lanes(const Collectives& ops, Value* total) const {
    const schedules::gpu::Digit team = layout_.team;
    if (team.stride == 1 && team.count >= kSimdGroupSize) return meet(ops.simd, {total});
    for (int apart = team.stride; apart < std::min(team.end(), kSimdGroupSize); apart *= 2) {
      total = build_.apply(ops.pair,
                           {total, meet(Opcode::SimdShuffleXor, {total, build_.integer(apart)})});
    }
    return total;
  }

  Value* combine_groups(Opcode combiner, Value* total) const {
    const schedules::gpu::Digit groups = across_groups(layout_.team);
    if (groups.count == 1) return total;
    Value* scratch = writer_.scratch.at(total->type.scalar);
    build_.store(scratch, writer_.thread(), total);
    writer_.barrier();
    Value* first = build_.mod(writer_.thread(), build_.integer(groups.stride));
    if (groups.end() < writer_.threads) {
      Value* team = writer_.digit({groups.end(), writer_.threads / groups.end()});
      first = build_.add(first, build_.mul(team, build_.integer(groups.end())));
    }
    Values parts;
    for (int offset = 0; offset < groups.end(); offset += groups.stride) {
      parts.push_back(build_.load(scratch, build_.add(first, build_.integer(offset))));
    }
    writer_.barrier();
    for (int half = groups.count / 2; half > 0; half /= 2) {
      for (int at = 0; at < half; ++at) {
        parts[at] = build_.apply(combiner, {parts[at], parts[at + half]});
      }
    }
    return parts[0];
  }

  const NestWriter& writer_;
  ir::Builder& build_;
  const Nest& nest_;
  const ThreadLayout& layout_;
  std::vector<const Definition*> reductions_;
  bool is_long_ = false;
};

}  // namespace

std::set<Scalar> reduction_scratch(const Nest& nest, const ThreadLayout& layout, int threads) {
  std::set<Scalar> types;
  if (is_whole_program(layout.team, threads) || across_groups(layout.team).count == 1) return types;
  for (const Definition& member : nest.members) {
    if (member.is_reduction()) types.insert(exchanged_type(member));
  }
  return types;
}

void emit_reduction(const NestWriter& writer, const Nest& nest, const ThreadLayout& layout) {
  ReductionEmitter(writer, nest, layout).run();
}

}  // namespace lanewise::fusion::gpu
