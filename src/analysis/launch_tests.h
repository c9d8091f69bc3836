#pragma once

#include <map>
#include <optional>
#include <vector>

#include "analysis/index_polynomials.h"
#include "analysis/range_graph.h"

namespace lanewise::analysis {

/// Whether a polynomial in a launch's sizes and scalars is known not to be negative.
struct LaunchTest {
  bool passed = false;
  bool is_needed = false;  ///< Otherwise it only chose between two lines of proof.
};
using LaunchTests = std::map<Polynomial, LaunchTest>;

/// The values of the symbols that follow from one launch.
class LaunchValues {
 public:
  /// `words` has the range of each argument word, which is all of Int64 if it is not known.
  LaunchValues(const IndexPolynomials& indices, std::vector<Interval> words)
      : indices_(indices), words_(std::move(words)) {}

  bool is_natural(const Polynomial& polynomial);

 private:
  Interval of(int number);
  Interval of(const Polynomial& polynomial, bool takes_least = false);

  const IndexPolynomials& indices_;
  std::vector<Interval> words_;
  std::vector<std::optional<Interval>> symbols_;
};

/// Adds the nodes that compute such a polynomial, and gives the last.
RangeGraph::NodeId add_nodes(RangeGraph& graph, const IndexPolynomials& indices,
                             const Polynomial& polynomial,
                             std::map<int, RangeGraph::NodeId>& symbol_nodes);

}  // namespace lanewise::analysis
