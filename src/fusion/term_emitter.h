// Sizes and terms as scalar ops of the loop IR.
#pragma once

#include <unordered_map>

#include "fusion/stage_memory.h"

namespace lanewise::array {

class TermEmitter {
 public:
  TermEmitter(const Graph& graph, const Program& program, ir::Builder& build, StageMemory& memory)
      : graph_(graph), program_(program), build_(build), memory_(memory) {}

  /// Gives a symbol or a variable its value from here on. A constant is ignored.
  void bind(const Size& leaf, ir::Value* value);
  ir::Value* size(const Size& size);

  /// Runs `emit`, and then forgets the values that it made, which its region will not outlive.
  template <typename Emit>
  auto scoped(const Emit& emit) {
    const Scope scope(*this);
    return emit();
  }

  /// Starts on definitions that run together, and whose loads of other memory may move freely.
  void begin_nest(const Nest& nest);
  /// Emits the loads that mention none of `unbound`, so that the loops within need not.
  void hoist_loads(const Nest& nest, std::span<const Size> unbound);

  /// `accumulated` is what the definition's fold or product came to.
  ir::Value* value(const Term* term, ir::Value* accumulated = nullptr);
  void store(const Definition& definition, ir::Value* accumulated = nullptr);

 private:
  using Element = std::pair<int, Index>;
  using Known = std::unordered_map<const Term*, ir::Value*>;

  class Scope {
   public:
    explicit Scope(TermEmitter& emitter) : emitter_(emitter), elements_(emitter.elements_) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { emitter_.elements_ = std::move(elements_); }

   private:
    TermEmitter& emitter_;
    std::map<Element, ir::Value*> elements_;
  };

  ir::Value* atom(const Atom& atom);
  ir::Value* emit(const Term* term, Known& known);
  ir::Value* compute(const Term& term, Known& known);
  ir::Value* load(const Term& term);
  ir::Value* gather(const Term& term, Known& known);
  ir::Values address(int memory, const Index& index, ir::Value* value);

  const Graph& graph_;
  const Program& program_;
  ir::Builder& build_;
  StageMemory& memory_;
  std::map<std::pair<Atom::Kind, int>, ir::Value*> leaves_;
  /// The elements that have been loaded or stored, and still hold these values.
  std::map<Element, ir::Value*> elements_;
  std::set<int> written_;
  ir::Value* accumulated_ = nullptr;
};

}  // namespace lanewise::array
