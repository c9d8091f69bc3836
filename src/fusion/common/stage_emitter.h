// From a group's nests to a kernel: the loops over tiles and repeats, which all devices share.
#pragma once

#include "fusion/common/term_emitter.h"
#include "ir/simplifier.h"

namespace lanewise::fusion::inline common {

class StageEmitter {
 public:
  StageEmitter(MiddleForm& form, const Group& group, PrivateRoom room);
  virtual ~StageEmitter() = default;

  /// Adds the stage to the form's plan.
  void run();

 protected:
  virtual void emit_nest(const Nest& nest) = 0;
  /// Makes what each thread of a program has stored so far visible to the others.
  virtual void synchronize() {}

  MiddleForm& form_;
  const Group& group_;
  std::shared_ptr<ir::Function> function_;
  ir::Simplifier build_;
  Stage stage_;
  StageMemory memory_;
  TermEmitter terms_;

 private:
  /// The nests share their first `depth` repeats.
  void emit_nests(std::span<const Nest> nests, std::size_t depth);
  void emit_with_shortcut(const Nest& nest);
  /// A loop in which all threads finish each iteration before any begins the next.
  void in_order(ir::Value* first, ir::Value* stop, ir::Value* step,
                const std::function<void(ir::Value*)>& body);
};

}  // namespace lanewise::fusion::inline common
