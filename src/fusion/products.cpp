#include "fusion/products.h"

namespace lanewise::array {
namespace {

/// Vectors still load elements this far apart without a gather.
constexpr std::int64_t kLongestShortStep = 4;

bool steps_shortly(const Size& coordinate, const Size& variable) {
  if (variable == 0) return false;
  const std::int64_t step = coefficient_of(coordinate, variable).value_or(0).constant().value_or(0);
  return step != 0 && std::abs(step) <= kLongestShortStep;
}

MatmulOperand describe_operand(const Term* operand, const Size& side, const Size& depth) {
  MatmulOperand described{.along_depth = false, .cost = cost({&operand, 1})};
  // The largest array that it loads decides, and that one's index has the most variables undivided.
  int best = -1;
  search({&operand, 1}, [&](const Term& term) {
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
      described.element_bytes = ir::byte_size(term.type);
    }
    return true;
  });
  return described;
}

}  // namespace

ProductAxes find_product_axes(const Program& program, const Group& group,
                              const Definition& definition) {
  const auto length = [&](const Size& variable) {
    if (variable == 0) return 0.0;
    const std::optional<std::int64_t> capacity = group.capacity_of(variable);
    return capacity ? static_cast<double>(*capacity) : program.estimate(extent_of(variable));
  };
  ProductAxes axes;
  for (const Size& variable : definition.variables) {
    const bool in_left = mentions(definition.operands[0], variable);
    if (in_left == mentions(definition.operands[1], variable)) continue;
    Size& axis = in_left ? axes.row : axes.column;
    if (length(variable) >= length(axis)) axis = variable;
  }
  return axes;
}

void orient_product(const Program& program, const Group& group, Definition& definition) {
  const auto [row, column] = find_product_axes(program, group, definition);
  if (row != 0 && column != 0 && coefficient_of(definition.target.back(), row) == Size(1)) {
    std::swap(definition.operands[0], definition.operands[1]);
  }
}

MatmulShape describe_product(const Group& group, const Definition& definition,
                             const ProductAxes& axes) {
  const auto capacity = [&](const Size& variable) {
    return variable == 0 ? std::optional<std::int64_t>(1) : group.capacity_of(variable);
  };
  const auto is_filled = [&](const Size& variable) {
    return variable != 0 && group.filled_blocks.contains(variable.atom()->id);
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

}  // namespace lanewise::array
