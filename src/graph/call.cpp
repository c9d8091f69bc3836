
#include "graph/call.h"

#include <algorithm>

#include "support/text.h"

namespace lanewise::graph {
namespace {

class WindowChecker {
 public:
  WindowChecker(const Graph& graph, SymbolValues& symbols) : graph_(graph), symbols_(symbols) {}

  /// Checks the windows of `body`, and of every run of the bodies within it.
  void check(int body) {
    for (const Window& window : graph_.windows) {
      if (window.body == body) check_window(graph_, window, symbols_);
    }
    for (const Loop& loop : graph_.loops) {
      if (loop.parent != body) continue;
      for (const int inner : loop.bodies) check_runs(inner);
    }
  }

 private:
  void check_runs(int index) {
    const Body& body = graph_.bodies[index];
    const std::int64_t first = evaluate(body.first, symbols_);
    const std::int64_t count = evaluate(body.count, symbols_);
    const auto check_run = [&](std::int64_t run) {
      symbols_[body.start.atom()->id] = first + run * body.size;
      check(index);
    };
    if (count <= 0) return;
    check_run(0);
    check_run(count - 1);
    if (body.windows_are_linear) return;
    for (std::int64_t run = 1; run < count - 1; ++run) check_run(run);
  }

  const Graph& graph_;
  SymbolValues& symbols_;
};

bool bind_size(const Size& size, std::int64_t value, SymbolValues& symbols) {
  const Atom* symbol = size.atom();
  if (symbol == nullptr) return size.offset() == value;
  symbols[symbol->id] = value;
  return true;
}

}  // namespace

bool bind_symbols(const Graph& graph, std::span<const Actual> actuals, int thread_count,
                  SymbolValues& symbols) {
  if (actuals.size() != graph.arguments.size()) return false;
  symbols.resize(graph.symbol_count);
  symbols[kThreadCountSymbol] = std::max(thread_count, 1);
  for (const auto& [symbol, value] : graph.fixed_symbols) symbols[symbol] = value;
  for (std::size_t at = 0; at < actuals.size(); ++at) {
    const Parameter& argument = graph.arguments[at];
    const Actual& actual = actuals[at];
    if (argument.kind == Parameter::Kind::Integer) {
      bind_size(argument.sizes[0], actual.integer, symbols);
    } else if (argument.kind == Parameter::Kind::Tensor) {
      if (actual.shape.size() != argument.sizes.size()) return false;
      for (std::size_t axis = 0; axis < actual.shape.size(); ++axis) {
        if (!bind_size(argument.sizes[axis], actual.shape[axis], symbols)) return false;
      }
    }
  }
  return std::ranges::all_of(graph.guards, [&](const Guard& guard) {
    return holds(guard.relation, evaluate(guard.left, symbols), evaluate(guard.right, symbols));
  });
}

void check_window(const Graph& graph, const Window& window, const SymbolValues& symbols) {
  const std::int64_t begin = evaluate(window.begin, symbols);
  const std::int64_t end = evaluate(window.end, symbols);
  const std::int64_t extent = evaluate(window.extent, symbols);
  if (0 <= begin && begin <= end && end <= extent) return;
  const std::string cause =
      begin > end ? concat("the window ", begin, ':', end, " of ", window.subject, " runs backward")
                  : concat("the window ", begin, ':', end, " is out of bounds for ", window.subject,
                           ", whose size is ", extent);
  Error error(ErrorKind::Bounds, cause, graph.span(window.location),
              "A window at a run-time position is not clamped, and does not count from the end.");
  error.kernel = graph.name;
  throw std::move(error);
}

void check_windows(const Graph& graph, SymbolValues& symbols) {
  if (!graph.windows.empty()) WindowChecker(graph, symbols).check(kNone);
}

std::vector<bool> written_arguments(const Graph& graph) {
  std::vector<bool> written(graph.arguments.size());
  for (const Node& node : graph.nodes) {
    if (node.kind != NodeKind::Write) continue;
    const Buffer& buffer = graph.buffers[node.buffer];
    if (buffer.role == Buffer::Role::Argument) written[buffer.position] = true;
  }
  return written;
}

}  // namespace lanewise::graph
