#include "runtime/saved_tensor.h"

namespace lanewise::runtime {

SavedTensor::SavedTensor(const Tensor& tensor)
    : original_(tensor.detached()), stamp_(*tensor.base().allocation) {
  if (tensor.base().allocation->is_borrowed) {
    // Nothing watches it, so its owner can have it back.
    original_ = Tensor::copy_of(tensor.device(), tensor.view());
  } else if (tensor.base().allocation->is_exposed) {
    keep_copy();
  } else {
    stamp_.add_listener(*this);
  }
}

SavedTensor::SavedTensor(Device& device, const View& elements)
    : original_(Tensor::copy_of(device, elements)) {}

SavedTensor::~SavedTensor() {
  stamp_.remove_listener(*this);
}

void SavedTensor::keep_copy() {
  if (!copy_ && is_current()) copy_ = Tensor::copy_of(original_.device(), original_.view());
}

}  // namespace lanewise::runtime
