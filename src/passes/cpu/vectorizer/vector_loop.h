#pragma once

#include <functional>

#include "passes/cpu/interior.h"
#include "passes/cpu/vectorizer/quotients.h"
#include "passes/cpu/vectorizer/widener.h"

namespace lanewise::passes::cpu::vectorizer {

/// One way to vectorise a loop.
struct VectorForm {
  BundleShape shape;
  std::vector<ir::Opcode> reductions;  ///< The combining op of each carried value.
  std::vector<Quotient> quotients;     ///< Where the loop is cut into segments.
  /// Whether a bundle's pieces are combined in each iteration, so that they can share factors.
  bool combines_pieces = false;
};

/// Builds the vector form of one `for` loop: whole bundles without masks in its interior, where
/// the guards hold, and single masked vectors for the rest. It counts iterations from zero.
class VectorLoop {
 public:
  /// `outer` gives the new form of a value from outside the loop.
  VectorLoop(ir::Builder& build, const Widening& widening, const ir::Op& loop,
             const VectorForm& form, const std::function<ir::Value*(ir::Value*)>& outer);

  /// Whether the interior of the loop, or of each segment, may begin after it does.
  static bool has_first_edge(const ir::Op& loop, const VectorForm& form,
                             const analysis::Facts& facts);

  /// Gives the loop's results.
  ir::Values build_whole();
  /// Only a loop over unmasked bundles, to be costed.
  const ir::Op& build_sample();

 private:
  /// For each reduction, one vector for each piece, or just one if pieces are combined.
  using Partials = ir::Values;

  int partials_per_reduction() const { return form_.combines_pieces ? 1 : shape_.pieces; }
  ir::Value* identity(std::size_t reduction) const;
  Partials start_partials();
  ir::Value* index_at(ir::Value* position);
  void begin_segment(ir::Value* position);
  void prepare(Widener& widener, ir::Value* position);
  bool segment_divides_by(int width);
  Partials run(Widener& widener, Partials partials);
  Partials run_combined(Widener& widener, Partials partials);
  Partials run_whole(ir::Value* position, const Partials& partials,
                     const std::function<Partials()>& otherwise);
  Partials run_masked(ir::Value* from, ir::Value* to, const Partials& partials);
  Partials run_bundles(ir::Value* from, ir::Value* to, const Partials& partials);
  Partials run_segment(ir::Value* from, const Partials& partials);
  Partials repeat(ir::Value* from, ir::Value* to, int step, const Partials& partials,
                  const ir::Builder::ForBody& body);

  ir::Builder& build_;
  const Widening& widening_;
  const ir::Op& loop_;
  const VectorForm& form_;
  BundleShape shape_;
  BundleShape tail_shape_;
  std::vector<std::pair<ir::Value*, ir::Value*>> inputs_;
  ir::Values operands_;
  Interior interior_;
  ir::Values guards_;  ///< Those that `interior_` does not settle, which each bundle tests.
  ir::Value* count_ = nullptr;
  ir::Value* segment_begin_ = nullptr;
  ir::Value* segment_end_ = nullptr;
  /// Of the segment: where it does anything, and its interior. Both begin at whole vectors.
  Interior::Run active_{};
  Interior::Run inside_{};
  /// Of the first quotient: what it most likely is in the next segment. Null outside their loop.
  ir::Value* next_quotient_ = nullptr;
  ir::Values segment_values_;  ///< Of each quotient or remainder, where the segment begins.
};

}  // namespace lanewise::passes::cpu::vectorizer
