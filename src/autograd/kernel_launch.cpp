#include "autograd/kernel_launch.h"

#include <algorithm>
#include <iterator>

#include "autograd/tape.h"
#include "runtime/bound_tensors.h"
#include "support/text.h"

namespace lanewise::autograd {
namespace {

using runtime::ForeignTensor;
using runtime::Tensor;

bool has_foreign_gradient(const runtime::ForeignTensors& tensors) {
  return std::ranges::any_of(tensors, [](const auto& tensor) {
    return tensor->gradient() != ForeignTensor::Gradient::None;
  });
}

class LaunchNotes {
 public:
  explicit LaunchNotes(const runtime::Command& command)
      : command_(command), operands_(operands_of(command.launch, command.specialization)) {}

  /// Finds what the launch reads that requires a gradient, and refuses what nothing could refuse
  /// later. An optimizer's kernel passes: it reads only the leaves that it updates, and what else
  /// it writes is its state.
  void check() {
    bool writes_leaf = false;
    bool has_other_source = false;
    const auto is_source = [&](const runtime::View& view, bool is_updated_leaf) {
      writes_leaf = writes_leaf || is_updated_leaf;
      has_other_source = has_other_source || (!is_updated_leaf && is_read(view));
      return is_read(view);
    };
    for (const Tensor* tensor : command_.tensors) {
      if (!is_tracked(tensor)) continue;
      const runtime::View& view = tensor->view();
      if (is_source(view, is_written(view) && leaf_of(*tensor) != nullptr)) reads_tape_ = true;
    }
    for (const auto& tensor : command_.foreign_tensors) {
      const ForeignTensor::Gradient gradient = tensor->gradient();
      if (gradient == ForeignTensor::Gradient::None) continue;
      concerns_foreign_ = true;
      const runtime::View& view = tensor->view;
      // A Tensor that shares a leaf concerns that library's tensors alone.
      const bool is_own = gradient == ForeignTensor::Gradient::Own;
      if (is_own ? is_source(view, is_written(view) && tensor->is_leaf()) : is_read(view)) {
        foreign_sources_.push_back(tensor.get());
        reads_foreign_ = reads_foreign_ || is_own;
      }
    }
    if (!has_other_source) return;
    if (writes_leaf) {
      refuse(describe("another that is a leaf, from which no gradient could flow back"),
             "Update parameters under no_grad().");
    }
    const auto loses = [&](const auto& operand) { return loses_gradient(operand); };
    if (command_.origin && std::ranges::any_of(operands_, loses)) {
      refuse(describe("floats to another library's array, which cannot carry one"),
             "To get plain values, detach() the tensor or launch under no_grad().");
    }
  }

  void note_writes() const {
    for (const auto& operand : operands_) {
      if (operand.use.written) runtime::note_write(operand.view);
    }
  }

  void make_writes_opaque() const {
    for (const auto& tensor : command_.foreign_tensors) {
      if (!concerns_foreign_ || !tensor->is_written) continue;
      tensor->make_opaque(foreign_sources_, command_.name());
    }
    if (!reads_tape_ && !reads_foreign_) return;
    for (const Tensor* tensor : command_.tensors) {
      const runtime::View& view = tensor->view();
      if (!ir::is_float(view.dtype) || leaf_of(*tensor) != nullptr || !is_written(view)) continue;
      make_opaque(*tensor,
                  concat("the kernel '", command_.name(),
                         "' read a tensor that requires a gradient and changed another in place, ",
                         "but a kernel has no gradient of its own"),
                  reads_foreign_
                      ? "Launch it under torch.no_grad() to treat what it writes as a constant."
                      : "Pair it with a backward kernel by lw.custom_gradient, or launch it under "
                        "lw.no_grad() to treat what it writes as a constant.");
    }
  }

 private:
  std::string describe(const char* written) const {
    return concat("the kernel '", command_.name(),
                  "' reads a tensor that requires a gradient, and writes ", written);
  }

  bool is_used(const runtime::View& view, bool ir::ParameterUse::* use) const {
    return std::ranges::any_of(operands_, [&](const auto& operand) {
      return operand.use.*use && may_overlap(operand.view, view);
    });
  }
  bool is_read(const runtime::View& view) const { return is_used(view, &ir::ParameterUse::read); }
  bool is_written(const runtime::View& view) const {
    return is_used(view, &ir::ParameterUse::written);
  }

  /// Whether it is written, and its owner could go on to use it as plain values. The tape can mark
  /// its own memory, and the other library its own, for its own sources.
  bool loses_gradient(const runtime::BoundTensor& operand) const {
    const runtime::View& view = operand.view;
    if (!operand.use.written || !ir::is_float(view.dtype) || view.size == 0) return false;
    bool is_borrowed = false;
    for (const Tensor* tensor : command_.tensors) {
      if (!may_overlap(view, tensor->view())) continue;
      if (!tensor->base().allocation->is_borrowed) return false;
      is_borrowed = true;
    }
    const auto holds = [&](const auto& tensor) { return may_overlap(view, tensor->view); };
    return reads_tape_ || is_borrowed || std::ranges::none_of(command_.foreign_tensors, holds);
  }

  const runtime::Command& command_;
  std::vector<runtime::BoundTensor> operands_;
  std::vector<const ForeignTensor*> foreign_sources_;
  bool concerns_foreign_ = false;
  bool reads_foreign_ = false;
  bool reads_tape_ = false;
};

}  // namespace

void note_launch(const runtime::Command& command) {
  const bool has_gradient = command.records_gradients && is_enabled() &&
                            (std::ranges::any_of(command.tensors, is_tracked) ||
                             has_foreign_gradient(command.foreign_tensors));
  if (!has_gradient && !runtime::is_watching()) return;
  LaunchNotes notes(command);
  if (has_gradient) notes.check();
  notes.note_writes();
  notes.make_writes_opaque();
}

std::shared_ptr<const runtime::Batch> prepare(runtime::Command command) {
  std::ranges::move(pin_all(command.foreign_tensors), std::back_inserter(command.launch.owners));
  note_writes(command.foreign_tensors);
  note_launch(command);
  auto batch = std::make_shared<runtime::Batch>();
  batch->launches.push_back(std::move(command.launch));
  return batch;
}

std::shared_ptr<const runtime::Batch> prepare(runtime::RecordedGraph& graph, std::int64_t repeats,
                                              bool is_queued) {
  const std::shared_ptr<const runtime::ForeignTensors> foreign = graph.refresh();
  note_writes(*foreign);
  if (is_in_use() || has_foreign_gradient(*foreign)) {
    // It may run the user's code, which may change the graph.
    for (const auto& command : std::vector(graph.commands())) note_launch(*command);
  }
  return graph.batch(repeats, is_queued);
}

}  // namespace lanewise::autograd
