// What a user does with a recorded graph. Its callers hold the embedder's lock.
#pragma once

#include <functional>

#include "calls/array.h"
#include "runtime/replacement.h"

namespace lanewise::calls {

/// Ends a `with` block. `restore` must add launches that give tensors their present contents.
void end_block(runtime::RecordedGraph& graph, bool keeps_commands,
               const std::function<void(std::vector<runtime::Tensor>)>& restore);
void add_command(runtime::RecordedGraph& graph, const runtime::Command& command);

/// For each of some names, the parameter of a command that takes it, if one does.
using Takers = std::vector<std::optional<std::size_t>>;
/// Binds again the chosen command, or all, if it is given a grid or takes one of the names. Throws
/// a Launch error for a name that none takes.
void update(runtime::RecordedGraph& graph, std::optional<std::size_t> chosen, bool has_grid,
            std::span<const std::string> names,
            const std::function<runtime::Command(const runtime::Command&, const Takers&)>& rebind);

runtime::Replacement replacement_of(const runtime::View& before, const Array& after);

/// Throws a Launch error for a graph that is within its own `with` block.
void check_recorded(const runtime::RecordedGraph& graph);
// If another graph is recording, these two add the commands to it instead.
/// Gives the seconds that the device took.
double run(runtime::RecordedGraph& graph);
void enqueue_graph(runtime::RecordedGraph& graph);
/// The seconds that one run takes, in each of `samples` groups of `runs`.
std::vector<double> time_runs(runtime::RecordedGraph& graph, std::size_t samples,
                              std::int64_t runs);

}  // namespace lanewise::calls
