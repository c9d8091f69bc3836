#include "calls/graph_calls.h"

#include <algorithm>

#include "autograd/kernel_launch.h"
#include "calls/kernel.h"
#include "runtime/recording.h"
#include "runtime/running.h"
#include "support/text.h"

namespace lanewise::calls {
namespace {

using namespace runtime;

std::optional<std::size_t> find_taker(const Command& command, const std::string& name) {
  if (!command.origin) return std::nullopt;
  const auto& parameters = static_cast<const KernelOrigin&>(*command.origin).kernel->parameters;
  const auto found = std::ranges::find(parameters, name, &KernelParameter::name);
  if (found == parameters.end() || found->is_tuned) return std::nullopt;
  return found - parameters.begin();
}

bool join_recording(const RecordedGraph& graph) {
  if (!is_recording()) return false;
  std::ranges::copy(graph.commands(), std::back_inserter(open_recording->commands));
  return true;
}

double run_repeatedly(RecordedGraph& graph, std::int64_t repeats) {
  if (graph.queue() == nullptr) return 0;
  synchronize(*graph.queue());
  return run_now(autograd::prepare(graph, repeats, false));
}

}  // namespace

void end_block(RecordedGraph& graph, bool keeps_commands,
               const std::function<void(std::vector<Tensor>)>& restore) {
  const std::unique_ptr<Recording> ended = end_recording(graph);
  if (!keeps_commands) return;
  if (auto written = ended->find_overwritten(); !written.empty()) restore(std::move(written));
  for (const SharedCommand& command : ended->commands) graph.append(command);
}

void add_command(RecordedGraph& graph, const Command& command) {
  const SharedCommand shared = std::make_shared<Command>(command);
  if (Recording* open = recording_of(graph)) return open->commands.push_back(shared);
  graph.append(shared);
}

void update(RecordedGraph& graph, std::optional<std::size_t> chosen, bool has_grid,
            std::span<const std::string> names,
            const std::function<Command(const Command&, const Takers&)>& rebind) {
  std::span commands(graph.commands());
  if (chosen) commands = {&graph.commands().at(*chosen), 1};
  for (const std::string& name : names) {
    const auto takes = [&](auto& command) { return find_taker(*command, name).has_value(); };
    if (std::ranges::any_of(commands, takes)) continue;
    const std::string what = concat(" a value for '", name, '\'');
    if (commands.size() == 1) refuse_command(*commands[0], "the launch does not take" + what);
    throw Error(ErrorKind::Launch, "no launch of the graph takes" + what);
  }
  Takers takers(names.size());
  graph.revise([&](const Command& command, std::size_t position) -> std::optional<Command> {
    if (chosen && position != *chosen) return std::nullopt;
    if (has_grid && !command.origin) {
      refuse_command(command, "the grid of an array operation follows from its shapes");
    }
    bool changes = has_grid;
    for (std::size_t at = 0; at < names.size(); ++at) {
      takers[at] = find_taker(command, names[at]);
      changes = changes || takers[at];
    }
    return changes ? std::optional(rebind(command, takers)) : std::nullopt;
  });
}

Replacement replacement_of(const View& before, const Array& after) {
  Replacement made{before, after.view(), after.device(), after.owner()};
  if (after.has_torch_memory()) made.foreign = {after.as_foreign(false), after.as_foreign(true)};
  return made;
}

void check_recorded(const RecordedGraph& graph) {
  if (!is_recording() || recording_of(graph) == nullptr) return;
  throw Error(ErrorKind::Launch, "the graph is still recording", {},
              "Run it after its `with` block.");
}

double run(RecordedGraph& graph) {
  return join_recording(graph) ? 0 : run_repeatedly(graph, 1);
}

void enqueue_graph(RecordedGraph& graph) {
  if (join_recording(graph) || graph.queue() == nullptr) return;
  Queue& queue = *graph.queue();
  submit(queue, autograd::prepare(graph, 1, true));
}

std::vector<double> time_runs(RecordedGraph& graph, std::size_t samples, std::int64_t runs) {
  std::vector<double> seconds(samples);
  for (double& sample : seconds) {
    embedder.run_signal_handlers();
    sample = run_repeatedly(graph, runs) / static_cast<double>(runs);
  }
  return seconds;
}

}  // namespace lanewise::calls
