#include "bindings/tape_launch.h"

#include <algorithm>

#include "bindings/arrays.h"
#include "bindings/tape_escape.h"
#include "bindings/torch.h"
#include "runtime/operands.h"
#include "support/text.h"

namespace lanewise::bindings::tape {
namespace {

using runtime::Operand;

constinit Imported make_torch_opaque("lanewise._gradients.torch_graph", "make_opaque");
constinit Imported is_torch_leaf("lanewise._gradients.torch_graph", "is_of_leaf");

const runtime::Tensor* tensor_in(nb::handle value) {
  const bool is_tensor = value.is_valid() && nb::isinstance<runtime::Tensor>(value);
  return is_tensor ? nb::inst_ptr<runtime::Tensor>(value) : nullptr;
}

bool is_tracked_value(nb::handle value) {
  return is_tracked(tensor_in(value));
}

bool requires_torch_gradient(const Origin::TorchTensor& tensor) {
  return torch::is_tensor(tensor.object) && torch::requires_gradient(tensor.object);
}

class LaunchNotes {
 public:
  explicit LaunchNotes(const Binding& binding)
      : binding_(binding), operands_(operands_of(binding.launch, binding.specialization)) {
    for (const nb::object& value : binding.origin.values) {
      if (const runtime::Tensor* tensor = tensor_in(value)) tensors_.push_back(tensor);
    }
  }

  void note_writes() const {
    for (const Operand& operand : operands_) {
      if (operand.use.written) runtime::note_write(operand.view);
    }
  }

  /// A leaf can take no history, so nothing could refuse later. An optimizer's kernel passes: all
  /// that it reads with a gradient are the leaves that it updates.
  void check_leaf_writes(bool with_torch) const {
    bool writes_leaf = false;
    bool has_other_source = false;
    const auto note = [&](const runtime::View& view, const auto& is_leaf) {
      if (is_used(view, &ir::ParameterUse::written) && is_leaf()) {
        writes_leaf = true;
      } else if (is_used(view, &ir::ParameterUse::read)) {
        has_other_source = true;
      }
    };
    for (const runtime::Tensor* tensor : tensors_) {
      if (is_tracked(tensor)) note(tensor->view(), [&] { return leaf_of(*tensor) != nullptr; });
    }
    for (const Origin::TorchTensor& tensor : binding_.origin.torch_tensors) {
      if (!with_torch || !requires_torch_gradient(tensor)) continue;
      note(tensor.view, [&] { return is_torch_leaf(tensor.object).is(Py_True); });
    }
    if (!writes_leaf || !has_other_source) return;
    refuse(concat("the kernel '", name(), "' reads a tensor that requires a gradient, and writes ",
                  "another that is a leaf, from which no gradient could flow back"),
           "Update parameters under no_grad().");
  }

  void tell_tape() const {
    const auto is_source = [&](const runtime::Tensor* tensor) {
      return is_tracked(tensor) && is_used(tensor->view(), &ir::ParameterUse::read);
    };
    if (std::ranges::none_of(tensors_, is_source)) return;
    const auto is_written_leaf = [&](const runtime::Tensor* tensor) {
      return leaf_of(*tensor) != nullptr && is_used(tensor->view(), &ir::ParameterUse::written);
    };
    // One that writes a leaf is an optimizer, and what else it writes is its state.
    if (writes_foreign_floats() && std::ranges::none_of(tensors_, is_written_leaf)) {
      for (const runtime::Tensor* tensor : tensors_) {
        if (is_source(tensor)) note_escape(*tensor, false);
      }
    }
    make_tensors_opaque(
        "Pair it with a backward kernel by lw.custom_gradient, or launch it under lw.no_grad() to "
        "treat what it writes as a constant.");
  }

  void tell_torch() const {
    nb::list sources;
    for (const Origin::TorchTensor& tensor : binding_.origin.torch_tensors) {
      if (requires_torch_gradient(tensor) && is_used(tensor.view, &ir::ParameterUse::read)) {
        sources.append(tensor.object);
      }
    }
    // A shared Parameter concerns PyTorch's tensors alone.
    const bool concerns_tensors = !sources.empty();
    for (const runtime::Tensor* tensor : tensors_) {
      if (shares_trained_parameter(tensor) && is_used(tensor->view(), &ir::ParameterUse::read)) {
        sources.append(loan_of(*tensor)->parameter);
      }
    }
    for (const nb::object& tensor : binding_.written_torch_tensors) {
      if (sources.empty() && !torch::requires_gradient(tensor)) continue;
      make_torch_opaque(tensor, sources, to_str(name()));
    }
    if (!concerns_tensors) return;
    make_tensors_opaque("Launch it under torch.no_grad() to treat what it writes as a constant.");
  }

 private:
  const std::string& name() const {
    const std::shared_ptr<Reading>& reading = binding_.origin.reading;
    return (reading ? reading->launches->function() : binding_.launch.executable->function()).name;
  }

  bool is_used(const runtime::View& view, bool ir::ParameterUse::* use) const {
    return std::ranges::any_of(operands_, [&](const Operand& operand) {
      return operand.use.*use && may_overlap(operand.view, view);
    });
  }

  bool writes_foreign_floats() const {
    return std::ranges::any_of(operands_, [&](const Operand& operand) {
      const auto is_it = [&](const runtime::Tensor* tensor) {
        return may_overlap(operand.view, tensor->view());
      };
      return operand.use.written && ir::is_float(operand.view.dtype) &&
             std::ranges::none_of(tensors_, is_it);
    });
  }

  void make_tensors_opaque(const char* mend) const {
    for (const runtime::Tensor* tensor : tensors_) {
      if (!ir::is_float(tensor->view().dtype) || leaf_of(*tensor) != nullptr ||
          !is_used(tensor->view(), &ir::ParameterUse::written)) {
        continue;
      }
      make_opaque(*tensor,
                  concat("the kernel '", name(),
                         "' read a tensor that requires a gradient and changed another in place, ",
                         "but a kernel has no gradient of its own"),
                  mend);
    }
  }

  const Binding& binding_;
  std::vector<Operand> operands_;
  std::vector<const runtime::Tensor*> tensors_;
};

}  // namespace

bool concerns_autograd(std::span<const Origin::TorchTensor> tensors) {
  return !tensors.empty() && torch::records_gradients() &&
         std::ranges::any_of(tensors, [](const Origin::TorchTensor& tensor) {
           return requires_torch_gradient(tensor) ||
                  shares_trained_parameter(tensor_in(tensor.object));
         });
}

void note_launch(const Binding& binding) {
  const bool records = binding.records_gradients && is_enabled();
  const bool concerns_tape =
      records && std::ranges::any_of(binding.origin.values, is_tracked_value);
  const bool concerns_torch = records && concerns_autograd(binding.origin.torch_tensors);
  if (!concerns_tape && !concerns_torch && !runtime::is_watching()) return;
  const LaunchNotes notes(binding);
  if (concerns_tape || concerns_torch) notes.check_leaf_writes(concerns_torch);
  notes.note_writes();
  if (concerns_tape) notes.tell_tape();
  if (concerns_torch) notes.tell_torch();
}

}  // namespace lanewise::bindings::tape
