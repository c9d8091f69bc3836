#include "fusion/gpu/nest_writer.h"

namespace lanewise::fusion::gpu {

using ir::Value;
using ir::Values;

Value* NestWriter::is_used(const ThreadLayout& layout) const {
  if (layout.used == threads) return build.boolean(true);
  return build.less(thread(), build.integer(layout.used));
}

Value* NestWriter::is_inside(Value* index, const Size& variable, std::int64_t step) const {
  const Size& extent = extent_of(variable);
  const bool is_even = is_below(0, extent) && exact_quotient(extent, step);
  return is_even ? build.boolean(true) : build.less(index, terms.size(extent));
}

Values NestWriter::share(std::span<const SharedLoop> loops, const Values& initial,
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

}  // namespace lanewise::fusion::gpu
