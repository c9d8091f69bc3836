// The tape as Python sees it. The checks of users' arguments are there.
#include "autograd/backward.h"
#include "autograd/escapes.h"
#include "autograd/pullback.h"
#include "bindings/module.h"
#include "interpreter/arrays.h"
#include "runtime/running.h"

namespace lanewise::bindings {
namespace {

using autograd::Derivation;
using autograd::Gradients;
using autograd::Saved;
using runtime::Tensor;

constinit Lazy add_in_place("operator", "iadd");
constinit Lazy positive("operator", "pos");

constexpr autograd::Arithmetic kArithmetic{
    .add_in_place = [](auto& target, auto& part) { add_in_place(target, part); },
    .clear = [](auto& target) { nb::cast(target)[nb::ellipsis()] = 0; },
    .copy = [](auto& source) { return nb::cast<Tensor>(positive(source)); },
    .sum = [](auto& source,
              int axis) { return nb::cast<Tensor>(call(nb::cast(source).attr("sum"), axis)); }};

void attach_rule(std::string name, const nb::object& rule, const std::vector<Tensor>& inputs,
                 const std::vector<Tensor>& results, std::vector<Saved> saved) {
  const auto pull_back = [rule](const Gradients& seeds, const Gradients& tensors) {
    return nb::cast<Gradients>(call(rule, autograd::detached(seeds), autograd::detached(tensors)));
  };
  autograd::attach(std::move(name), pull_back, inputs, results, std::move(saved));
}

void note_escape(const Tensor& tensor, bool is_explicit) {
  autograd::note_escape(tensor, is_explicit,
                        [] { return nb::cast<SourceSpan>(hooks.ask("find_conversion")); });
}

/// `seeds` has a contiguous tensor or None for each output.
Gradients pull_back_for_torch(const autograd::Pullback& pullback, nb::handle saved,
                              nb::handle seeds) {
  Pins pins;
  const auto open_all = [&](nb::handle tensors) {
    std::vector<std::optional<runtime::View>> views;
    for (const nb::handle tensor : tensors) {
      views.emplace_back();
      if (tensor.is_none()) continue;
      const PythonArray array(tensor, "a backward pass");
      pins.push_back(array.pin());
      views.back() = array.view();
    }
    return views;
  };
  return pullback.run(open_all(saved), open_all(seeds));
}

}  // namespace

void bind_gradients(nb::module_& module) {
  using autograd::own_leaf;
  using Given = const Tensor&;
  autograd::arithmetic = kArithmetic;
  module.def("is_tracked", [](Given tensor) { return autograd::is_tracked(&tensor); });
  module.def("is_leaf", [](Given tensor) { return own_leaf(tensor) != nullptr; });
  module.def("is_argument", [](Given tensor) {
    return own_leaf(tensor) != nullptr && own_leaf(tensor)->is_argument();
  });
  module.def("is_borrowed", [](Given tensor) { return tensor.base().allocation->is_borrowed; });
  module.def("repeats_elements", [](Given tensor) { return may_repeat_elements(tensor.view()); });
  module.def("make_leaf", autograd::make_leaf, nb::arg(), nb::arg(),
             nb::arg("is_argument") = false);
  module.def("link_leaf", autograd::link_leaf);
  module.def("detach", [](Given tensor) { return tensor.detached(); });
  module.def("get_gradient", autograd::gradient_of);
  module.def("set_gradient", autograd::set_gradient, nb::arg(), nb::arg().none());
  module.def("records_gradients", autograd::is_enabled);
  module.def("record_gradients", autograd::set_enabled);
  module.def("attach", attach_rule);
  module.def("make_opaque", autograd::make_opaque);
  module.def("note_escape", note_escape, nb::arg(), nb::arg("is_explicit"));
  module.def("backward", autograd::backward);
  nb::class_<Saved>(module, "SavedTensor")
      .def("__init__", [](Saved* self, Given tensor, const std::string& description) {
        synchronize(tensor.device().queue());
        std::construct_at(self, Saved{std::make_shared<runtime::SavedTensor>(tensor), description});
      });
  nb::class_<Derivation>(module, "Derivation")
      .def(nb::init<const std::vector<Tensor>&, const std::vector<Tensor>&>())
      .def("find_links", &Derivation::find_links)
      .def("has_other_sources", &Derivation::has_other_sources)
      .def("run", &Derivation::run, nb::arg(), nb::arg("retains"), nb::arg("is_on_tape") = false);
  nb::class_<autograd::Pullback>(module, "TorchPullback").def("run", pull_back_for_torch);
}

}  // namespace lanewise::bindings
