#include "runtime/replacement.h"

#include <algorithm>
#include <utility>

#include "runtime/bound_tensors.h"

namespace lanewise::runtime {
namespace {

[[noreturn]] void refuse_replacement(const Command& command, const std::string& cause) {
  refuse_command(command, cause, "Record a new graph for this tensor.");
}

bool covers(const View& whole, const View& view) {
  return has_same_elements(whole, view) ||
         (whole.contiguous && view.size != 0 && view.first_byte >= whole.first_byte &&
          view.end_byte <= whole.end_byte);
}

/// An array operation cannot be bound again. Its code stays right at other addresses, as long as
/// the same tensors overlap in the same way.
std::optional<Command> replace_in_operation(Command command, std::span<Replacement> replacements) {
  const auto operands = operands_of(command.launch, command.specialization);
  std::erase_if(command.foreign_tensors, [&](const auto& tensor) {
    return std::ranges::any_of(
        replacements, [&](const Replacement& each) { return covers(each.before, tensor->view); });
  });
  // Nothing says which owner is whose, so each operand gets a place of its own for its replacement.
  Pins& owners = command.launch.owners;
  if (!std::exchange(command.has_replacements, true))
    owners.resize(owners.size() + operands.size());
  const std::size_t first_replacement = owners.size() - operands.size();
  std::vector<View> views;
  std::vector<const Replacement*> sources;
  for (const auto& [view, use, address_word] : operands) {
    const Replacement* found = sources.emplace_back(find_replacement(replacements, view));
    views.push_back(found != nullptr ? found->counterpart(view, command) : view);
    if (found == nullptr) continue;
    if (use.written && views.back().read_only) {
      refuse_replacement(command, "the new tensor is read-only, but this launch writes to it");
    }
    command.launch.words[address_word] = reinterpret_cast<std::intptr_t>(views.back().address);
    owners[first_replacement + views.size() - 1] = found->owner;
    if (const auto& foreign = found->foreign[use.written ? 1 : 0]) {
      command.foreign_tensors.push_back(foreign);
    }
  }
  if (std::ranges::count(sources, nullptr) == std::ssize(sources)) return std::nullopt;

  for (std::size_t first = 0; first < views.size(); ++first) {
    for (std::size_t second = 0; second < views.size(); ++second) {
      if (sources[first] == sources[second] || !operands[first].use.written) continue;
      if (may_overlap(views[first], views[second]) ||
          may_overlap(operands[first].view, operands[second].view)) {
        refuse_replacement(command,
                           "the new tensor would change which of this launch's tensors overlap");
      }
    }
  }
  return command;
}

}  // namespace

View Replacement::counterpart(const View& view, const Command& command) const {
  const auto distance = static_cast<std::ptrdiff_t>(after.first_byte - before.first_byte);
  if ((device != nullptr && device != command.device) ||
      !has_same_elements(moved(before, distance), after)) {
    refuse_replacement(
        command,
        "the new tensor must have the shape, strides, dtype and device of the old one, because "
        "this launch uses a view of it or is an array operation");
  }
  View part = moved(view, distance);
  part.read_only = after.read_only;
  return part;
}

Replacement* find_replacement(std::span<Replacement> replacements, const View& view) {
  for (const auto matches : {has_same_elements, covers}) {
    for (Replacement& replacement : replacements) {
      if (!matches(replacement.before, view)) continue;
      replacement.is_used = true;
      return &replacement;
    }
  }
  return nullptr;
}

void replace_tensors(RecordedGraph& graph, std::span<Replacement> replacements,
                     const std::function<std::optional<Command>(const Command&)>& in_kernel) {
  const auto check_all_are_used = [&] {
    if (std::ranges::all_of(replacements, &Replacement::is_used)) return;
    throw Error(ErrorKind::Launch, "no launch of the graph uses the tensor that is to be replaced",
                {},
                "Name the tensor that the graph holds now, which may be an earlier replacement.");
  };
  if (graph.commands().empty()) check_all_are_used();
  graph.revise([&](const Command& command, std::size_t position) {
    std::optional<Command> revised =
        command.origin ? in_kernel(command) : replace_in_operation(command, replacements);
    if (position + 1 == graph.commands().size()) check_all_are_used();
    return revised;
  });
}

}  // namespace lanewise::runtime
