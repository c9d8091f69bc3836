#pragma once

#include <unordered_map>
#include <unordered_set>

#include "analysis/facts.h"
#include "analysis/uniformity.h"
#include "analysis/uses.h"
#include "ir/rewriter.h"
#include "ir/written_buffers.h"
#include "passes/common/remarks.h"
#include "passes/cpu/interior.h"
#include "passes/cpu/vectorizer/bundle.h"

namespace lanewise::passes::cpu::vectorizer {

struct LoopRuns {
  double trips = 1;
  bool is_aside = false;  ///< Whether it only prepares for another loop.
};

/// Shuffles within this many lanes are cheap on every target.
inline constexpr int kQuad = 4;
/// Whether the lanes lie too far apart for a few loads and shuffles.
bool needs_gather(const Piece& index);

/// What all the widenings of one loop share.
struct Widening {
  const ir::Op& loop;
  const Target& target;
  const analysis::Facts& facts;
  const analysis::Uses& uses;
  const ir::WrittenBuffers& written;  ///< By the whole function.
  const analysis::Uniformity& uniformity;
  Remarks& remarks;
  std::unordered_map<const ir::Op*, LoopRuns>& loop_runs;  ///< Of the loops that widening makes.
};

/// The lanes that are running.
struct Mask {
  Bundle lanes;
  bool never_empty = true;

  bool is_full() const;
};

/// Rewrites scalar code to run for all the lanes of a `BundleShape` at once, in lock step. It takes
/// on trust that the lanes may do so. A uniform value stays a scalar, bound in the `Rewriter`.
class Widener : public ir::Rewriter {
 public:
  /// With an `interior`, all lanes lie within it.
  Widener(ir::Builder& builder, const Widening& widening, BundleShape shape,
          const Interior* interior = nullptr);

  BundleBuilder bundles;
  Mask mask;

  Bundle get(ir::Value* old);
  void set(const ir::Value* old, Bundle bundle);
  void widen(const ir::Region& region);
  /// Widens, ahead of their turn, the pure ops behind a value within `region`.
  Bundle evaluate_early(ir::Value* old, const ir::Region& region);
  /// Gives a value in advance, so that the op which makes it is skipped.
  void settle(const ir::Value* old, Bundle bundle);

 private:
  /// Values that pass through control flow: one scalar for each that is uniform, and otherwise one
  /// vector for each piece.
  struct Slot {
    bool varies;
    std::optional<ir::Scalar> narrow;     ///< What an integer that fits in it travels as.
    ir::Scalar wide = ir::Scalar::Int64;  ///< What it is, if so.
  };
  using Layout = std::vector<Slot>;
  using Bundles = std::vector<Bundle>;

  // widener.cpp
  void rewrite(const ir::Op& op) override;
  bool is_uniform(const ir::Value* old) const { return !varying_.contains(old); }
  Bundles get(std::span<ir::Value* const> old);
  void set(std::span<ir::Value* const> old, const Bundles& values);
  ir::Value* on_tie(ir::Value* old, const ir::Op& tie, int depth = 0);
  void widen_elementwise(const ir::Op& op);
  void widen_array(const ir::Op& op);
  Mask narrowed(const Bundle& condition);
  ir::Value* any_lane(const Mask& lanes);
  ir::Value* first_running(const Bundle& bundle);
  /// The range of the `old` value that it makes may allow narrower lanes.
  Bundle blend(const Bundle& condition, const Bundle& if_true, const Bundle& if_false,
               const ir::Value* old = nullptr);

  // widen_control.cpp
  ir::Values pack(const Bundles& values, const Layout& varies);
  Bundles unpack(std::span<ir::Value* const> packed, const Layout& varies);
  Layout carried_layout(const ir::Op& loop) const;
  Bundles widen_under(const Mask& lanes, const ir::Region& region);
  Bundles choose(ir::Value* condition, const std::function<Bundles()>& if_true,
                 const std::function<Bundles()>& if_false, std::string_view text = {});
  Bundles widen_if_any(const Mask& lanes, const ir::Region& region);
  void widen_if(const ir::Op& op);
  ir::Value* surely_is(ir::Value* condition, bool truth, int depth = 0);
  Bundles widen_one_side(const ir::Op& op, std::size_t side, const Bundle& taken);

  // widen_loops.cpp
  void widen_for(const ir::Op& op);
  void widen_while(const ir::Op& op);
  Bundles run_together(const ir::Op& loop, const ir::Values& bounds, const Bundles& initial,
                       const std::function<Bundle(ir::Value*)>& index, double trips);
  Bundles run_apart(const ir::Op& loop, double trips, Bundles initial, const Layout& varies,
                    const std::function<Bundle(const Bundles&)>& test,
                    const std::function<Bundles(const Bundles&)>& body);
  Bundles run_ragged_end(const ir::Op& loop, const Bundles& state, const Bundle& index,
                         ir::Value* left, std::int64_t slope);
  bool widen_window(const ir::Op& loop);
  bool widen_late_starters(const ir::Op& loop);
  ir::Value* least_lane(const Bundle& bundle);

  // widen_access.cpp
  void widen_access(const ir::Op& op);
  Bundle element_index(const ir::Op& op);
  ir::Value* index_vector(const ir::Op& op, const Piece& index);
  Piece load_piece(const ir::Op& op, const Piece& index, const Piece& lanes, const Piece& other);
  bool is_dense(const ir::Value* buffer) const;
  void store_piece(const ir::Op& op, const Piece& index, const Piece& lanes, const Piece& value);
  bool may_be_consecutive(ir::Value* old_index, int depth = 0);
  bool keeps_close(ir::Value* old, int depth = 0);
  ir::Value* lanes_are_consecutive(ir::Value* indices, ir::Value* lanes);
  void widen_private_access(const ir::Op& op, const Bundle& index);
  void remark(const ir::Op& op, std::string_view manner);

  // widen_permuted.cpp
  ir::Value* load_through_windows(const ir::Op& op, const Piece& index, const Piece& lanes);
  ir::Value* load_from_window(const ir::Op& op, ir::Value* indices, ir::Value* lanes, int vectors,
                              const ir::Builder::Branch& gather);
  ir::Value* look_up(const ir::Op& op, const Piece& index);

  // widen_piecewise.cpp
  /// Where `holds`, a value is the affine `value`.
  struct Case {
    Bundle holds;
    Bundle value;
    bool is_row = false;
  };
  std::vector<Case> cases_of(ir::Value* old, int depth = 0);
  std::vector<Case> cases_of_rows(const Bundle& rows, ir::Value* stride);
  std::vector<Case> cases_of_steps(ir::Value* old, int depth = 0);
  std::vector<Case> combine_cases(const ir::Op& op, const std::vector<Case>& left,
                                  const std::vector<Case>& right);
  bool access_piecewise(const ir::Op& op, const Mask& lanes);

  // widen_narrow.cpp
  bool picks_from_words(ir::Scalar element, const Piece& index) const;
  ir::Value* pick_from_words(const ir::Values& windows, const ir::Numbers& positions);
  ir::Value* gather_from_words(const ir::Op& op, const Piece& index);

  // widen_transposed.cpp
  bool load_by_transposing(const ir::Op& op);
  ir::Values lanes_of(const Piece& piece);
  std::array<ir::Value*, kQuad> load_quads(ir::Value* buffer, const ir::Values& starts,
                                           ir::Value* offset);
  void store_quads(ir::Value* buffer, const ir::Values& starts, ir::Value* offset,
                   const std::array<ir::Value*, kQuad>& columns);

  // widen_staged.cpp
  Bundles run_uniform_loop(const ir::Op& loop);
  void stage_reused_loads(const ir::Op& outer);
  std::vector<const ir::Op*> find_row_walks(const ir::Op& loop);
  Bundle index_at(const ir::Op& access, const ir::Region& scope, ir::Value* position);
  void repeat_aside(ir::Value* from, ir::Value* to, int step, double trips,
                    const std::function<void(ir::Value*)>& body);
  void fill_stage(const ir::Op& load, const ir::Region& scope, ir::Value* count, double trips);
  std::vector<const ir::Op*> find_row_stores(const ir::Op& loop);
  void empty_stage(const ir::Op& store, const ir::Op& loop, ir::Value* count, double trips);
  bool access_stage(const ir::Op& access);

  // widen_edge_tests.cpp
  bool load_up_to_edge(const ir::Op& op, const Bundle& index);

  // widen_interleaved.cpp
  bool store_by_interleaving(const ir::Op& op);

  // widen_checks.cpp
  void widen_check(const ir::Op& op);
  ir::Value* surely_in_range(const Bundle& index, ir::Value* limit);
  Bundle out_of_range(const Bundle& index, const Bundle& limit);

  // widen_collectives.cpp
  void widen_collective(const ir::Op& op);
  Bundle exchange(const Bundle& values, const Bundle& sources);
  void widen_exchange(const ir::Op& op);

  // widen_matrices.cpp
  void widen_matrix_op(const ir::Op& op);
  ir::Value* choose_matrix(const Bundle& condition, ir::Value* if_true, ir::Value* if_false);

  // widen_records.cpp
  bool load_record(const ir::Op& op);

  // widen_updates.cpp
  bool combine_atomic(const ir::Op& op, const Bundle& index, const Mask& lanes);
  bool reduce_plainly(const ir::Op& op, const Bundle& index, const Mask& lanes);
  bool widen_if_owned(const ir::Op& op);
  std::size_t scatter_together(std::span<ir::Op* const> ops);

  // widen_serially.cpp
  void run_lane_by_lane(std::span<const ir::Op* const> ops);
  void for_each_running_lane(const std::function<void(ir::Value*)>& run);
  bool is_cheap_to_repeat(const ir::Value* old);
  ir::Value* spill(const Bundle& bundle);
  Bundle reload(ir::Value* array);

  const Widening& widening_;
  const analysis::Facts& facts_;
  const Interior* interior_;
  std::unordered_map<const ir::Value*, Bundle> varying_;
  std::unordered_set<const ir::Value*> private_arrays_;
  std::unordered_set<const ir::Value*> settled_;  ///< Known ahead of their ops.
  /// Loads still to come, whose values a transposition has already given.
  std::unordered_map<const ir::Op*, Bundle> loaded_early_;
  /// Accesses whose elements are in an array, with the index of their loop at its first row.
  std::unordered_map<const ir::Op*, std::pair<ir::Value*, ir::Value*>> staged_;
  /// Stores still to come that fill a range together, each with all of them.
  std::unordered_map<const ir::Op*, std::vector<const ir::Op*>> put_off_;
};

}  // namespace lanewise::passes::cpu::vectorizer
