// The native base of `lanewise.Tensor`.
#include "bindings/tensor.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/arrays.h"
#include "bindings/call.h"
#include "bindings/dlpack.h"
#include "bindings/module.h"
#include "bindings/recording.h"
#include "bindings/running.h"
#include "bindings/torch.h"
#include "devices/registry.h"
#include "runtime/transfer.h"
#include "runtime/watch.h"
#include "support/text.h"

namespace lanewise::bindings {
namespace {

using runtime::Tensor;
using Shape = std::vector<std::int64_t>;

constinit Imported tensor_class("lanewise._tensor", "Tensor");

void open_or_refuse(Array& array, nb::handle object, const char* function) {
  try {
    if (array.open(object)) return;
    throw UnsuitableArray("a NumPy array or an object with __dlpack__", describe_object(object));
  } catch (const UnsuitableArray& error) {
    refuse_at_caller(concat(function, ' ', error.what()));
  }
}

std::int64_t bytes_of(const runtime::View& view) {
  return view.size * ir::byte_size(view.dtype);
}

/// A GPU counts its own transfers.
void count(runtime::Device& device, std::atomic<std::int64_t> runtime::Statistics::* total,
           const runtime::View& view) {
  if (device.shares_host_memory()) device.statistics().*total += bytes_of(view);
}

/// Opens an array whose elements the host is about to read, for as long as it keeps the pin.
Pin open_for_reading(Array& array, nb::handle object, runtime::Device& reader) {
  open_or_refuse(array, object, "a tensor");
  Pin pin = array.pin();
  check_host_access(array.view(), {.read = true});
  sync((array.device() != nullptr ? *array.device() : reader).queue());
  if (array.device() == &reader) return pin;
  count(reader, &runtime::Statistics::sent, array.view());
  if (array.device() != nullptr)
    count(*array.device(), &runtime::Statistics::fetched, array.view());
  return pin;
}

nb::object wrap_filled(Tensor tensor) {
  note_host_fill(tensor);
  return wrap(std::move(tensor));
}

nb::object allocate(const Shape& shape, int dtype, const std::string& device_name, bool zeroed) {
  runtime::Device& device = devices::open(device_name);
  // A GPU clears memory between launches. This is the wait that Ctrl-C can end.
  if (zeroed && !device.shares_host_memory()) drain(device.queue());
  const auto contents = zeroed ? runtime::Contents::Zero : runtime::Contents::Undefined;
  Tensor made = Tensor::allocate(device, static_cast<ir::Scalar>(dtype), shape, contents);
  return zeroed ? wrap_filled(std::move(made)) : wrap(std::move(made));
}

nb::object copy_array(nb::handle object, const std::string& device_name) {
  runtime::Device& device = devices::open(device_name);
  Array array;
  const Pin pin = open_for_reading(array, object, device);
  if (device.shares_host_memory() && !runtime::is_remote(array.view().address)) {
    return wrap_filled(Tensor::copy_of(device, array.view()));
  }
  drain(device.queue());
  const Tensor copy = Tensor::allocate(device, array.view().dtype, array.view().extents(),
                                       runtime::Contents::Undefined);
  const runtime::View& target = device.shares_host_memory() ? copy.exposed() : copy.view();
  {
    const WithoutGil released;
    runtime::transfer(target, array.view());
  }
  return wrap_filled(copy);
}

/// Memory of a GPU's own stays on that device, whichever is named.
nb::object share_array(nb::handle object, const std::string& device_name, bool is_parameter) {
  runtime::Device& named = devices::open(device_name);
  Array array;
  open_or_refuse(array, object, "from_dlpack");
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
  const Pin pin = open_for_reading(array, object, self.device());
  check_host_access(self.view(), {.written = true});
  sync(self.device().queue());
  check_loan(self);
  if (const Loan* loan = loan_of(self)) torch::bump_version(loan->tensor);
  runtime::note_write(self.view());
  self.assign(array.view());
  note_host_fill(self);
}

void await_elements(const Tensor& tensor) {
  check_host_access(tensor.view(), {.read = true});
  sync(tensor.device().queue());
  check_loan(tensor);
  count(tensor.device(), &runtime::Statistics::fetched, tensor.view());
}

/// `destination` is a new NumPy array with the tensor's shape and dtype.
void fetch(const Tensor& tensor, nb::handle destination) {
  Array array;
  open_or_refuse(array, destination, "a transfer");
  ensure(array.view().dtype == tensor.view().dtype &&
             std::ranges::equal(array.view().extents(), tensor.view().extents()),
         "a tensor is fetched into an array that is unlike it");
  await_elements(tensor);
  const WithoutGil released;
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

nb::object wrap(Tensor tensor) {
  nb::object object = nb::inst_alloc(tensor_class.get());
  std::construct_at(nb::inst_ptr<Tensor>(object), std::move(tensor));
  nb::inst_mark_ready(object);
  return object;
}

nb::object to_tuple(runtime::Extents numbers) {
  nb::object tuple = checked(PyTuple_New(std::ssize(numbers)));
  for (Py_ssize_t index = 0; index < std::ssize(numbers); ++index) {
    PyTuple_SET_ITEM(tuple.ptr(), index, nb::int_(numbers[index]).release().ptr());
  }
  return tuple;
}

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor> tensor(module, "Tensor");
  tensor.def_prop_ro("shape", [](const Tensor& self) { return to_tuple(self.view().extents()); })
      .def_prop_ro("size", [](const Tensor& self) { return self.view().size; })
      .def_prop_ro("ndim", [](const Tensor& self) { return self.view().rank; })
      .def("is_contiguous", [](const Tensor& self) { return self.view().contiguous; })
      .def_prop_ro("_strides", [](const Tensor& self) { return to_tuple(self.view().steps()); })
      .def_prop_ro("_dtype", [](const Tensor& self) { return static_cast<int>(self.view().dtype); })
      .def_prop_ro("_device", [](const Tensor& self) { return self.device().name(); })
      .def_prop_ro("_read_only", [](const Tensor& self) { return self.view().read_only; })
      .def_prop_ro("_is_on_host",
                   [](const Tensor& self) { return !runtime::is_remote(self.view().address); })
      .def("_dlpack_device", [](const Tensor& self) { return dlpack_device(self.view()); })
      .def("_assign", assign)
      .def("_fetch", fetch)
      .def("_host_address",
           [](const Tensor& self, bool is_for_user) {
             ensure(!runtime::is_remote(self.view().address), "the host reached into a GPU");
             await_elements(self);
             return reinterpret_cast<std::uintptr_t>(
                 (is_for_user ? self.handed_out() : self.exposed()).address);
           })
      .def("_export", [](const Tensor& self, bool versioned, bool copied) {
        await_elements(self);
        return export_dlpack(self, versioned, copied);
      });
  bind_views(tensor);
  module.def("allocate", allocate);
  module.def("copy_array", copy_array);
  module.def("share_array", share_array, nb::arg("array").none(), nb::arg("device"),
             nb::arg("is_parameter") = false);
}

}  // namespace lanewise::bindings
