// What a launch asks of PyTorch about its tensors. Nothing here imports PyTorch: if the user has
// not, there is no such tensor.
#pragma once

#include "calls/torch_functions.h"
#include "interpreter/casters.h"
#include "runtime/view.h"
#include "support/scopes.h"

namespace lanewise::interpreter::torch {

/// Members of the hooks that need PyTorch, and so are asked for only once one of its tensors is
/// seen.
inline constinit Lazy helpers(hooks, "torch");
inline constinit Lazy graph_helpers(hooks, "torch_graph");
inline constinit Lazy is_of_leaf(graph_helpers, "is_of_leaf");

/// `description` is None, or names a class whose elements are not simply what is in its memory.
void refuse_hidden_meaning(nb::handle description);

bool is_tensor(nb::handle object);

/// Fills `view`. Gives the DLPack capsule if one was needed, and otherwise null. Throws
/// `UnsuitableArray`, and refuses a tensor that carries a tangent or belongs to a transform.
nb::object read_tensor(nb::handle tensor, runtime::View& view);

/// See `calls::TorchFunctions`. It is quicker than asking `TorchStorage`.
bool is_unmoved(nb::handle tensor, const runtime::View& view, int item_bytes);

/// Where a tensor begins, and how large its storage is.
calls::TorchFunctions::Place find_place(nb::handle tensor);

/// Whether this thread is outside both PyTorch's `no_grad` and ours.
bool records_gradients();
/// The tensor may be null.
bool requires_gradient(nb::handle tensor);

/// Tells autograd that a tensor has been changed in place.
void bump_version(nb::handle tensor);

/// Within a function under `torch.compile`, Dynamo would compile the Python that the core calls as
/// if it were the user's model. While this lives, it does not.
class WithoutDynamo : Immovable {
 public:
  WithoutDynamo();
  ~WithoutDynamo();

 private:
  nb::object callback_;
};

}  // namespace lanewise::interpreter::torch
