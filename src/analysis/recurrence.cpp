#include "analysis/recurrence.h"

#include <algorithm>
#include <set>

#include "ir/constant.h"

namespace lanewise::analysis {

using namespace ir;
using enum Opcode;

namespace {

enum class Path : std::uint8_t { Plain, Growing, Halved };

bool divides(const Op& op) {
  return op.is(Shr) || op.is(FloorDiv) || op.is(TruncDiv);
}

Path through(const Op& op, Path path) {
  if (path == Path::Halved || divides(op) || ends_of_midpoint(op)) return Path::Halved;
  return op.is(Add) || op.is(Sub) || op.is(Mul) || op.is(Shl) || op.is_loop() ? Path::Growing
                                                                              : path;
}

}  // namespace

std::optional<std::array<const Value*, 2>> ends_of_midpoint(const Op& op) {
  if (!op.is(Add) || op.result()->type != kInt) return std::nullopt;
  for (const std::size_t side : {0, 1}) {
    const Op* half = op.operands[side]->producer;
    if (half == nullptr || !(half->is(Shr) || half->is(FloorDiv)) ||
        constant_integer(half->operands[1]) != (half->is(Shr) ? 1 : 2)) {
      continue;
    }
    const Op* gap = made_by(half->operands[0], Sub);
    if (gap != nullptr && gap->operands[1] == op.operands[1 - side])
      return {{gap->operands[1], gap->operands[0]}};
  }
  return std::nullopt;
}

Recurrence find_recurrence(const Op& loop, std::size_t position) {
  const Region& body = loop.body();
  Recurrence found;
  std::set<std::pair<const Value*, Path>> seen;
  std::vector<std::pair<const Value*, Path>> pending{{body.yields[position], Path::Plain}};
  while (!pending.empty()) {
    const auto [value, path] = pending.back();
    pending.pop_back();
    if (!is_integer(value->type.scalar) || !is_defined_in(value, body) ||
        !seen.emplace(value, path).second) {
      continue;
    }
    if (const std::size_t source = position_in(body.carried(), value);
        source < loop.results.size()) {
      found.sources.push_back(source);
      found.grows |= path == Path::Growing && source == position;
    }
    const Op* op = value->producer;
    if (op == nullptr || op->form() == Form::Access) continue;
    found.wraps |= op->is(And) || op->is(Mod) || op->is(TruncRem);
    const std::size_t result = position_in(op->results, value);
    if (op->is(If)) {
      for (const Region* side : op->regions) pending.emplace_back(side->yields[result], path);
    } else if (op->is_loop()) {
      pending.emplace_back(op->initial()[result], through(*op, path));
    } else {
      for (const Value* used : op->operands) pending.emplace_back(used, through(*op, path));
    }
  }
  return found;
}

}  // namespace lanewise::analysis
