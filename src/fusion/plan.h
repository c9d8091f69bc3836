// A graph lowered to kernels, and what a call must do to run them:
//
//   SymbolValues symbols;
//   if (!bind_symbols(graph, actuals, thread_count, symbols)) { try another trace }
//   check_windows(graph, symbols);
//   const Plan& plan = lower(graph, overlaps, machine), made once for each list of overlaps;
//   allocate graph.results and plan.temporaries, with `evaluate(size, symbols)`;
//   for each stage, launch `evaluate(stage.programs, symbols)` programs of `stage.threads` threads.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "schedules/machine.h"

namespace lanewise::array {

/// One argument of a call.
struct Actual {
  std::span<const std::int64_t> shape;  ///< Of a tensor.
  std::int64_t integer = 0;             ///< Of an integer.
};

/// The symbol that stands for how many threads run a launch. No result depends on it.
inline constexpr int kThreadCountSymbol = 0;

/// Fills `symbols`, and says whether ranks, static sizes and guards allow the graph to serve this
/// call. Dtypes are the caller's to match.
bool bind_symbols(const Graph& graph, std::span<const Actual> actuals, int thread_count,
                  SymbolValues& symbols);
/// Throws a Bounds error for a window past an edge. It overwrites the symbols of chunks' starts.
void check_windows(const Graph& graph, SymbolValues& symbols);
void check_window(const Graph& graph, const Window& window, const SymbolValues& symbols);

/// For each argument, whether the graph assigns into it.
std::vector<bool> written_arguments(const Graph& graph);

/// Two tensor arguments that may share memory, of which at least one is written.
struct Overlap {
  int first = 0;
  int second = 0;
  bool same_elements = false;  ///< Equal indices name the same element, of one dtype.

  friend bool operator==(const Overlap&, const Overlap&) = default;
};

/// Where one parameter of a stage gets its value.
struct Source {
  enum class Kind : std::uint8_t {
    Argument,   ///< The call's argument `position`: a tensor, a float (as f64) or a bool.
    Result,     ///< The buffer `graph.results[position]`.
    Temporary,  ///< `plan.temporaries[position]`.
    Integer,    ///< The value of `size`.
  };
  Kind kind = Kind::Argument;
  int position = 0;
  Size size;
};

/// The message of the only `assert` that a stage may hold.
inline constexpr const char* kTakeFailure = "take: an index is out of bounds for its axis";

struct Stage {
  std::shared_ptr<const ir::Function> function;
  std::vector<Source> sources;  ///< One for each parameter.
  Size programs;                ///< Along axis 0. It may be zero.
  int threads = 1;              ///< Of each program, along axis 0.
};

/// Memory with one axis, which need not be cleared, and is free again after the last stage.
struct Temporary {
  ir::Scalar dtype = ir::Scalar::Float32;
  Size length;
};

struct Plan {
  std::vector<Stage> stages;  ///< They run in order.
  std::vector<Temporary> temporaries;
};

/// The result is as if each operation ran to its end before the next began, as in NumPy.
Plan lower(const Graph& graph, std::span<const Overlap> overlaps = {}, const Machine& machine = {});

}  // namespace lanewise::array
