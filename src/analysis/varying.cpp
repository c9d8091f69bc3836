#include "analysis/varying.h"

#include <algorithm>

#include "analysis/uniformity.h"

namespace lanewise::analysis {

using namespace ir;
using enum Opcode;

Varying::Varying(const Op& loop) : everything_(analysis::may_spin(loop)) {
  for (const Value* argument : loop.body().arguments) mark(argument);
  for (std::size_t known = 0; known != values_.size();) {
    known = values_.size();
    visit(loop.body());
  }
}

// A matrix belongs to its whole SIMD group.
void Varying::mark(const Value* value) {
  if (!value->type.is_matrix()) values_.insert(value);
}

void Varying::visit(const Region& region) {
  for (const Op* op : region.ops) {
    if (!op->regions.empty()) {
      visit_control(*op);
    } else if (everything_ || op->has(kAtomic) || op->form() == Form::Array ||
               op->form() == Form::Exchange ||
               (op->form() != Form::Collective &&
                std::ranges::any_of(op->operands, std::ref(*this)))) {
      for (const Value* result : op->results) mark(result);
    }
  }
}

void Varying::visit_control(const Op& op) {
  const Varying& varies = *this;
  if (op.is(For) && (varies(op.start()) || varies(op.step()))) mark(op.body().arguments[0]);
  for (const Region* region : op.regions) visit(*region);
  const bool diverges = op.is(While) ? varies(op.regions[0]->yields[0])
                        : op.is(If)  ? varies(op.operands[0])
                                     : varies(op.start()) || varies(op.stop()) || varies(op.step());
  for (std::size_t at = 0; at < op.results.size(); ++at) {
    const Value* other = op.is(If) ? op.regions[0]->yields[at] : op.initial()[at];
    const bool differs = everything_ || varies(other) || varies(op.body().yields[at]);
    if (differs || diverges) mark(op.results[at]);
    if (!differs || op.is(If)) continue;
    for (const Region* region : op.regions) mark(region->carried()[at]);
  }
}

}  // namespace lanewise::analysis
