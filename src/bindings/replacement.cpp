#include "bindings/replacement.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "bindings/tensor.h"
#include "runtime/operands.h"
#include "support/text.h"

namespace lanewise::bindings {
namespace {

using runtime::View;

struct Replacement {
  nb::handle object;  ///< The new tensor.
  Array before;
  Array after;
  bool is_used = false;

  bool covers(const View& view) const {
    const View& whole = before.view();
    return runtime::has_same_elements(whole, view) ||
           (whole.contiguous && view.size != 0 && view.first_byte >= whole.first_byte &&
            view.end_byte <= whole.end_byte);
  }

  /// The part of the new tensor that `view` is of the old one.
  View counterpart(const View& view, const Binding& step) const {
    const auto distance =
        static_cast<std::ptrdiff_t>(after.view().first_byte - before.view().first_byte);
    const bool is_on_device = after.device() == nullptr || after.device() == step.device;
    if (!is_on_device ||
        !runtime::has_same_elements(runtime::moved(before.view(), distance), after.view())) {
      refuse(
          step,
          "the new tensor must have the shape, strides, dtype and device of the old one, because "
          "this launch uses a view of it or is an array operation");
    }
    View part = runtime::moved(view, distance);
    part.read_only = after.view().read_only;
    return part;
  }

  [[noreturn]] static void refuse(const Binding& step, const std::string& cause) {
    Error error(ErrorKind::Launch, cause, {}, "Record a new graph for this tensor.");
    error.kernel = step.launch.executable->function().name;
    throw Error(error);
  }
};

using Replacements = std::deque<Replacement>;

void open(Array& array, nb::handle object) {
  try {
    if (!array.open(object)) throw UnsuitableArray("a tensor", describe_object(object));
  } catch (const UnsuitableArray& error) {
    throw Error(ErrorKind::Launch, concat("replace ", error.what()));
  }
}

/// A tensor that is named itself goes before one that holds it.
Replacement* find(Replacements& replacements, const View& view) {
  auto found = std::ranges::find_if(replacements, [&](const Replacement& replacement) {
    return runtime::has_same_elements(replacement.before.view(), view);
  });
  if (found == replacements.end()) {
    found = std::ranges::find_if(replacements, [&](const auto& each) { return each.covers(view); });
  }
  if (found == replacements.end()) return nullptr;
  found->is_used = true;
  return &*found;
}

std::optional<Binding> replace_in_kernel(const Binding& step, Replacements& replacements) {
  Origin origin = step.origin;
  const auto parameters = nb::inst_ptr<Kernel>(origin.kernel)->parameters();
  bool has_changed = false;
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    nb::object& value = origin.values[index];
    if (parameters[index].is_tuned || parameters[index].kind == KernelParameter::Kind::Constant ||
        value.is_none() || scalar_kind(value)) {
      continue;
    }
    Array array;
    open(array, value);
    const Replacement* found = find(replacements, array.view());
    if (found == nullptr) continue;
    has_changed = true;
    value = runtime::has_same_elements(found->before.view(), array.view())
                ? nb::borrow(found->object)
                : wrap(runtime::Tensor::borrow(*step.device, found->counterpart(array.view(), step),
                                               found->after.pin()));
  }
  return has_changed ? std::optional(bind_again(origin, *step.device)) : std::nullopt;
}

void forget_replaced_torch_tensors(Binding& binding, const Replacements& replacements) {
  std::erase_if(binding.origin.torch_tensors, [&](const Origin::TorchTensor& tensor) {
    const auto covers = [&](const Replacement& each) { return each.covers(tensor.view); };
    if (std::ranges::none_of(replacements, covers)) return false;
    std::erase_if(binding.written_torch_tensors,
                  [&](const nb::object& written) { return written.is(tensor.object); });
    return true;
  });
}

/// An array operation cannot be bound again. Its code stays right at other addresses, as long as
/// the same tensors overlap in the same way.
std::optional<Binding> replace_in_operation(const Binding& step, Replacements& replacements) {
  const std::vector<runtime::Operand> operands =
      runtime::operands_of(step.launch, step.specialization);
  Binding binding = step;
  forget_replaced_torch_tensors(binding, replacements);
  // Nothing says which owner is whose, so each operand gets a place of its own for its replacement.
  if (!std::exchange(binding.has_replacements, true)) {
    binding.launch.owners.resize(binding.launch.owners.size() + operands.size());
  }
  const std::size_t first_replacement = binding.launch.owners.size() - operands.size();
  std::vector<View> views;
  std::vector<const Replacement*> sources;
  for (const runtime::Operand& operand : operands) {
    const Replacement* found = sources.emplace_back(find(replacements, operand.view));
    views.push_back(found != nullptr ? found->counterpart(operand.view, step) : operand.view);
    if (found == nullptr) continue;
    if (operand.use.written && views.back().read_only) {
      Replacement::refuse(step, "the new tensor is read-only, but this launch writes to it");
    }
    binding.launch.words[operand.address_word] =
        reinterpret_cast<std::intptr_t>(views.back().address);
    binding.launch.owners[first_replacement + views.size() - 1] = found->after.owner();
    const nb::handle tensor = found->after.torch_tensor();
    if (!tensor.is_valid()) continue;
    binding.origin.torch_tensors.push_back({nb::borrow(found->object), found->after.view()});
    if (operand.use.written) binding.written_torch_tensors.push_back(nb::borrow(tensor));
  }
  if (std::ranges::count(sources, nullptr) == std::ssize(sources)) return std::nullopt;

  for (std::size_t first = 0; first < views.size(); ++first) {
    for (std::size_t second = 0; second < views.size(); ++second) {
      if (sources[first] == sources[second] || !operands[first].use.written) continue;
      if (runtime::may_overlap(views[first], views[second]) ||
          runtime::may_overlap(operands[first].view, operands[second].view)) {
        Replacement::refuse(step,
                            "the new tensor would change which of this launch's tensors overlap");
      }
    }
  }
  return binding;
}

}  // namespace

void replace_tensors(Graph& graph, const nb::list& before, const nb::list& after) {
  Replacements replacements(before.size());
  for (std::size_t index = 0; index < replacements.size(); ++index) {
    replacements[index].object = after[index];
    open(replacements[index].before, before[index]);
    open(replacements[index].after, after[index]);
  }
  const auto check_all_are_used = [&] {
    if (std::ranges::all_of(replacements, &Replacement::is_used)) return;
    throw Error(ErrorKind::Launch, "no launch of the graph uses the tensor that is to be replaced",
                {},
                "Name the tensor that the graph holds now, which may be an earlier replacement.");
  };
  if (graph.steps().empty()) check_all_are_used();
  graph.revise([&](const Binding& step, std::size_t position) {
    std::optional<Binding> revised = step.origin.kernel.is_valid()
                                         ? replace_in_kernel(step, replacements)
                                         : replace_in_operation(step, replacements);
    if (position + 1 == graph.steps().size()) check_all_are_used();
    return revised;
  });
}

}  // namespace lanewise::bindings
