#include "fusion/gpu/writer.h"

namespace lanewise::array::gpu {

using ir::Value;
using ir::Values;

Value* Writer::thread() const {
  return threads == 1 ? build.integer(0) : build.query(ir::Opcode::LocalId, 0);
}

Value* Writer::digit(Digit digit) const {
  if (digit.count == 1) return build.integer(0);
  Value* high = build.floor_div(thread(), build.integer(digit.stride));
  return digit.end() == threads ? high : build.mod(high, build.integer(digit.count));
}

Value* Writer::is_used(const Layout& layout) const {
  if (layout.used == threads) return build.boolean(true);
  return build.less(thread(), build.integer(layout.used));
}

void Writer::barrier() const {
  const std::vector<ir::Op*>& ops = build.region->ops;
  const bool have_just_met = !ops.empty() && ops.back()->is(ir::Opcode::Barrier);
  if (threads > 1 && !have_just_met) build.append(ir::Opcode::Barrier, {});
}

Value* Writer::is_inside(Value* index, const Size& variable, std::int64_t step) const {
  const Size& extent = extent_of(variable);
  const bool is_even = is_below(0, extent) && exact_quotient(extent, step);
  return is_even ? build.boolean(true) : build.less(index, terms.size(extent));
}

Values Writer::share(std::span<const SharedLoop> loops, const Values& initial,
                     const Body& body) const {
  if (loops.empty()) return terms.scoped([&] { return body(initial); });
  const SharedLoop& loop = loops[0];
  const auto iteration = [&](Value* index, const Values& carried) {
    terms.bind(loop.variable, index);
    return share(loops.subspan(1), carried, body);
  };
  Value* first = digit(loop.digit);
  if (loop.is_one_step) {
    return build.branch(
        is_inside(first, loop.variable, loop.digit.count),
        [&] { return iteration(first, initial); }, [&] { return initial; });
  }
  return build.for_loop(first, terms.size(extent_of(loop.variable)),
                        build.integer(loop.digit.count), initial, iteration);
}

void Writer::in_steps(const Size& variable, std::int64_t step, bool is_one_step,
                      const std::function<void(Value*)>& body) const {
  if (is_one_step) return body(build.integer(0));
  const auto iteration = [&](Value* first, const Values&) {
    body(first);
    return Values{};
  };
  build.for_loop(build.integer(0), terms.size(extent_of(variable)), build.integer(step), {},
                 iteration);
}

}  // namespace lanewise::array::gpu
