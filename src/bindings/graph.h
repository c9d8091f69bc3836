// Launches that are bound once and run many times. Its callers hold the GIL.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "bindings/call.h"
#include "runtime/queue.h"

namespace lanewise::bindings {

class Graph {
 public:
  /// A step is never changed, so code that lets other threads run may go on using one.
  using Step = std::shared_ptr<const Binding>;
  /// Gives a step's new form, or nothing if it stays as it is.
  using Revision = std::function<std::optional<Binding>(const Binding& step, std::size_t position)>;

  const std::vector<Step>& steps() const { return steps_; }
  void append(Step step);
  void clear();
  /// Changes every step that the revision asks to, or none if it throws.
  void revise(const Revision& revision);

  /// The launches, bound again wherever a kernel's globals, a device's settings or the storage of a
  /// PyTorch tensor have changed. The caller must go on to run them, or to queue them.
  std::shared_ptr<const runtime::Batch> prepare(std::int64_t repeats, bool is_queued);
  /// Null for a graph with no steps.
  runtime::Queue* queue() const;

  int traverse(visitproc visit, void* arg) const;

 private:
  struct Code {
    std::shared_ptr<Reading> reading;
    runtime::Device* device;
    int configuration;
  };
  /// Each thing that some step relies on, once.
  struct Premises {
    std::vector<Code> readings;
    std::vector<Step> fused_calls;  ///< The first step of each that has dependencies.
    std::vector<Origin::TorchTensor> torch_tensors;
    std::vector<nb::object> written_torch_tensors;
  };

  using Revised = std::vector<std::pair<std::size_t, Step>>;

  Revised work_out(const Revision& revision);
  std::shared_ptr<const Premises> premises();

  std::vector<Step> steps_;
  std::uint64_t changes_ = 0;
  // Both follow from the steps, and are null until they are needed.
  std::shared_ptr<runtime::Batch> batch_;
  std::shared_ptr<const Premises> premises_;
};

}  // namespace lanewise::bindings
