// Sizes and terms as scalar ops of the loop IR.
#pragma once

#include <unordered_map>

#include "fusion/common/stage_memory.h"
#include "fusion/common/tiles.h"
#include "schedules/matmul.h"
#include "support/scopes.h"

namespace lanewise::fusion::inline common {

class TermEmitter {
 public:
  TermEmitter(const MiddleForm& form, ir::Builder& build, StageMemory& memory)
      : form_(form), build_(build), memory_(memory) {}

  /// Gives a symbol or a variable its value from here on. A constant is ignored.
  void bind(const Size& leaf, ir::Value* value);
  ir::Value* size(const Size& size);

  /// Runs `emit`, and then forgets the values that it made, which its region will not outlive.
  template <typename Emit>
  auto scoped(const Emit& emit) {
    const SaveAndRestore scope(elements_, elements_);
    return emit();
  }

  /// Starts on definitions that run together, and whose loads of other memory may move freely.
  void begin_nest(const Nest& nest);
  /// Emits the loads that mention none of `unbound`, so that the loops within need not.
  void hoist_loads(const Nest& nest, std::span<const Size> unbound);

  /// `accumulated` is what the definition's reduction or product came to.
  ir::Value* value(const Term* term, ir::Value* accumulated = nullptr);
  void store(const Definition& definition, ir::Value* accumulated = nullptr);
  /// What the totals of the nest's reductions start as.
  ir::Values initial_totals(const Nest& nest);
  /// The result refers to its arguments.
  schedules::MatmulElements elements_of(const Definition& product, const ProductAxes& axes);

 private:
  using Element = std::pair<int, Index>;
  using Known = std::unordered_map<const Term*, ir::Value*>;

  ir::Value* atom(const Atom& atom);
  ir::Value* emit(const Term* term, Known& known);
  ir::Value* compute(const Term& term, Known& known);
  ir::Value* load(const Term& term);
  ir::Value* gather(const Term& term, Known& known);
  ir::Values address(int memory, const Index& index, ir::Value* value);

  const MiddleForm& form_;
  ir::Builder& build_;
  StageMemory& memory_;
  std::map<std::pair<Atom::Kind, int>, ir::Value*> leaves_;
  /// The elements that have been loaded or stored, and still hold these values.
  std::map<Element, ir::Value*> elements_;
  std::set<int> written_;
  /// For each gather, whether its index was in range as it was last emitted.
  std::unordered_map<const Term*, ir::Value*> is_inside_;
  ir::Value* accumulated_ = nullptr;
};

}  // namespace lanewise::fusion::inline common
