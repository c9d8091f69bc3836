// What the tape and another library's autograd learn from the launch of a kernel, which neither can
// differentiate.
#pragma once

#include "runtime/recorded_graph.h"

namespace lanewise::autograd {

/// Before a launch: notes its writes. If it reads a tensor that requires a gradient, what it writes
/// becomes opaque, so that a backward pass through it raises instead of missing a term. Where
/// nothing could carry that mark, it throws a `GradientError` now.
void note_launch(const runtime::Command& command);

/// The launch as a batch that is about to be run or queued, with all of the above done.
std::shared_ptr<const runtime::Batch> prepare(runtime::Command command);
std::shared_ptr<const runtime::Batch> prepare(runtime::RecordedGraph& graph, std::int64_t repeats,
                                              bool is_queued);

}  // namespace lanewise::autograd
