// Keeps other libraries' memory where it is. A reference does not: NumPy's `resize` and PyTorch's
// `resize_` and `share_memory_` free the memory of an array that is still alive.
//
// Use all of it with the GIL. A pin may be dropped on any thread.
#pragma once

#include "interpreter/casters.h"
#include "runtime/command.h"

namespace lanewise::interpreter {

using runtime::Pin;
using runtime::Pins;

Pin pin_numpy(nb::handle array);

/// A `torch.UntypedStorage`.
class TorchStorage {
 public:
  explicit TorchStorage(nb::handle tensor);

  nb::handle object() const { return object_; }
  /// Whether its memory, as it is now, has all of these elements.
  bool holds(const runtime::View& view) const;
  /// Until the pin has gone, PyTorch refuses to resize the storage. It may still move it to shared
  /// memory, but the old memory then stays.
  Pin pin() const;

 private:
  nb::object object_;
};

/// What a Tensor holds of the PyTorch tensor whose memory it shares.
struct Loan {
  /// The result may be dropped on any thread.
  static std::shared_ptr<const Loan> of(nb::handle lender, bool is_parameter);

  /// A detached one, which has the lender's version and is never given other storage.
  nb::object tensor;
  TorchStorage storage;
  Pin pin;
  nb::object parameter;  ///< The lender, if it is a Parameter that the user has not detached.
};

}  // namespace lanewise::interpreter
