// An array graph that is ready to be called: from arguments to a series of ordinary launches.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "fusion/lower.h"
#include "runtime/launch.h"
#include "runtime/tensor.h"

namespace lanewise::runtime {

/// The pairs of arguments that may share memory, and of which at least one is `written`.
std::vector<graph::Overlap> find_overlaps(std::span<const Argument> arguments,
                                          const std::vector<bool>& written);

/// Its callers take turns. Arguments are those of the graph, in order and of the right dtypes.
class ArrayProgram {
 public:
  /// The launches for one device, and for one way in which arguments overlap.
  struct Lowering {
    Device* device;
    int configuration;
    std::vector<graph::Overlap> overlaps;
    fusion::Plan plan;
    /// Stages that differ only in names share one, and so compile once.
    std::vector<std::shared_ptr<LaunchTable>> stages;
    bool has_been_compiled = false;
  };

  /// Where the parameters of the stages get their values, in one call.
  struct Operands {
    std::span<const Argument> arguments;
    std::span<const View* const> results;
    std::span<const Tensor> temporaries;
    const graph::SymbolValues& symbols;
  };

  using MachineFinder = schedules::Machine (*)(const Device& device);

  explicit ArrayProgram(graph::Graph graph);

  const graph::Graph& graph() const { return graph_; }
  bool writes(std::size_t argument) const { return written_[argument]; }

  /// Fills `symbols`, and says whether the graph serves these sizes and integers.
  bool accepts(std::span<const Argument> arguments, graph::SymbolValues& symbols) const;
  /// Throws for a window past an edge, or for a write to an array that is read-only or may repeat
  /// its elements.
  void check(std::span<const Argument> arguments, graph::SymbolValues& symbols) const;
  /// The result lives as long as the program.
  Lowering& lower(Device& device, std::span<const Argument> arguments, MachineFinder find_machine);

  static std::vector<Tensor> allocate_temporaries(const Lowering& lowering,
                                                  const graph::SymbolValues& symbols);
  /// Before a first call. It only saves time: a stage that it leaves compiles as it is launched.
  static void compile_stages(Lowering& lowering, const Operands& operands);
  /// Fills `words` for one stage.
  static const LaunchTable::Entry& resolve(Lowering& lowering, std::size_t stage,
                                           const Operands& operands, WordBuffer& words);

 private:
  graph::Graph graph_;
  std::vector<bool> written_;
  std::vector<std::unique_ptr<Lowering>> lowerings_;
};

}  // namespace lanewise::runtime
