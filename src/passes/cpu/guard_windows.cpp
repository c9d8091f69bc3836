#include "passes/cpu/guard_windows.h"

#include "analysis/affine.h"
#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

/// A longer loop may fill the lanes itself, which guards would only hinder.
constexpr std::int64_t kLongestWindow = 9;

/// Each way to read a value as one that is clamped, and its clamp.
std::vector<std::pair<Value*, Value*>> readings(Value* value, Opcode clamp) {
  const Op* op = made_by(value, clamp);
  if (op == nullptr) return {{value, nullptr}};
  return {{op->operands[0], op->operands[1]}, {op->operands[1], op->operands[0]}};
}

std::optional<Window> short_window(const Op& op) {
  const std::optional<Window> window = find_window(op);
  const bool fits = window && constant_integer(op.step()) == 1 && window->length > 0 &&
                    window->length <= kLongestWindow &&
                    (window->low != nullptr || window->high != nullptr);
  return fits ? window : std::nullopt;
}

class Guarder : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(const Op& op) override {
    const std::optional<Window> window = short_window(op);
    if (!window) return copy(op);
    Value* first = lookup(window->first);
    const auto body = [&](Value* offset, const Values& carried) {
      Value* index = build.add(first, offset);
      // A stop that wraps leaves no iterations.
      Value* runs = build.less_equal(first, build.integer(INT64_MAX - window->length));
      if (window->low != nullptr)
        runs = build.bit_and(runs, build.less_equal(lookup(window->low), index));
      if (window->high != nullptr)
        runs = build.bit_and(runs, build.less(index, lookup(window->high)));
      Values arguments = carried;
      arguments.insert(arguments.begin(), index);
      return build.branch(
          runs, [&] { return inline_region(op.body(), arguments); }, [&] { return carried; });
    };
    bind(op.results, build.for_loop(build.integer(0), build.integer(window->length), op.step(),
                                    lookup(op.initial()), body));
  }
};

}  // namespace

std::optional<Window> find_window(const Op& loop) {
  if (!loop.is(For) || loop.loop_kind() != LoopKind::Sequential) return std::nullopt;
  analysis::AffineValues values;
  for (const auto& [first, low] : readings(loop.start(), Max)) {
    for (const auto& [stop, high] : readings(loop.stop(), Min)) {
      const analysis::Affine length = values.of(stop) - values.of(first);
      if (length.terms.empty() && !first->is_constant)
        return Window{first, length.constant, low, high};
    }
  }
  return std::nullopt;
}

void guard_windows(Function& function) {
  if (!contains(*function.body, [](const Op& op) { return short_window(op).has_value(); })) return;
  Simplifier builder(function);
  Guarder(builder).run();
}

}  // namespace lanewise::passes::cpu
