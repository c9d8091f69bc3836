#include "passes/cpu/vectorizer/guards.h"

#include <algorithm>
#include <functional>

namespace lanewise::passes::cpu::vectorizer {
namespace {

using namespace ir;
using enum Opcode;

/// How many ops one condition, and how many conditions one loop, may take.
constexpr int kMaxOps = 96;
constexpr std::size_t kMaxGuards = 16;

class GuardFinder {
 public:
  GuardFinder(const Op& loop, const analysis::Uniformity& uniformity, const Interior& interior)
      : body_(loop.body()), uniformity_(uniformity), interior_(interior) {}

  Values run() {
    visit(body_);
    return guards_;
  }

 private:
  void visit(const Region& region) {
    for (const Op* op : region.ops) {
      if (op->form() == Form::Access) accept(op->mask());
      // If the other side holds a loop, it is no mere edge.
      const bool may_guard = op->is(If) && !contains(*op->regions[1], std::mem_fn(&Op::is_loop));
      if (may_guard && accept(op->operands[0])) visit(*op->regions[0]);
    }
  }

  bool accept(Value* condition) {
    if (std::ranges::count(guards_, condition) != 0) return true;
    budget_ = kMaxOps;
    if (uniformity_.varies(condition) && is_settled(condition)) return true;
    budget_ = kMaxOps;
    if (guards_.size() == kMaxGuards || !uniformity_.varies(condition) ||
        !is_edge_test(condition, true))
      return false;
    guards_.push_back(condition);
    return true;
  }

  bool is_settled(const Value* condition) {
    const Op* op = condition->producer;
    if (!uniformity_.varies(condition) || (op != nullptr && interior_.settles(*op))) return true;
    if (op == nullptr || --budget_ < 0 || !(op->is(Not) || op->is(And) || op->is(Or))) return false;
    return std::ranges::all_of(op->operands, [&](const Value* part) { return is_settled(part); });
  }

  bool is_edge_test(const Value* condition, bool holds) {
    if (!uniformity_.varies(condition)) return follows_from_index(condition);
    const Op* op = condition->producer;
    if (op == nullptr || --budget_ < 0) return false;
    if (op->is(Not)) return is_edge_test(op->operands[0], !holds);
    if (op->is(holds ? And : Or))
      return is_edge_test(op->operands[0], holds) && is_edge_test(op->operands[1], holds);
    const bool excludes_little = op->is(Lt) || op->is(Le) || op->is(holds ? Ne : Eq);
    return excludes_little && op->operands[0]->type == kInt && follows_from_index(condition);
  }

  bool follows_from_index(const Value* value) {
    if (value == body_.arguments[0] || !is_defined_in(value, body_)) return true;
    const Op* op = value->producer;
    if (op == nullptr || !op->has(kPure) || --budget_ < 0) return false;
    return std::ranges::all_of(op->operands,
                               [&](const Value* used) { return follows_from_index(used); });
  }

  const Region& body_;
  const analysis::Uniformity& uniformity_;
  const Interior& interior_;
  Values guards_;
  int budget_ = 0;
};

}  // namespace

Values find_guards(const Op& loop, const analysis::Uniformity& uniformity,
                   const Interior& interior) {
  return GuardFinder(loop, uniformity, interior).run();
}

}  // namespace lanewise::passes::cpu::vectorizer
