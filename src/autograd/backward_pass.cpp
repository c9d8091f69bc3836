#include "autograd/backward_pass.h"

#include <algorithm>
#include <list>
#include <utility>

#include "graph/gradients/activity.h"
#include "graph/gradients/differentiate.h"
#include "runtime/array_stages.h"
#include "runtime/float_mode.h"
#include "runtime/recording.h"
#include "runtime/thread_count.h"
#include "support/lists.h"
#include "support/text.h"

namespace lanewise::autograd {

using graph::gradients::Request;
using runtime::ArrayProgram;
using runtime::Tensor;
using runtime::View;

namespace {

std::vector<std::int64_t> evaluated(const graph::Shape& sizes, const graph::SymbolValues& values) {
  return mapped(sizes, [&](const graph::Size& size) { return graph::evaluate(size, values); });
}

void check_overlaps(const Call& call) {
  const graph::Graph& graph = call.program.graph();
  for (int at = 0; at < std::ssize(call.arguments); ++at) {
    if (!call.program.writes(at)) continue;
    for (int other = 0; other < std::ssize(call.arguments); ++other) {
      const View* view = call.arguments[other].view;
      if (other == at || view == nullptr || !may_overlap(*call.arguments[at].view, *view)) continue;
      if (graph::gradients::may_share_memory(graph, at, other)) continue;
      refuse(concat(call.describe_write(at), " and then uses '", graph.arguments[other].name,
                    "', which may share its memory, so its gradient is unknown"),
             "Pass a copy of one: +x.");
    }
  }
}

}  // namespace

struct CompiledPass {
  Request request;
  std::vector<int> targets;
  std::vector<bool> reads;
  ArrayProgram program;
  bool has_all_seeds = false;
  std::shared_ptr<Derivatives> derivatives;  ///< Null until this pass is differentiated.
};

class Derivatives {
 public:
  explicit Derivatives(graph::Graph graph) : graph_(std::move(graph)) {}

  const graph::Graph& graph() const { return graph_; }

  /// The pass in which every output that depends on the wanted arguments has a gradient.
  CompiledPass& with_all_seeds(Request request) {
    for (CompiledPass& pass : passes_) {
      if (pass.has_all_seeds && pass.request.wanted == request.wanted &&
          pass.request.equal_sizes == request.equal_sizes) {
        return pass;
      }
    }
    const std::vector<bool> depends =
        graph::gradients::find_dependents(graph_, request.wanted).buffers;
    const std::vector<bool> written = graph::written_arguments(graph_);
    for (int number = 0; number < std::ssize(graph_.buffers); ++number) {
      const graph::Buffer& buffer = graph_.buffers[number];
      const bool is_output =
          buffer.role == graph::Buffer::Role::Result ||
          (buffer.role == graph::Buffer::Role::Argument && written[buffer.position]);
      if (is_output && depends[number]) request.seeded.push_back(number);
    }
    CompiledPass& pass = find(request);
    pass.has_all_seeds = true;
    return pass;
  }

  CompiledPass& find(const Request& request) {
    const auto known = std::ranges::find(passes_, request, &CompiledPass::request);
    if (known != passes_.end()) return *known;
    graph::gradients::Backward made = graph::gradients::differentiate(graph_, request);
    return passes_.emplace_back(CompiledPass{request, std::move(made.targets),
                                             std::move(made.reads),
                                             ArrayProgram(std::move(made.graph))});
  }

 private:
  graph::Graph graph_;
  std::list<CompiledPass> passes_;
};

std::shared_ptr<CompiledGraph> RecentGraphs::compile(graph::Graph graph) {
  constexpr std::size_t kMostGraphs = 64;
  auto found = std::ranges::find_if(
      graphs_, [&](const auto& known) { return known->program.graph() == graph; });
  if (found == graphs_.end()) {
    if (graphs_.size() == kMostGraphs) graphs_.pop_back();
    graphs_.push_back(
        std::make_shared<CompiledGraph>(CompiledGraph{ArrayProgram(std::move(graph))}));
    found = std::prev(graphs_.end());
  }
  std::rotate(graphs_.begin(), found, std::next(found));
  return graphs_.front();
}

std::string Call::describe_write(int argument) const {
  const graph::Graph& graph = program.graph();
  return concat('\'', graph.name, "' writes '", graph.arguments[argument].name, '\'');
}

bool Call::writes_within(std::uintptr_t first_byte, std::uintptr_t end_byte) const {
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    if (!program.writes(at)) continue;
    const View& written = *arguments[at].view;
    if (first_byte < written.end_byte && written.first_byte < end_byte) return true;
  }
  return false;
}

BackwardPass::BackwardPass(const Call& call, std::vector<bool> wanted)
    : device_(&call.device),
      find_machine_(call.find_machine),
      symbols_(call.symbols),
      scalars_(call.arguments.begin(), call.arguments.end()) {
  const graph::Graph& forward = call.program.graph();
  if (!call.derivatives) call.derivatives = std::make_shared<Derivatives>(forward);
  derivatives_ = call.derivatives;
  full_ = &derivatives_->with_all_seeds(
      {.wanted = std::move(wanted),
       .equal_sizes = graph::gradients::find_equal_sizes(forward, call.symbols)});
  for (runtime::Argument& scalar : scalars_) scalar.view = nullptr;
  if (outputs().empty()) return;
  if (runtime::is_recording()) {
    refuse("a graph cannot record an operation on a tensor that requires a gradient",
           "Record it under lw.no_grad().");
  }
  check_overlaps(call);
}

const graph::Graph& BackwardPass::graph() const {
  return derivatives_->graph();
}

const std::vector<int>& BackwardPass::outputs() const {
  return full_->request.seeded;
}

const std::vector<int>& BackwardPass::targets() const {
  return full_->targets;
}

bool BackwardPass::reads(int argument) const {
  return full_->reads[argument];
}

bool BackwardPass::has_output(int argument) const {
  return std::ranges::count(outputs(), graph().arguments[argument].buffer) != 0;
}

Gradients BackwardPass::run(std::span<const View* const> saved, std::span<const View* const> seeds,
                            const Recorder& record) const {
  runtime::refuse_while_recording("this operation");
  const runtime::DefaultFloatMode float_mode;
  CompiledPass& pass = pass_for(seeds, record != nullptr);
  const graph::Graph& backward = pass.program.graph();
  graph::SymbolValues values = symbols_;
  values.resize(backward.symbol_count);
  values[graph::kThreadCountSymbol] = runtime::thread_count();

  std::vector<runtime::Argument> arguments = scalars_;
  for (std::size_t at = 0; at < saved.size(); ++at) {
    ensure(saved[at] != nullptr || !pass.reads[at], "a backward pass reads what was not saved");
    arguments[at].view = saved[at];
  }
  std::vector<View> shaped_seeds;
  shaped_seeds.reserve(seeds.size());
  for (const View* seed : seeds) {
    if (seed == nullptr) continue;
    const auto shape = evaluated(backward.arguments[arguments.size()].sizes, values);
    arguments.push_back({&shaped_seeds.emplace_back(reshaped(*seed, shape))});
  }

  std::vector<Tensor> results;
  results.reserve(backward.results.size());
  std::vector<const View*> views;
  for (const int number : backward.results) {
    const graph::Buffer& buffer = backward.buffers[number];
    results.push_back(Tensor::allocate(*device_, buffer.dtype, evaluated(buffer.shape, values),
                                       runtime::Contents::Undefined));
    views.push_back(&results.back().view());
  }
  ArrayProgram::Lowering& lowering = pass.program.lower(*device_, arguments, find_machine_);
  const std::vector<Tensor> temporaries = ArrayProgram::allocate_temporaries(lowering, values);
  runtime::synchronize(device_->queue());
  runtime::run_stages(lowering, {arguments, views, temporaries, values}, [](runtime::Length) {});
  if (record) {
    record({pass.program, pass.derivatives, arguments, values, *device_, find_machine_}, results);
  }

  Gradients gradients(full_->targets.size());
  for (std::size_t at = 0; at < pass.targets.size(); ++at) {
    const auto input = std::ranges::find(full_->targets, pass.targets[at]) - full_->targets.begin();
    gradients.at(input) = std::move(results[at]);
  }
  return gradients;
}

CompiledPass& BackwardPass::pass_for(std::span<const View* const> seeds, bool is_recorded) const {
  if (!is_recorded && std::ranges::count(seeds, nullptr) == 0) return *full_;
  Request request = full_->request;
  request.keeps_rules = is_recorded;
  request.seeded.clear();
  for (std::size_t at = 0; at < seeds.size(); ++at) {
    if (seeds[at] != nullptr) request.seeded.push_back(outputs()[at]);
  }
  return derivatives_->find(request);
}

}  // namespace lanewise::autograd
