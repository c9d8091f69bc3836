#pragma once

#include "ir/builder.h"
#include "passes/common/pass.h"

namespace lanewise::passes::cpu {

/// After vectorising, unrolls a scalar independent loop and fuses the copies of its inner loops,
/// where those load or compute the same things, as the rows of a matrix product do. Each
/// iteration's own arithmetic is unchanged.
void unroll_and_jam(ir::Function& function, Context& context);

/// How many iterations of a loop are best run at once.
struct JamPlan {
  int rows = 1;
  double share = 1;  ///< What each then costs, against one alone.
};
/// The rows of a column of programs read their own operands by broadcasts, so more of them fit.
/// It builds trials with `builder`, outside the function's body.
JamPlan plan_jam(const ir::Op& loop, const Target& target, bool is_column, ir::Builder& builder);

}  // namespace lanewise::passes::cpu
