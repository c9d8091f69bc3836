// Symbols, guards and the rules for shapes.
#include "graph/builder/state.h"
#include "graph/call.h"
#include "support/limits.h"
#include "support/text.h"

namespace lanewise::graph::builder {
namespace {

using State = GraphBuilder::State;
using Origin = SymbolFacts::Origin;

Guard opposite(const Guard& guard) {
  switch (guard.relation) {
    case Relation::Equal: return {Relation::NotEqual, guard.left, guard.right};
    case Relation::NotEqual: return {Relation::Equal, guard.left, guard.right};
    case Relation::Less: return {Relation::LessEqual, guard.right, guard.left};
    case Relation::LessEqual: break;
  }
  return {Relation::Less, guard.right, guard.left};
}

bool always_holds(const Guard& guard) {
  const auto& [relation, left, right] = guard;
  switch (relation) {
    case Relation::Equal: return left == right;
    case Relation::NotEqual: return is_below(left, right) || is_below(right, left);
    case Relation::Less: return is_below(left, right);
    case Relation::LessEqual: break;
  }
  return is_at_most(left, right);
}

}  // namespace

Size State::new_symbol(SymbolFacts facts, std::int64_t example, bool may_be_negative) {
  symbols.push_back(facts);
  examples.push_back(example);
  return Size::symbol(graph.symbol_count++, may_be_negative);
}

bool State::has_origin(const Size& size, Origin origin) const {
  return any_atom(size, [&](const Atom& atom) {
    return atom.kind == Atom::Kind::Symbol && symbols[atom.id].origin == origin;
  });
}

int State::body_of(const Size& size) const {
  int innermost = kNone;
  for_each_atom(size, [&](const Atom& atom) {
    if (atom.kind != Atom::Kind::Symbol) return;
    const int owner = symbols.at(atom.id).body;
    if (!graph.is_within(body, owner)) fail_escape("a chunk's start");
    innermost = std::max(innermost, owner);
  });
  return innermost;
}

bool State::decide(Relation relation, const Size& left, const Size& right) {
  Guard guard{relation, left, right};
  if (always_holds(guard)) return true;
  if (always_holds(opposite(guard))) return false;
  if (body_of(left - right) != kNone) {
    fail(ErrorKind::Compile, "Python needs the value of a chunk's start, which differs by chunk",
         "Use it in slices and in arithmetic on arrays, and choose with lw.where.");
  }
  if (std::max(body_of(left), body_of(right)) != kNone) guard = {relation, left - right, 0};
  const bool answer = holds(relation, example(guard.left), example(guard.right));
  if (!answer) guard = opposite(guard);
  if (guarded.emplace(guard.relation, guard.left, guard.right).second) {
    graph.guards.push_back(guard);
  }
  return answer;
}

bool State::agree(const Size& left, const Size& right) {
  return example(left) == example(right) && decide(Relation::Equal, left, right);
}

void State::make_dynamic(const Size& size) {
  if (open_trusts > 0) return;
  for_each_atom(size, [&](const Atom& atom) {
    if (atom.kind == Atom::Kind::Symbol && symbols[atom.id].origin == Origin::Automatic) {
      symbols[atom.id].origin = Origin::Dynamic;
    }
  });
}

void State::require_window(const Size& begin, const Size& end, const Size& extent,
                           std::string subject) {
  if (open_trusts > 0) return;
  // A window that no start moves may be read before its loop, even if that has no chunks.
  const int owner = std::max({body_of(begin), body_of(end), body_of(extent)});
  Window window{begin, end, extent, owner, std::move(subject), location};
  if (owner == kNone) check_window(graph, window, examples);
  graph.windows.push_back(std::move(window));
}

void State::check_shape(const Shape& shape, std::string_view operation) {
  if (shape.size() > kMaxRank) {
    fail_value(
        lanewise::concat(operation, ": an array may have ", kMaxRank, " axes, not ", shape.size()));
  }
  for (const Size& size : shape) {
    if (body_of(size) != kNone) {
      require_window(0, size, size, lanewise::concat("a new axis in ", operation));
    } else if (!decide(Relation::LessEqual, 0, size)) {
      fail_value(lanewise::concat(operation, ": the shape ", text(shape), " has a negative size"));
    }
  }
}

int State::normalize_axis(int axis, const Shape& shape, std::string_view operation) const {
  const int rank = static_cast<int>(shape.size());
  if (axis < -rank || axis >= rank) {
    fail_value(
        lanewise::concat(operation, ": an array of shape ", text(shape), " has no axis ", axis));
  }
  return axis < 0 ? axis + rank : axis;
}

std::optional<Shape> State::broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  Shape shape = a;
  for (std::size_t axis = 0; axis < b.size(); ++axis) {
    Size& size = shape[a.size() - b.size() + axis];
    const Size& other = b[axis];
    if (size == other || other == 1) continue;
    if (size != 1 && agree(size, other)) {
      if (other.constant()) size = other;
    } else if (agree(size, 1)) {
      size = other;
    } else if (!agree(other, 1)) {
      return std::nullopt;
    }
  }
  return shape;
}

bool GraphBuilder::decide(Relation relation, const Size& left, const Size& right) {
  return state().decide(relation, left, right);
}

std::int64_t GraphBuilder::specialize(const Size& size) {
  const std::int64_t value = example(size);
  decide(Relation::Equal, size, value);
  return value;
}

std::int64_t GraphBuilder::example(const Size& size) const {
  return state().example(size);
}

bool GraphBuilder::differs_by_chunk(const Size& size) const {
  return state().body_of(size) != kNone;
}

}  // namespace lanewise::graph::builder
