#include "passes/cpu/vectorizer/neighbours.h"

#include <algorithm>

#include "ir/constant.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;

std::pair<Value*, std::int64_t> split_constant(Value* index) {
  const Op* sum = made_by(index, Opcode::Add);
  const std::int64_t constant = sum != nullptr ? constant_integer(sum->operands[1]).value_or(0) : 0;
  if (constant == 0 || constant != static_cast<std::int32_t>(constant)) return {index, 0};
  return {sum->operands[0], constant};
}

Neighbours find_neighbours(const Op& load, std::ptrdiff_t radius,
                           const std::function<bool(const Op&)>& ends_search) {
  const std::vector<Op*>& ops = load.result()->region->ops;
  const std::ptrdiff_t here = std::ranges::find(ops, &load) - ops.begin();
  const auto [base, offset] = split_constant(load.index());
  Neighbours found;
  const std::ptrdiff_t end = std::min(here + radius, std::ssize(ops));
  for (std::ptrdiff_t at = std::max<std::ptrdiff_t>(here - radius, 0); at < end; ++at) {
    const Op& other = *ops[at];
    const bool is_later = at > here;
    // A later load may never happen, if something before it can fail.
    if (is_later && (other.has(kEffect) || !other.regions.empty())) break;
    if (is_later && ends_search && ends_search(other)) break;
    if (!other.is(Opcode::Load) || other.buffer() != load.buffer() || !is_true(other.mask())) {
      continue;
    }
    const auto [other_base, other_offset] = split_constant(other.index());
    if (other_base != base) continue;
    found.distances.insert(other_offset - offset);
    if (is_later) found.later.emplace_back(&other, other_offset - offset);
  }
  return found;
}

}  // namespace lanewise::passes::cpu::vectorizer
