// The tape as Python sees it. The checks of users' arguments are there.
#include "autograd/backward.h"
#include "autograd/escapes.h"
#include "bindings/arrays.h"
#include "bindings/module.h"
#include "bindings/torch_call.h"
#include "runtime/running.h"

namespace lanewise::bindings {
namespace {

using autograd::Gradients;
using runtime::Tensor;

constinit Lazy add_rows(hooks, "add_rows");

constexpr autograd::Arithmetic kArithmetic{
    .add_in_place =
        [](const Tensor& target, const Tensor& part) {
          checked(PyNumber_InPlaceAdd(wrap(target).ptr(), wrap(part).ptr()));
        },
    .clear = [](const Tensor& target) { wrap(target)[nb::ellipsis()] = 0; },
    .copy =
        [](const Tensor& source) {
          return nb::cast<Tensor>(checked(PyNumber_Positive(wrap(source).ptr())));
        },
    .sum = [](const Tensor& source,
              int axis) { return nb::cast<Tensor>(call(wrap(source).attr("sum"), axis)); },
    .add_rows = [](const Tensor& table, const Tensor& indices,
                   const Tensor& values) { add_rows(wrap(table), wrap(indices), wrap(values)); }};

nb::list to_list(const Gradients& tensors) {
  nb::list list;
  for (const auto& tensor : tensors) list.append(tensor ? wrap(tensor->detached()) : nb::none());
  return list;
}

void attach_rule(std::string name, const nb::object& rule, const std::vector<Tensor>& inputs,
                 const std::vector<Tensor>& results, std::vector<autograd::Saved> saved) {
  const auto pull_back = [rule](const Gradients& seeds, const Gradients& tensors) {
    return nb::cast<Gradients>(call(rule, to_list(seeds), to_list(tensors)));
  };
  autograd::attach(std::move(name), pull_back, inputs, results, std::move(saved));
}

void bind_leaves(nb::module_& module) {
  using autograd::own_leaf;
  module.def("is_tracked", [](const Tensor& tensor) { return autograd::is_tracked(&tensor); });
  module.def("is_leaf", [](const Tensor& tensor) { return own_leaf(tensor) != nullptr; });
  module.def("is_argument", [](const Tensor& tensor) {
    return own_leaf(tensor) != nullptr && own_leaf(tensor)->is_argument();
  });
  module.def("is_borrowed",
             [](const Tensor& tensor) { return tensor.base().allocation->is_borrowed; });
  module.def("repeats_elements",
             [](const Tensor& tensor) { return may_repeat_elements(tensor.view()); });
  module.def("make_leaf", autograd::make_leaf, nb::arg(), nb::arg(),
             nb::arg("is_argument") = false);
  module.def("detach", [](const Tensor& tensor) { return wrap(tensor.detached()); });
  module.def("get_gradient", [](const Tensor& tensor) {
    const autograd::Leaf* leaf = own_leaf(tensor);
    return leaf != nullptr && leaf->gradient ? wrap(leaf->gradient->detached()) : nb::none();
  });
  module.def(
      "set_gradient",
      [](const Tensor& tensor, const std::optional<Tensor>& gradient) {
        if (autograd::Leaf* leaf = own_leaf(tensor)) {
          leaf->gradient = gradient ? std::optional(gradient->detached()) : std::nullopt;
        }
      },
      nb::arg(), nb::arg().none());
}

}  // namespace

void bind_gradients(nb::module_& module) {
  using autograd::Derivation;
  using autograd::Saved;
  autograd::arithmetic = kArithmetic;
  bind_leaves(module);
  module.def("records_gradients", autograd::is_enabled);
  module.def("record_gradients", autograd::set_enabled);
  nb::class_<Saved>(module, "SavedTensor")
      .def("__init__", [](Saved* self, const Tensor& tensor, const std::string& description) {
        synchronize(tensor.device().queue());
        std::construct_at(self, Saved{std::make_shared<runtime::SavedTensor>(tensor), description});
      });
  module.def("attach", attach_rule);
  module.def("make_opaque", autograd::make_opaque);
  module.def("note_escape", autograd::note_escape, nb::arg(), nb::arg("is_explicit"));
  module.def("note_number", autograd::note_number);
  module.def("backward", autograd::backward);
  nb::class_<Derivation>(module, "Derivation")
      .def(nb::init<const std::vector<Tensor>&, const std::vector<Tensor>&>())
      .def("has_other_sources", &Derivation::has_other_sources)
      .def(
          "run",
          [](const Derivation& self, const Gradients& seeds, bool retains) {
            const auto [gradients, has_other_sources] = self.run(seeds, retains);
            return nb::make_tuple(to_list(gradients), has_other_sources);
          },
          nb::arg(), nb::arg("retains"));
  nb::class_<autograd::Pullback>(module, "TorchPullback").def("run", torch::pull_back);
}

}  // namespace lanewise::bindings
