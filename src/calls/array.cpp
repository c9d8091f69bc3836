#include "calls/array.h"

#include "support/text.h"

namespace lanewise::calls {

void Array::reinterpret(ir::Scalar dtype) {
  if (view_->dtype == dtype) return;
  if (view_ != &foreign_view_) foreign_view_ = *view_;
  view_ = &foreign_view_;
  runtime::reinterpret(foreign_view_, dtype);
}

void Array::check_place() const {
  if (!may_move() || is_in_place()) return;
  if (is_loan()) {
    throw Error(ErrorKind::Launch, "PyTorch has moved the storage whose memory this Tensor shared",
                {}, "Share it again, with lw.from_dlpack.");
  }
  throw Error(ErrorKind::Launch,
              "an array's elements lie outside its memory, which has been resized, freed or moved",
              {}, "Give the array its memory before the call, and leave it there until the end.");
}

runtime::Pin Array::owner() const {
  if (!is_torch()) return pin();
  check_place();
  return hold(false);
}

runtime::Pin Array::pin() const {
  runtime::Pin pin = tensor_ != nullptr ? tensor_->owner() : hold(true);
  check_place();
  return pin;
}

void add_operand(runtime::Command& command, const Array& array, bool is_written) {
  command.launch.owners.push_back(array.owner());
  if (array.has_torch_memory()) command.foreign_tensors.push_back(array.as_foreign(is_written));
}

void refuse_argument(const std::string& parameter, const runtime::UnsuitableArray& why) {
  const std::string cause = concat("parameter '", parameter, "' ", why.what());
  if (dynamic_cast<const runtime::MisalignedArray*>(&why) != nullptr)
    throw MisalignedArgument(cause);
  throw Error(ErrorKind::Launch, cause);
}

}  // namespace lanewise::calls
