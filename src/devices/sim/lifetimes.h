// Where each result is last needed, so that long blocks can share registers.
#pragma once

#include <unordered_map>
#include <vector>

#include "ir/function.h"

namespace lanewise::devices::sim {

class Lifetimes {
 public:
  explicit Lifetimes(const ir::Function& function);

  /// False if only pure ops whose own results do not matter use the value.
  bool matters(const ir::Value* value) const { return matters_[value->id]; }
  /// The results of `op`'s region that neither a later op nor the region's yield needs.
  std::span<const ir::Value* const> ending_at(const ir::Op& op) const;

 private:
  void visit(const ir::Region& region);
  void use(const ir::Value* value);
  void find_what_matters(const ir::Region& region);

  std::vector<bool> matters_;
  std::vector<const ir::Op*> last_user_;
  /// The op being visited in each open region, or null at its yield.
  std::unordered_map<const ir::Region*, const ir::Op*> current_;
  std::unordered_map<const ir::Op*, std::vector<const ir::Value*>> ending_;
};

}  // namespace lanewise::devices::sim
