#pragma once

#include <array>
#include <optional>
#include <vector>

#include "analysis/interval.h"
#include "ir/builder.h"
#include "support/target.h"

namespace lanewise::passes::cpu::vectorizer {

/// How many iterations run side by side: several machine vectors, so that many are in flight.
struct BundleShape {
  int lanes = 1;
  int pieces = 1;

  int width() const { return lanes * pieces; }
};

/// One machine vector's worth of a value, in the cheapest form that is known.
struct Piece {
  /// A scalar that all lanes share, the base of `offsets`, a look-up table, or a vector.
  ir::Value* value = nullptr;
  ir::Numbers offsets;  ///< If not empty, each lane is `value` plus its offset.
  ir::Value* table_index =
      nullptr;  ///< If set, each lane is the lane of `value` that this chooses.

  bool is_same() const { return offsets.empty() && !value->type.is_vector(); }
  bool is_affine() const { return value->type == ir::kInt; }
  bool is_contiguous() const;
  ir::Scalar scalar() const { return value->type.scalar; }
  friend bool operator==(const Piece&, const Piece&) = default;
};

/// A value in every lane of a `BundleShape`.
using Bundle = std::vector<Piece>;

inline bool is_matrix(const Bundle& bundle) {
  return bundle[0].value->type.is_matrix();
}

/// The scalar that every lane holds, or null.
ir::Value* uniform_value(const Bundle& bundle);

/// What is known of an integer op's operands and result, in the lanes that matter.
struct OperandRanges {
  std::array<analysis::Interval, 3> operands{};
  analysis::Interval result;
};

/// The narrowest integer that holds the range and is worth using with that many lanes, if any.
std::optional<ir::Scalar> narrowest(const Target& target, int lanes, analysis::Interval range);

/// Arithmetic on bundles.
class BundleBuilder {
 public:
  BundleBuilder(ir::Builder& build, const Target& target, BundleShape shape)
      : shape(shape), build_(build), target_(target) {}

  const BundleShape shape;

  Bundle uniform(ir::Value* scalar) const { return Bundle(shape.pieces, Piece{scalar}); }
  /// `base + lane * step`, with lanes counted across the pieces.
  Bundle ramp(ir::Value* base, std::int64_t step = 1);
  static Bundle of_vectors(std::span<ir::Value* const> vectors);

  ir::Value* vector(const Piece& piece);
  ir::Values vectors(const Bundle& bundle);

  Bundle apply(ir::Opcode opcode, ir::Scalar result, const std::vector<Bundle>& operands,
               const OperandRanges& ranges = {});
  /// For an op whose result has the type of its last operand.
  Bundle apply(ir::Opcode opcode, const std::vector<Bundle>& operands);

  /// Of a bundle of bools.
  ir::Value* any(const Bundle& mask);
  ir::Value* all(const Bundle& mask);
  ir::Value* first_lane(const Bundle& mask);
  ir::Value* last_lane(Bundle mask);
  /// Combines the upper half of the lanes with the lower, until one is left.
  ir::Value* reduce(ir::Opcode opcode, const Bundle& bundle);
  /// Of integers. Each lane gets its own and those before it.
  Bundle prefix_sums(const Bundle& bundle);
  ir::Value* extract(const Bundle& bundle, ir::Value* lane);
  /// The lanes at `positions` of `sources` laid end to end. The sources have one type.
  ir::Value* pick(const ir::Values& sources, const ir::Numbers& positions);
  /// Null unless the bundle is a ramp, whose base and step this then gives.
  ir::Value* ramp_base(const Bundle& bundle, std::int64_t& step);

 private:
  Piece with_offsets(ir::Value* base, ir::Numbers offsets);
  Piece of_vector(ir::Value* vector);
  Piece apply_to_piece(ir::Opcode opcode, ir::Scalar result, const Bundle& operands,
                       const OperandRanges& ranges);
  ir::Value* compute(ir::Opcode opcode, ir::Type type, ir::Values operands,
                     const OperandRanges& ranges);
  ir::Value* compute_in_short_lanes(ir::Opcode opcode, ir::Type type, ir::Values operands,
                                    const OperandRanges& ranges);
  std::optional<Piece> compare_offsets(ir::Opcode opcode, const Piece& a, const Piece& b);
  std::optional<Piece> keep_affine(ir::Opcode opcode, const Piece& a, const Piece& b);
  std::optional<Piece> split_at_alignment(ir::Opcode opcode, const Piece& a, std::int64_t constant);
  std::optional<Piece> make_table(const Piece& source, analysis::Interval range);
  std::optional<Piece> map_table(ir::Opcode opcode, const Bundle& operands);

  ir::Builder& build_;
  const Target& target_;
};

}  // namespace lanewise::passes::cpu::vectorizer
