#include "runtime/recorded_graph.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "runtime/dispatch.h"
#include "runtime/running.h"
#include "support/text.h"

namespace lanewise::runtime {
namespace {

bool are_in_place(const ForeignTensors& tensors) {
  return std::ranges::all_of(tensors, &ForeignTensor::is_in_place);
}

std::optional<Command> refreshed(const Command& command, std::size_t /*position*/) {
  const bool is_in_place = are_in_place(command.foreign_tensors);
  const bool holds = !command.guard || command.guard->holds();
  if (command.origin) {
    if (is_in_place && holds && command.configuration == command.device->configuration()) return {};
    return command.origin->bind(*command.device);
  }
  if (!holds) {
    refuse_command(
        command,
        "a variable or an object that the function reads has changed since this was recorded",
        "Record the graph again, or keep the value in a Tensor and update it in place.");
  }
  if (is_in_place) return {};
  refuse_command(command,
                 "a PyTorch tensor has been resized or given other storage since this was recorded",
                 "Record the graph again.");
}

void check_same_queue(const Command& first, const Command& other) {
  if (&first.device->queue() == &other.device->queue()) return;
  refuse_command(other,
                 concat("a graph cannot hold launches on both '", first.device->name(), "' and '",
                        other.device->name(), "', which have separate queues"),
                 "Record a graph for each device.");
}

bool has_same_assumptions(const Command& before, const Command& after) {
  return before.guard == after.guard && before.device == after.device &&
         before.configuration == after.configuration && before.foreign_tensors.empty() &&
         after.foreign_tensors.empty();
}

}  // namespace

void refuse_command(const Command& command, const std::string& cause, const std::string& mend) {
  Error error(ErrorKind::Launch, cause, {}, mend);
  error.kernel = command.name();
  throw Error(error);
}

void RecordedGraph::append(SharedCommand command) {
  if (!commands_.empty()) check_same_queue(*commands_.front(), *command);
  commands_.push_back(std::move(command));
  ++changes_;
  const auto dropped = std::pair(std::move(batch_), std::move(assumptions_));
}

// Releasing a command may run the user's code, so the members are in order before anything dies.
void RecordedGraph::clear() {
  ++changes_;
  const auto dropped =
      std::tuple(std::exchange(commands_, {}), std::move(batch_), std::move(assumptions_));
}

RecordedGraph::Revised RecordedGraph::work_out(const Revision& revision) {
  // Binding may let another thread change the graph, and then the work is done again.
  constexpr int kMostAttempts = 100;
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    const std::uint64_t changes = changes_;
    Revised revised;
    for (std::size_t position = 0; position < commands_.size() && changes_ == changes; ++position) {
      const SharedCommand command = commands_[position];
      if (std::optional<Command> changed = revision(*command, position)) {
        revised.emplace_back(position, std::make_shared<Command>(std::move(*changed)));
      }
    }
    if (changes_ == changes) return revised;
  }
  throw Error(ErrorKind::Launch, "the graph keeps changing while its launches are being bound", {},
              "A grid function must not change its own graph.");
}

void RecordedGraph::revise(const Revision& revision) {
  Revised revised = work_out(revision);
  if (revised.empty()) return;
  // New tensors may take all of the commands to another queue, but not only some.
  const Command& first = revised.size() == commands_.size() ? *revised[0].second : *commands_[0];
  for (const auto& [position, command] : revised) check_same_queue(first, *command);

  ++changes_;
  std::shared_ptr<Batch> dropped_batch;
  std::shared_ptr<const Assumptions> dropped_assumptions;
  // A batch that is running or queued must stay as it is.
  if (batch_.use_count() > 1) dropped_batch = std::move(batch_);
  for (auto& [position, command] : revised) {
    std::swap(commands_[position], command);
    // The old command outlives this loop, so that no owner dies in it.
    if (batch_) batch_->launches[position] = commands_[position]->launch;
    if (assumptions_ && !has_same_assumptions(*command, *commands_[position])) {
      dropped_assumptions = std::move(assumptions_);
    }
  }
}

void RecordedGraph::find_assumptions() {
  auto found = std::make_shared<Assumptions>();
  std::set<std::tuple<const Guard*, const Device*, int>> guards;
  std::multimap<const void*, std::size_t> positions;
  for (const SharedCommand& command : commands_) {
    if (command->guard &&
        guards.emplace(command->guard.get(), command->device, command->configuration).second) {
      found->code.push_back(
          {command->guard, command->device, command->configuration, command->origin != nullptr});
    }
    for (const auto& tensor : command->foreign_tensors) {
      const auto [first, last] = positions.equal_range(tensor->identity);
      const auto same = std::find_if(first, last, [&](const auto& seen) {
        return has_same_elements(found->foreign_tensors[seen.second]->view, tensor->view);
      });
      if (same == last) {
        positions.emplace(tensor->identity, found->foreign_tensors.size());
        found->foreign_tensors.push_back(tensor);
      } else if (tensor->is_written) {
        found->foreign_tensors[same->second] = tensor;
      }
    }
  }
  assumptions_ = found;
}

std::shared_ptr<const ForeignTensors> RecordedGraph::refresh() {
  std::shared_ptr<const Assumptions> assumed = assumptions();
  const auto is_current = [](const Assumptions::Code& code) {
    return (!code.is_of_kernel || code.configuration == code.device->configuration()) &&
           code.guard->holds();
  };
  if (!std::ranges::all_of(assumed->code, is_current) || !are_in_place(assumed->foreign_tensors)) {
    revise(refreshed);
    assumed = assumptions();
  }
  const ForeignTensors* tensors = &assumed->foreign_tensors;
  return {std::move(assumed), tensors};
}

std::shared_ptr<const Batch> RecordedGraph::batch(std::int64_t repeats, bool is_queued) {
  std::shared_ptr<Batch> dropped;
  if (batch_ && batch_->repeats != repeats && batch_.use_count() > 1) dropped = std::move(batch_);
  if (!batch_) {
    batch_ = std::make_shared<Batch>();
    for (const SharedCommand& command : commands_) batch_->launches.push_back(command->launch);
  }
  if (batch_->repeats != repeats) batch_->repeats = repeats;
  if (assumptions()->foreign_tensors.empty() || !(is_queued || needs_pins(length_of(*batch_)))) {
    return batch_;
  }
  const auto pinned = std::make_shared<std::pair<std::shared_ptr<Batch>, Pins>>(batch_, Pins());
  const std::shared_ptr<const Assumptions> assumed = assumptions_;
  pinned->second = pin_all(assumed->foreign_tensors);
  return {pinned, pinned->first.get()};
}

}  // namespace lanewise::runtime
