// The builder that passes use.
#pragma once

#include <memory>

#include "ir/builder.h"

namespace lanewise::ir {

/// Applies exact algebraic identities, reuses an equal op that is in scope, and places each pure op
/// outside the loops that it does not depend on.
class Simplifier : public ir::Builder {
 public:
  explicit Simplifier(ir::Function& function);
  ~Simplifier() override;

  using Builder::make;
  ir::Value* make(ir::Opcode opcode, ir::Type type, ir::Values operands,
                  ir::Numbers numbers) override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lanewise::ir
