#include "fusion/cpu/product_tiles.h"

#include "schedules/cpu/matmul.h"
#include "schedules/loops.h"

namespace lanewise::fusion::cpu {
namespace {

/// A right operand that lies along its columns is read fastest in long runs.
constexpr std::int64_t kMostColumnsAlongDepth = 256;
/// Every cut between rows packs the right operand once more, and one between columns reads the
/// left.
constexpr std::int64_t kFewestTileRows = 24;
constexpr std::int64_t kFewestTileColumns = 96;
/// A tile holds whole register tiles.
constexpr std::int64_t kStripRows = 6;
constexpr std::int64_t kDotRows = 4;
/// Each pair of tiles has at least this many multiplications, until there are enough pairs.
constexpr std::int64_t kWorkOfAPair = 1 << 26;
constexpr std::int64_t kEnoughPairs = 4;

/// An odd number of tiles would leave one of two cores idle at the end.
Size even_if_several(const Size& count) {
  return min(floor_div(count + 1, 2) * 2, count * 2 - 1);
}

Size side_of(const Size& extent, const Size& parts, std::int64_t multiple, std::int64_t most) {
  const Size side = ceil_div(extent, parts * multiple) * multiple;
  return max(min(side, extent.constant() ? min(extent, most) : most), 1);
}

/// Vectors still load elements this far apart without a gather.
constexpr std::int64_t kLongestShortStep = 4;

bool steps_shortly(const Size& coordinate, const Size& variable) {
  if (variable == 0) return false;
  const std::int64_t step = coefficient_of(coordinate, variable).value_or(0).constant().value_or(0);
  return step != 0 && std::abs(step) <= kLongestShortStep;
}

ir::Scalar source_of(const Term& term) {
  if (term.kind != TermKind::Apply || term.opcode != ir::Opcode::Cast) return term.type;
  const ir::Scalar from = term.operands[0]->type;
  return schedules::only_widens(from, term.type) ? from : term.type;
}

schedules::MatmulOperand describe_operand(const Term* operand, const Size& side,
                                          const Size& depth) {
  schedules::MatmulOperand described{
      .along_depth = false, .cost = graph::cost({&operand, 1}), .source = source_of(*operand)};
  // The largest array that it loads decides, and that one's index has the most variables undivided.
  int best = -1;
  graph::search({&operand, 1}, [&](const Term& term) {
    if (term.kind != TermKind::Load || !mentions(term.index, depth)) return true;
    std::int64_t period = 1;
    int variables = 0;
    for (const Size& coordinate : term.index) {
      for_each_atom(coordinate, [&](const Atom& atom) {
        variables += atom.kind == Atom::Kind::Variable && atom.id != depth.atom()->id ? 1 : 0;
        if (atom.kind == Atom::Kind::FloorDiv && atom.left == depth) {
          period = std::max(period, atom.right.constant().value_or(1));
        }
      });
    }
    described.depth_period = std::max(described.depth_period, period);
    const int score = 2 * variables + (period <= 2 ? 1 : 0);
    if (score > best) {
      best = score;
      const Size& last = term.index.back();
      const std::optional<Size> step = coefficient_of(last, depth);
      described.along_depth = step ? *step == 1 : period > 1 && !steps_shortly(last, side);
    }
    return true;
  });
  return described;
}

}  // namespace

schedules::MatmulProblem describe_product(const Group& group, const Definition& definition,
                                          const ProductAxes& axes) {
  const auto capacity = [&](const Size& variable) {
    return variable == 0 ? std::optional<std::int64_t>(1) : group.capacity_of(variable);
  };
  const auto is_filled = [&](const Size& variable) {
    return variable != 0 && group.filled_tiles.contains(variable.atom()->id);
  };
  const Size& depth = definition.reduced[0];
  return {.dtype = definition.operands[0]->type,
          .rows = capacity(axes.row),
          .columns = capacity(axes.column),
          .depth = capacity(depth),
          .rows_are_usual = is_filled(axes.row),
          .columns_are_usual = is_filled(axes.column),
          .left = describe_operand(definition.operands[0], axes.row, depth),
          .right = describe_operand(definition.operands[1], axes.column, depth)};
}

schedules::MatmulTile largest_product_tile(const schedules::MatmulProblem& whole) {
  const std::int64_t columns =
      whole.right.along_depth ? kMostColumnsAlongDepth : schedules::cpu::kMostTileColumns;
  return {schedules::fitted(whole.rows, 1, schedules::cpu::kMostTileRows),
          schedules::fitted(whole.columns, 1, columns)};
}

std::pair<Size, Size> balance_product_tiles(const schedules::MatmulProblem& problem,
                                            const MatmulSizes& whole, schedules::MatmulTile most,
                                            const schedules::Machine& machine) {
  const Size work = whole.rows * whole.columns * whole.depth * whole.batches;
  const Size pairs = max(min(floor_div(work, kWorkOfAPair), kEnoughPairs), 1);
  const Size wanted = ceil_div(pairs * 2, max(whole.batches, 1));
  const auto parts = [](const Size& extent, const Size& asked, std::int64_t least,
                        std::int64_t longest) {
    return max(min(asked, floor_div(extent, least)), max(ceil_div(extent, longest), 1));
  };
  const Size needed_down = max(ceil_div(whole.rows, most.rows), 1);
  // Dot products pack nothing, so cuts cost them little. Columns are cut finely only if rows cannot
  // be.
  schedules::MatmulProblem tile = problem;
  tile.columns = most.columns;
  const bool cuts_finely = whole.rows == 1 && schedules::cpu::takes_dot_products(tile);
  const Size across =
      even_if_several(parts(whole.columns, ceil_div(wanted, needed_down),
                            cuts_finely ? kDotRows : kFewestTileColumns, most.columns));
  const bool packs = !schedules::cpu::takes_dot_products(problem);
  const Size down = even_if_several(
      parts(whole.rows, ceil_div(wanted, across), packs ? kFewestTileRows : kDotRows, most.rows));
  return {side_of(whole.rows, down, packs ? kStripRows : kDotRows, most.rows),
          side_of(whole.columns, across, cuts_finely ? kDotRows : machine.vector_bytes / 2,
                  most.columns)};
}

}  // namespace lanewise::fusion::cpu
