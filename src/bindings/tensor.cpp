// The native base of `lanewise.Tensor`.

#include <algorithm>

#include "bindings/arrays.h"
#include "bindings/dlpack.h"
#include "bindings/module.h"
#include "bindings/torch.h"
#include "devices/dlpack.h"
#include "devices/registry.h"
#include "runtime/host_access.h"
#include "runtime/recording.h"
#include "runtime/running.h"
#include "runtime/saved_tensor.h"
#include "runtime/transfer.h"

namespace lanewise::bindings {
namespace {

using runtime::Tensor;
using Shape = std::vector<std::int64_t>;

nb::object allocate(const Shape& shape, ir::Scalar dtype, const std::string& device, bool zeroed) {
  return wrap(allocate_tensor(devices::open(device), dtype, shape, zeroed));
}

nb::object copy_array(nb::handle object, const std::string& device_name) {
  runtime::Device& device = devices::open(device_name);
  Array array;
  const Pin pin = array.require(object, "a tensor").pin();
  await_source(array.view(), array.device(), device);
  return wrap(copy_to(device, array.view()));
}

/// Memory of a GPU's own stays on that device, whichever is named.
nb::object share_array(nb::handle object, const std::string& device_name, bool is_parameter) {
  runtime::Device& named = devices::open(device_name);
  Array array;
  array.require(object, "from_dlpack");
  runtime::Device& device = runtime::is_remote(array.view().address) ? *array.device() : named;
  if (array.tensor() != nullptr && array.device() == &device) return wrap(*array.tensor());
  if (const Tensor* tensor = array.tensor()) {
    return wrap(Tensor::borrow(device, tensor->handed_out(), array.owner(), tensor->loan()));
  }
  if (!array.is_torch()) return wrap(Tensor::borrow(device, array.view(), array.owner()));
  const std::shared_ptr<const Loan> loan = Loan::of(object, is_parameter);
  array.check_place();
  return wrap(Tensor::borrow(device, array.view(), loan, loan.get()));
}

void assign(const Tensor& self, nb::handle object) {
  Array array;
  const Pin pin = array.require(object, "a tensor").pin();
  await_source(array.view(), array.device(), self.device());
  check_host_access(self.view(), {.written = true});
  synchronize(self.device().queue());
  check_loan(self);
  if (const Loan* loan = loan_of(self)) torch::bump_version(loan->tensor);
  runtime::note_write(self.view());
  self.assign(array.view());
  note_host_fill(self);
}

void await_unmoved(const Tensor& tensor) {
  await_elements(tensor);
  check_loan(tensor);
}

/// `destination` is a new NumPy array with the tensor's shape and dtype.
void fetch(const Tensor& tensor, nb::handle destination) {
  Array array;
  array.require(destination, "a transfer");
  ensure(array.view().dtype == tensor.view().dtype &&
             std::ranges::equal(array.view().extents(), tensor.view().extents()),
         "a tensor is fetched into an array that is unlike it");
  await_unmoved(tensor);
  const runtime::Unlocked unlocked;
  runtime::transfer(array.view(), tensor.view());
}

void bind_views(nb::class_<Tensor>& tensor) {
  tensor.def("_slice",
             [](const Tensor& self, int axis, std::int64_t start, std::int64_t length,
                std::int64_t step) { return wrap(self.slice(axis, start, length, step)); });
  tensor.def("_squeeze", [](const Tensor& self, int axis) { return wrap(self.squeeze(axis)); });
  tensor.def("_unsqueeze", [](const Tensor& self, int axis) { return wrap(self.unsqueeze(axis)); });
  tensor.def("_permute", [](const Tensor& self, const std::vector<int>& axes) {
    return wrap(self.permute(axes));
  });
  tensor.def("_broadcast_to",
             [](const Tensor& self, const Shape& shape) { return wrap(self.broadcast_to(shape)); });
  tensor.def("_as_read_only", [](const Tensor& self) {
    runtime::View view = self.view();
    view.read_only = true;
    return wrap(self.with(view));
  });
  tensor.def("_is_same_view", [](const Tensor& self, const Tensor& other) {
    return &self.device() == &other.device() && has_same_elements(self.view(), other.view());
  });
  tensor.def("_reshape", [](const Tensor& self, const Shape& shape) {
    const std::optional<Tensor> view = self.reshape(shape);
    return view ? wrap(*view) : nb::none();
  });
}

}  // namespace

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor> tensor(module, "Tensor");
  tensor.def_prop_ro("shape", [](const Tensor& self) { return to_tuple(self.view().extents()); })
      .def_prop_ro("size", [](const Tensor& self) { return self.view().size; })
      .def_prop_ro("ndim", [](const Tensor& self) { return self.view().rank; })
      .def("is_contiguous", [](const Tensor& self) { return self.view().contiguous; })
      .def_prop_ro("_strides", [](const Tensor& self) { return to_tuple(self.view().steps()); })
      .def_prop_ro("_dtype", [](const Tensor& self) { return self.view().dtype; })
      .def_prop_ro("_device", [](const Tensor& self) { return self.device().name(); })
      .def_prop_ro("_read_only", [](const Tensor& self) { return self.view().read_only; })
      .def_prop_ro("_is_on_host",
                   [](const Tensor& self) { return !runtime::is_remote(self.view().address); })
      .def("_dlpack_device", [](const Tensor& self) { return devices::dlpack_device(self.view()); })
      .def("_assign", assign)
      .def("_fetch", fetch)
      .def("_host_address",
           [](const Tensor& self, bool is_for_user) {
             ensure(!runtime::is_remote(self.view().address), "the host reached into a GPU");
             await_unmoved(self);
             return reinterpret_cast<std::uintptr_t>(
                 (is_for_user ? self.handed_out() : self.exposed()).address);
           })
      .def("_export", [](const Tensor& self, bool versioned, bool copied) {
        await_unmoved(self);
        return export_dlpack(self, versioned, copied);
      });
  bind_views(tensor);
  module.def("allocate", allocate);
  module.def("copy_array", copy_array);
  module.def("share_array", share_array, nb::arg("array").none(), nb::arg("device"),
             nb::arg("is_parameter") = false);
}

}  // namespace lanewise::bindings
