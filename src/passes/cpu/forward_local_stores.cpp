#include "passes/cpu/forward_local_stores.h"

#include <map>
#include <unordered_map>

#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

bool is_local_access(const Op& op) {
  return op.form() == Form::Access && made_by(op.buffer(), LocalArray) != nullptr;
}

/// The element that an unmasked load or store names, if it is a constant within the array.
std::optional<std::int64_t> fixed_place(const Op& op) {
  if (!(op.is(Load) || op.is(Store)) || !is_true(op.mask()) || op.value()->type.is_vector()) {
    return std::nullopt;
  }
  const std::int64_t place = constant_integer(op.index()).value_or(-1);
  return place >= 0 && place < op.buffer()->producer->numbers[0] ? std::optional(place)
                                                                 : std::nullopt;
}

class Forwarder : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(const Op& op) override {
    const auto place = is_local_access(op) ? fixed_place(op) : std::nullopt;
    if (!place) {
      forget_what_is_written(op);
    } else if (op.is(Store)) {
      stored_[op.buffer()][*place] = {lookup(op.value()), build.region};
    } else if (const auto [value, home] = stored_[op.buffer()][*place];
               value != nullptr && encloses(*home, build.region)) {
      return bind(op.result(), value);
    }
    copy(op);
    if (!op.regions.empty()) forget_what_is_written(op);
  }

  void forget_what_is_written(const Op& op) {
    contains(op, [&](const Op& inner) {
      if (inner.has(kWrites)) stored_.erase(inner.buffer());
      return false;
    });
  }

  struct Stored {
    Value* value = nullptr;
    const Region* home = nullptr;  ///< Of the store.
  };
  std::unordered_map<const Value*, std::map<std::int64_t, Stored>> stored_;
};

}  // namespace

void forward_local_stores(Function& function) {
  const auto may_gain = [](const Op& op) {
    return op.is(Load) && is_local_access(op) && fixed_place(op);
  };
  if (!contains(*function.body, may_gain)) return;
  Simplifier builder(function);
  Forwarder(builder).run();
}

}  // namespace lanewise::passes::cpu
