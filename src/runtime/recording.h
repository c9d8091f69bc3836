// While a graph is recording on a thread, that thread's launches join it instead of running.
#pragma once

#include <memory>
#include <vector>

#include "runtime/recorded_graph.h"

namespace lanewise::runtime {

/// One open `with` block.
struct Recording {
  /// Those that the host has filled and the commands write. The graph must put their contents back
  /// at each run. Throws a Launch error for one that the commands read first.
  std::vector<Tensor> find_overwritten() const;

  std::shared_ptr<const RecordedGraph> graph;
  Recording* outer;
  std::vector<SharedCommand> commands;  ///< They join the graph if the block ends without an error.
  std::vector<Tensor> filled_by_host;
};

/// The innermost, which `end_recording` frees. It has no destructor, because a thread that ends
/// with one open no longer has the embedder's lock.
inline constinit thread_local Recording* open_recording = nullptr;

inline bool is_recording() {
  return open_recording != nullptr;
}

void begin_recording(std::shared_ptr<const RecordedGraph> graph);
/// Throws a Launch error unless the graph is the latest to have begun.
std::unique_ptr<Recording> end_recording(const RecordedGraph& graph);
/// Null unless the graph is recording on this thread.
Recording* recording_of(const RecordedGraph& graph);

/// Only while `is_recording()`. The launch's owners must keep all of its tensors alive.
void record(Command command);

/// Throws a Launch error while recording. `action` completes "a graph cannot record ...".
void refuse_while_recording(const char* action);

/// For the host, before it reads or writes a tensor. Throws a Launch error if this would go
/// ahead of a launch that has been recorded in the open `with` block, and that it conflicts with.
void check_host_access(const View& view, ir::ParameterUse use);
/// For the host, once it has given a tensor its contents.
void note_host_fill(const Tensor& tensor);

}  // namespace lanewise::runtime
