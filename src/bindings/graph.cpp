#include "bindings/graph.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "bindings/devices.h"
#include "bindings/tape.h"
#include "bindings/tape_launch.h"
#include "bindings/torch.h"
#include "runtime/dispatch.h"
#include "support/text.h"

namespace lanewise::bindings {
namespace {

/// PyTorch may give a tensor other storage, or move the storage that it has.
bool is_in_place(const Origin::TorchTensor& tensor) {
  Array array;
  try {
    return array.open(tensor.object) && runtime::has_same_elements(array.view(), tensor.view) &&
           array.is_in_place();
  } catch (const UnsuitableArray&) {
    return false;
  }
}

bool holds(Reading& reading, runtime::Device& device, int configuration) {
  return configuration == device.configuration() &&
         std::ranges::all_of(reading.dependencies, &Dependency::holds);
}

std::optional<Binding> refreshed(const Binding& step, std::size_t /*position*/) {
  const Origin& origin = step.origin;
  if (std::ranges::all_of(origin.torch_tensors, is_in_place) &&
      (!origin.reading || holds(*origin.reading, *step.device, origin.configuration))) {
    return std::nullopt;
  }
  if (origin.kernel.is_valid()) return bind_again(origin, *step.device);
  refuse_at_caller(
      "a PyTorch tensor has been resized or given other storage since this was recorded",
      "Record the graph again.", step.launch.executable->function().name);
}

void check_dependencies(const Binding& step) {
  if (std::ranges::all_of(*step.origin.dependencies, &Dependency::holds)) return;
  refuse_at_caller(
      "a variable or an object that the function reads has changed since this was recorded",
      "Record the graph again, or keep the value in a Tensor and update it in place.",
      step.launch.executable->function().name);
}

void check_same_queue(const Binding& first, const Binding& other) {
  if (&first.device->queue() == &other.device->queue()) return;
  refuse_at_caller(concat("a graph cannot hold launches on both '", first.device->name(), "' and '",
                          other.device->name(), "', which have separate queues"),
                   "Record a graph for each device.", other.launch.executable->function().name);
}

bool has_same_premises(const Binding& before, const Binding& after) {
  const auto is_plain = [](const Binding& step) {
    return step.origin.torch_tensors.empty() && step.written_torch_tensors.empty();
  };
  return before.origin.reading == after.origin.reading && before.device == after.device &&
         before.origin.configuration == after.origin.configuration && is_plain(before) &&
         is_plain(after);
}

}  // namespace

void Graph::append(Step step) {
  if (!steps_.empty()) check_same_queue(*steps_.front(), *step);
  steps_.push_back(std::move(step));
  ++changes_;
  const auto dropped = std::pair(std::move(batch_), std::move(premises_));
}

// Releasing a step may run Python code, so the members are in order before anything dies.
void Graph::clear() {
  ++changes_;
  const auto dropped =
      std::tuple(std::exchange(steps_, {}), std::move(batch_), std::move(premises_));
}

Graph::Revised Graph::work_out(const Revision& revision) {
  // Binding may let another thread change the graph, and then the work is done again.
  constexpr int kMostAttempts = 100;
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    const std::uint64_t changes = changes_;
    Revised revised;
    for (std::size_t position = 0; position < steps_.size() && changes_ == changes; ++position) {
      const Step step = steps_[position];
      if (std::optional<Binding> binding = revision(*step, position)) {
        revised.emplace_back(position, std::make_shared<Binding>(std::move(*binding)));
      }
    }
    if (changes_ == changes) return revised;
  }
  throw Error(ErrorKind::Launch, "the graph keeps changing while its launches are being bound", {},
              "A grid function must not change its own graph.");
}

void Graph::revise(const Revision& revision) {
  Revised revised = work_out(revision);
  if (revised.empty()) return;
  // New tensors may take all of the steps to another queue, but not only some.
  const Binding& first = revised.size() == steps_.size() ? *revised[0].second : *steps_[0];
  for (const auto& [position, step] : revised) check_same_queue(first, *step);
  ++changes_;
  std::shared_ptr<runtime::Batch> dropped_batch;
  std::shared_ptr<const Premises> dropped_premises;
  // A batch that is running or queued must stay as it is.
  if (batch_.use_count() > 1) dropped_batch = std::move(batch_);
  for (auto& [position, step] : revised) {
    std::swap(steps_[position], step);
    // The old step outlives this loop, so that no owner dies in it.
    if (batch_) batch_->launches[position] = steps_[position]->launch;
    if (premises_ && !has_same_premises(*step, *steps_[position])) {
      dropped_premises = std::move(premises_);
    }
  }
}

std::shared_ptr<const Graph::Premises> Graph::premises() {
  if (premises_) return premises_;
  auto found = std::make_shared<Premises>();
  std::set<std::tuple<const Reading*, const runtime::Device*, int>> readings;
  std::set<PyObject*> written;
  std::multimap<PyObject*, const runtime::View*> tensors;
  const std::vector<Dependency>* latest = nullptr;
  for (const Step& step : steps_) {
    const Origin& origin = step->origin;
    if (origin.dependencies && origin.dependencies.get() != latest) {
      latest = origin.dependencies.get();
      found->fused_calls.push_back(step);
    }
    if (origin.reading &&
        readings.emplace(origin.reading.get(), step->device, origin.configuration).second) {
      found->readings.push_back({origin.reading, step->device, origin.configuration});
    }
    for (const Origin::TorchTensor& tensor : origin.torch_tensors) {
      const auto [first, last] = tensors.equal_range(tensor.object.ptr());
      const auto is_same = [&](const auto& seen) {
        return runtime::has_same_elements(*seen.second, tensor.view);
      };
      if (std::any_of(first, last, is_same)) continue;
      tensors.emplace(tensor.object.ptr(), &tensor.view);
      found->torch_tensors.push_back(tensor);
    }
    for (const nb::object& tensor : step->written_torch_tensors) {
      if (written.insert(tensor.ptr()).second) found->written_torch_tensors.push_back(tensor);
    }
  }
  return premises_ = found;
}

std::shared_ptr<const runtime::Batch> Graph::prepare(std::int64_t repeats, bool is_queued) {
  follow_environment();
  std::shared_ptr<const Premises> relied_on = premises();
  for (const Step& step : relied_on->fused_calls) check_dependencies(*step);
  const auto code_is_current = [](const Code& code) {
    return holds(*code.reading, *code.device, code.configuration);
  };
  if (!std::ranges::all_of(relied_on->readings, code_is_current) ||
      !std::ranges::all_of(relied_on->torch_tensors, is_in_place)) {
    revise(refreshed);
    relied_on = premises();
  }
  for (const nb::handle tensor : relied_on->written_torch_tensors) torch::bump_version(tensor);
  if (tape::is_in_use() || tape::concerns_autograd(relied_on->torch_tensors)) {
    // It may run Python code, which may change the graph.
    for (const Step& step : std::vector(steps_)) tape::note_launch(*step);
  }

  std::shared_ptr<runtime::Batch> dropped;
  if (batch_ && batch_->repeats != repeats && batch_.use_count() > 1) dropped = std::move(batch_);
  if (!batch_) {
    batch_ = std::make_shared<runtime::Batch>();
    for (const Step& step : steps_) batch_->launches.push_back(step->launch);
  }
  if (batch_->repeats != repeats) batch_->repeats = repeats;
  if (relied_on->torch_tensors.empty() || !(is_queued || needs_pins(runtime::length_of(*batch_)))) {
    return batch_;
  }
  const auto pinned =
      std::make_shared<std::pair<std::shared_ptr<runtime::Batch>, Pins>>(batch_, Pins());
  pinned->second = pin_torch_tensors(relied_on->torch_tensors);
  return {pinned, pinned->first.get()};
}

runtime::Queue* Graph::queue() const {
  return steps_.empty() ? nullptr : &steps_.front()->device->queue();
}

int Graph::traverse(visitproc visit, void* arg) const {
  for (const Step& step : steps_) {
    // The collector must be told of each reference once, so a shared step goes unreported.
    if (step.use_count() > 1) continue;
    Py_VISIT(step->origin.kernel.ptr());
    Py_VISIT(step->origin.grid.ptr());
    for (const nb::object& value : step->origin.values) Py_VISIT(value.ptr());
  }
  return 0;
}

}  // namespace lanewise::bindings
