// The native base of `lanewise.Tensor`.

#include "bindings/module.h"
#include "calls/host_access.h"
#include "devices/dlpack.h"
#include "devices/registry.h"
#include "interpreter/arrays.h"
#include "interpreter/dlpack.h"

namespace lanewise::bindings {
namespace {

using runtime::Tensor;

Tensor copy_array(nb::handle object, const std::string& name) {
  runtime::Device& device = devices::open(name);
  return copy_to(device, PythonArray(object));
}

Tensor share_array(nb::handle object, const std::string& name, bool is_parameter) {
  runtime::Device& device = devices::open(name);
  const PythonArray array(object, "from_dlpack");
  return share(device, array, array.is_torch() ? Loan::of(object, is_parameter) : nullptr);
}

nb::object export_tensor(nb::pointer_and_handle<Tensor> self, bool versioned, bool copied) {
  await_elements(PythonArray(self.h));
  return export_dlpack(*self.p, versioned, copied);
}

}  // namespace

void bind_tensor(nb::module_& module) {
  using nb::handle;
  nb::class_<Tensor>(module, "Tensor")
      .def_prop_ro("shape", [](const Tensor& self) { return self.view().extents(); })
      .def_prop_ro("size", [](const Tensor& self) { return self.view().size; })
      .def_prop_ro("ndim", [](const Tensor& self) { return self.view().rank; })
      .def("is_contiguous", [](const Tensor& self) { return self.view().contiguous; })
      .def_prop_ro("_strides", [](const Tensor& self) { return self.view().steps(); })
      .def_prop_ro("_dtype", [](const Tensor& self) { return self.view().dtype; })
      .def_prop_ro("_device", [](const Tensor& self) { return self.device().name(); })
      .def_prop_ro("_read_only", [](const Tensor& self) { return self.view().read_only; })
      .def_prop_ro("_is_on_host",
                   [](const Tensor& self) { return !runtime::is_remote(self.view().address); })
      .def("_dlpack_device", [](const Tensor& self) { return devices::dlpack_device(self.view()); })
      .def("_assign",
           [](handle self, handle from) { assign(PythonArray(self), PythonArray(from)); })
      .def("_fetch", [](handle self, handle to) { fetch(PythonArray(self), PythonArray(to)); })
      .def("_host_address",
           [](handle self, bool is_for_user) {
             return host_address(PythonArray(self), is_for_user);
           })
      .def("_export", export_tensor)
      .def("_slice", &Tensor::slice)
      .def("_squeeze", &Tensor::squeeze)
      .def("_unsqueeze", &Tensor::unsqueeze)
      .def("_permute", &Tensor::permute)
      .def("_broadcast_to", &Tensor::broadcast_to)
      .def("_reshape", &Tensor::reshape)
      .def("_as_read_only", &Tensor::as_read_only)
      .def("_is_same_view", &Tensor::is_same_view);
  module.def("allocate", calls::allocate);
  module.def("copy_array", copy_array);
  module.def("share_array", share_array, nb::arg("array").none(), nb::arg("device"),
             nb::arg("is_parameter") = false);
}

}  // namespace lanewise::bindings
