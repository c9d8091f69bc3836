// What a store to a shared array has left in an element, worked out by the thread that reads it.
#pragma once

#include <optional>
#include <vector>

#include "ir/rewriter.h"
#include "passes/cpu/thread_arithmetic.h"

namespace lanewise::passes::cpu {

/// An op, with the regions that hold it from the function's body inward.
struct NestedOp {
  const ir::Op* op;
  std::vector<const ir::Region*> path;
};

/// A value as a masked load: an element of `tensor`, converted, where `mask` holds, and else
/// `other`.
struct Copy {
  ir::Value* mask = nullptr;
  ir::Value* tensor = nullptr;  ///< Null if the mask never holds.
  ir::Value* index = nullptr;
  ir::Value* other = nullptr;  ///< Null if the mask always holds.
};

/// Empty if the two read different tensors.
std::optional<Copy> choose_copy(ir::Builder& build, ir::Value* condition, const Copy& if_true,
                                const Copy& if_false);

struct StoredElement {
  ir::Value* is_stored;  ///< Whether some thread and iteration of the store meets the element.
  Copy copy;
};

/// Solves the store's index for its thread, and for its loops below the first `shared` regions of
/// its path, and builds its conditions and its value again for those. `reader` knows the indices
/// of the other loops. Empty if there may be several solutions, or if the value is no mere copy.
std::optional<StoredElement> find_stored_element(ThreadArithmetic& arithmetic,
                                                 const ir::Rewriter& reader, const NestedOp& store,
                                                 std::size_t shared, ir::Value* element);

}  // namespace lanewise::passes::cpu
