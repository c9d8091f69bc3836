#include "runtime/recording.h"

#include <utility>

#include "support/text.h"

namespace lanewise::runtime {

std::vector<Tensor> Recording::find_overwritten() const {
  std::vector<Tensor> overwritten;
  for (const Tensor& tensor : filled_by_host) {
    bool is_read = false;
    for (const SharedCommand& command : commands) {
      const ir::ParameterUse use = command->use_of(tensor.view());
      is_read = is_read || use.read;
      if (!use.written) continue;
      if (is_read) {
        refuse_command(
            *command,
            "this updates a tensor that got its contents within the graph's `with` block, so it is "
            "unclear whether each run starts from those or from the last run's",
            "To carry it from run to run, fill it before the block. To start afresh, assign a "
            "number or a Tensor to it first, as in t[...] = 0.");
      }
      overwritten.push_back(tensor);
      break;
    }
  }
  return overwritten;
}

void begin_recording(std::shared_ptr<const RecordedGraph> graph) {
  open_recording =
      std::make_unique<Recording>(Recording{std::move(graph), open_recording}).release();
}

std::unique_ptr<Recording> end_recording(const RecordedGraph& graph) {
  if (!is_recording() || open_recording->graph.get() != &graph) {
    throw Error(ErrorKind::Launch,
                "this graph is not the latest to have begun recording on this thread");
  }
  return std::unique_ptr<Recording>(std::exchange(open_recording, open_recording->outer));
}

Recording* recording_of(const RecordedGraph& graph) {
  Recording* open = open_recording;
  while (open != nullptr && open->graph.get() != &graph) open = open->outer;
  return open;
}

void record(Command command) {
  open_recording->commands.push_back(std::make_shared<Command>(std::move(command)));
}

void refuse_while_recording(const char* action) {
  if (!is_recording()) return;
  throw Error(ErrorKind::Launch, concat("a graph cannot record ", action), {},
              "Move it out of the graph's `with` block.");
}

void check_host_access(const View& view, ir::ParameterUse use) {
  if (!is_recording()) return;
  for (const SharedCommand& command : open_recording->commands) {
    const ir::ParameterUse recorded = command->use_of(view);
    if (!recorded.written && !(recorded.read && use.written)) continue;
    throw Error(ErrorKind::Launch,
                concat("the tensor cannot be ", use.written ? "assigned to" : "read", " here: '",
                       command->name(), "' ", recorded.written ? "writes" : "reads",
                       " it, and has been recorded but not run"),
                {}, "Move this after the graph's run().");
  }
}

void note_host_fill(const Tensor& tensor) {
  if (is_recording()) open_recording->filled_by_host.push_back(tensor);
}

}  // namespace lanewise::runtime
