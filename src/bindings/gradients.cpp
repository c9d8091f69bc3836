// The tape as `lanewise._gradients` sees it. The checks of users' arguments are there.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <unordered_set>

#include "bindings/module.h"
#include "bindings/recording.h"
#include "bindings/running.h"
#include "bindings/tape_backward.h"
#include "bindings/tape_escape.h"
#include "bindings/tensor.h"

namespace lanewise::bindings {
namespace {

using runtime::Tensor;
using tape::Gradients;
using Pairs = std::vector<std::pair<Tensor, Tensor>>;

nb::list to_list(const Gradients& tensors) {
  nb::list list;
  for (const std::optional<Tensor>& tensor : tensors) {
    list.append(tensor ? wrap(tensor->detached()) : nb::none());
  }
  return list;
}

/// What a step's rule will be given, and what errors call it.
struct Saved {
  std::shared_ptr<const runtime::SavedTensor> tensor;
  std::string description;
};

/// A step whose rule is a Python function of the flat seeds and of the saved tensors.
class PythonStep final : public tape::Step {
 public:
  PythonStep(std::string name, nb::object rule, std::vector<Saved> saved)
      : name_(std::move(name)), rule_(std::move(rule)), saved_(std::move(saved)) {
    if (!saved_.empty()) constants = tape::Constants::Unknown;
  }

  void check() const override {
    for (const auto& [tensor, description] : saved_) tape::check_saved(*tensor, name_, description);
  }

  Gradients pull_back(Gradients seeds) override {
    Gradients tensors;
    for (const Saved& saved : saved_) tensors.emplace_back(saved.tensor->tensor());
    const nb::object rule = rule_;
    return nb::cast<Gradients>(call(rule, to_list(seeds), to_list(tensors)));
  }

  void release() override {
    saved_.clear();
    rule_.reset();
  }

 private:
  std::string name_;
  nb::object rule_;
  std::vector<Saved> saved_;
};

/// `results` are contiguous and untracked, and have no other views. `inputs` are tracked.
void attach(const nb::str& name, const nb::object& rule, const std::vector<Tensor>& inputs,
            const std::vector<Tensor>& results, std::vector<Saved> saved) {
  refuse_while_recording("an operation on a tensor that requires a gradient");
  const auto step = std::make_shared<PythonStep>(to_text(name), rule, std::move(saved));
  for (const Tensor& input : inputs) step->inputs.push_back(tape::edge_to(input, input.view()));
  step->output_count = results.size();
  for (std::size_t at = 0; at < results.size(); ++at) tape::set_history(results[at], step, at);
}

/// Null for a view that is not the leaf itself.
tape::Leaf* own_leaf(const Tensor& tensor) {
  tape::Leaf* leaf = tape::leaf_of(tensor);
  return leaf != nullptr && has_same_elements(leaf->place.view, tensor.view()) ? leaf : nullptr;
}

/// Either way, the tensor parts from the views that were made of it so far.
void make_leaf(Tensor& tensor, bool is_leaf, bool is_argument) {
  if (is_leaf && may_repeat_elements(tensor.view())) {
    tape::refuse("a view whose elements share memory cannot require a gradient",
                 "Make a copy of it with lw.tensor.");
  }
  tensor.detach();
  if (!is_leaf) return;
  const tape::Place place(tensor.lineage(), tensor.view());
  tape::set_history(tensor, std::make_shared<tape::Leaf>(place, is_argument), 0);
}

void backward(const Pairs& pairs, bool retains) {
  std::vector<tape::Seed> seeds;
  for (const auto& [tensor, gradient] : pairs) {
    seeds.push_back({tape::edge_to(tensor, tensor.view()), gradient});
  }
  tape::backward(seeds, retains);
}

/// The tape between a function's arguments and its results, as it is now. It holds neither.
class Derivation {
 public:
  Derivation(const std::vector<Tensor>& results, const std::vector<Tensor>& arguments) {
    for (const Tensor& result : results) {
      std::optional<tape::Edge>& root = roots_.emplace_back();
      if (tape::is_tracked(&result)) root = tape::edge_to(result, result.view());
    }
    for (const Tensor& argument : arguments) {
      leaves_.push_back(own_leaf(argument));
      if (leaves_.back() == nullptr) tape::refuse("an argument no longer requires a gradient");
      owners_.push_back(tape::maker_of(argument));
    }
  }

  /// From a gradient or None for each result, to one for each argument, and whether the results
  /// have other sources.
  nb::tuple run(const Gradients& gradients, bool retains) const {
    std::vector<tape::Seed> seeds;
    for (std::size_t at = 0; at < roots_.size(); ++at) {
      const std::optional<tape::Edge>& root = roots_[at];
      const std::optional<Tensor>& gradient = gradients.at(at);
      if (!root || !gradient) continue;
      const runtime::View& view = gradient->view();
      ensure(view.contiguous && view.size == root->place.view.size &&
                 view.dtype == root->place.view.dtype,
             "a gradient is unlike its result");
      seeds.push_back({*root, *gradient});
    }
    const tape::Derivative derivative = tape::derive(seeds, leaves_, retains);
    return nb::make_tuple(to_list(derivative.gradients), derivative.has_other_sources);
  }

  /// Whether the results depend on a leaf that is none of the arguments.
  bool has_other_sources() const {
    std::unordered_set<const tape::Step*> seen(leaves_.begin(), leaves_.end());
    std::vector<const tape::Step*> stack;
    for (const std::optional<tape::Edge>& root : roots_) {
      if (root) stack.push_back(root->step.get());
    }
    while (!stack.empty()) {
      const tape::Step* step = stack.back();
      stack.pop_back();
      if (!seen.insert(step).second) continue;
      if (dynamic_cast<const tape::Leaf*>(step) != nullptr) return true;
      for (const tape::Edge& edge : step->inputs) stack.push_back(edge.step.get());
    }
    return false;
  }

 private:
  std::vector<std::optional<tape::Edge>> roots_;
  std::vector<tape::Leaf*> leaves_;
  std::vector<std::shared_ptr<tape::Step>> owners_;
};

void bind_leaves(nb::module_& module) {
  module.def("is_tracked", [](const Tensor& tensor) { return tape::is_tracked(&tensor); });
  module.def("is_leaf", [](const Tensor& tensor) { return own_leaf(tensor) != nullptr; });
  module.def("is_argument", [](const Tensor& tensor) {
    const tape::Leaf* leaf = own_leaf(tensor);
    return leaf != nullptr && leaf->is_argument();
  });
  module.def("is_borrowed",
             [](const Tensor& tensor) { return tensor.lineage().allocation->is_borrowed; });
  module.def("repeats_elements",
             [](const Tensor& tensor) { return may_repeat_elements(tensor.view()); });
  module.def("make_leaf", make_leaf, nb::arg(), nb::arg(), nb::arg("is_argument") = false);
  module.def("detach", [](const Tensor& tensor) { return wrap(tensor.detached()); });
  module.def("get_gradient", [](const Tensor& tensor) {
    const tape::Leaf* leaf = own_leaf(tensor);
    return leaf != nullptr && leaf->gradient ? wrap(leaf->gradient->detached()) : nb::none();
  });
  module.def(
      "set_gradient",
      [](const Tensor& tensor, const std::optional<Tensor>& gradient) {
        if (tape::Leaf* leaf = own_leaf(tensor)) {
          leaf->gradient = gradient ? std::optional(gradient->detached()) : std::nullopt;
        }
      },
      nb::arg(), nb::arg().none());
}

}  // namespace

void bind_gradients(nb::module_& module) {
  bind_leaves(module);
  module.def("records_gradients", tape::is_enabled);
  module.def("record_gradients", tape::set_enabled);
  nb::class_<Saved>(module, "SavedTensor")
      .def("__init__", [](Saved* self, const Tensor& tensor, const std::string& description) {
        sync(tensor.device().queue());
        std::construct_at(self, Saved{std::make_shared<runtime::SavedTensor>(tensor), description});
      });
  module.def("attach", attach);
  module.def("make_opaque", tape::make_opaque);
  module.def("note_escape", tape::note_escape, nb::arg(), nb::arg("is_explicit"));
  module.def("note_number", tape::note_number);
  module.def("backward", backward);
  nb::class_<Derivation>(module, "Derivation")
      .def(nb::init<const std::vector<Tensor>&, const std::vector<Tensor>&>())
      .def("has_other_sources", &Derivation::has_other_sources)
      .def("run", &Derivation::run, nb::arg(), nb::arg("retains"));
}

}  // namespace lanewise::bindings
