#pragma once

#include <functional>
#include <vector>

#include "ir/function.h"

namespace lanewise::emit::c_family {

/// Decides which results are written where they are used, and need no variable: those with one use,
/// in their own region, that nothing in between can change.
class Inlining {
 public:
  /// Empty if the user gave the op's result no name.
  using NameOf = std::function<std::string(const ir::Op& op)>;

  Inlining(const ir::Function& function, const NameOf& name_of);

  bool is_inlined(const ir::Value* value) const { return facts_[value->id].is_inlined; }
  bool is_used(const ir::Value* value) const { return facts_[value->id].uses != 0; }
  /// The user's variable that holds the value, if any.
  const std::string& name(const ir::Value* value) const { return facts_[value->id].name; }

 private:
  struct Facts {
    int uses = 0;
    bool is_inlined = false;
    /// Whether it is only a step towards another result of the same expression.
    bool is_part = false;
    std::string name;
  };

  void plan(const ir::Region& region, const NameOf& name_of);

  std::vector<Facts> facts_;
};

}  // namespace lanewise::emit::c_family
