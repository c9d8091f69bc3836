#include "passes/math/expand_math.h"

#include <algorithm>
#include <map>
#include <span>
#include <unordered_map>
#include <utility>

#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "passes/math/error_function.h"
#include "passes/math/exponential.h"
#include "passes/math/inverse_trigonometric.h"
#include "passes/math/logarithm.h"
#include "passes/math/power.h"
#include "passes/math/remainder.h"
#include "passes/math/software_fma.h"
#include "passes/math/trigonometric.h"

namespace lanewise::passes::math {
namespace {

using enum ir::Opcode;

bool needs_expanding(const ir::Op& op, const Target& target) {
  if (op.is(FloorDiv) || op.is(Mod)) return ir::is_float(op.result()->type.scalar);
  return op.has(ir::kMath) || (op.is(Fma) && !target.has_fma);
}

/// More chains than this would not stay in registers.
constexpr int kLongestRun = 8;

/// Sorts ops by the longest chain of them that each waits for, so operands still come first.
void sort_by_depth(std::span<ir::Op*> ops) {
  std::unordered_map<const ir::Op*, int> depths;
  for (const ir::Op* op : ops) {
    int depth = 0;
    for (const ir::Value* operand : op->operands) {
      const auto found = depths.find(operand->producer);
      if (found != depths.end()) depth = std::max(depth, found->second + 1);
    }
    depths[op] = depth;
  }
  std::ranges::stable_sort(ops, {}, [&](const ir::Op* op) { return depths.at(op); });
}

class MathExpander : public ir::Rewriter {
 public:
  MathExpander(ir::Builder& builder, const Target& target) : Rewriter(builder), target_(target) {}

 private:
  /// Neighbouring ops of one kind, and where their expansions begin.
  struct Run {
    ir::Opcode opcode = Exit;
    ir::Region* region = nullptr;
    std::size_t start = 0;
    int length = 0;
  };

  void rewrite(const ir::Op& op) override {
    if (!needs_expanding(op, target_)) {
      run_ = {};
      copy(op);
      return;
    }
    if (!op.is(run_.opcode) || run_.region != build.region || run_.length == kLongestRun) {
      run_ = {op.opcode, build.region, build.region->ops.size()};
    }
    math::Exprs operands;
    for (ir::Value* operand : op.operands) operands.emplace_back(build, target_, lookup(operand));
    bind(op.result(), expand(op.opcode, operands).value());
    if (++run_.length > 1) interleave_run();
  }

  /// An expansion is one long chain, and a core looks too few instructions ahead to overlap four.
  void interleave_run() {
    const std::span ops = std::span(run_.region->ops).subspan(run_.start);
    const auto is_pure = [](const ir::Op* op) { return op->has(ir::kPure); };
    if (std::ranges::all_of(ops, is_pure)) sort_by_depth(ops);
  }

  math::Expr expand(ir::Opcode opcode, const math::Exprs& operands) {
    const math::Expr x = operands[0];
    switch (opcode) {
      case Exp: return math::exp(x);
      case Exp2: return math::exp2(x);
      case Log: return math::log(x);
      case Log2: return math::log2(x);
      case Log10: return math::log10(x);
      case Rsqrt: return math::rsqrt(x);
      case Pow: return math::pow(x, operands[1]);
      case Sin: return math::sin(angle_of(x));
      case Cos: return math::cos(angle_of(x));
      case Tan: return math::tan(angle_of(x));
      case Asin: return math::asin(x);
      case Acos: return math::acos(x);
      case Atan: return math::atan(x);
      case Atan2: return math::atan2(x, operands[1]);
      case Sinh: return math::sinh(x);
      case Cosh: return math::cosh(x);
      case Tanh: return math::tanh(x);
      case Erf: return math::erf(x);
      case Sigmoid: return math::sigmoid(x);
      case Fmod: return math::fmod(x, operands[1]);
      case Mod: return math::floor_mod(x, operands[1]);
      case FloorDiv: return math::floor_div(x, operands[1]);
      case Fma: return math::software_fma(x, operands[1], operands[2]);
      default: throw InternalError("a math op has no expansion");
    }
  }

  /// A sine and cosine of one angle share its reduction. That holds a branch, which the simplifier
  /// would not reuse.
  math::Angle angle_of(math::Expr radians) {
    const std::pair key{build.region, radians.value()};
    if (!angles_.contains(key)) angles_.emplace(key, math::reduce_angle(radians));
    return angles_.at(key);
  }

  const Target& target_;
  Run run_;
  std::map<std::pair<ir::Region*, ir::Value*>, math::Angle> angles_;
};

}  // namespace

void expand_math(ir::Function& function, const Target& target) {
  const auto is_wanted = [&](const ir::Op& op) { return needs_expanding(op, target); };
  if (!ir::contains(*function.body, is_wanted)) return;
  ir::Simplifier simplifier(function);
  MathExpander(simplifier, target).run();
}

}  // namespace lanewise::passes::math
