#include "fusion/common/term_emitter.h"

#include <algorithm>

#include "fusion/common/reductions.h"
#include "ir/site.h"

namespace lanewise::fusion::inline common {

using ir::Opcode;
using ir::Value;
using ir::Values;

namespace {

/// The terms that the host knows, if they are many, and otherwise 0. With the host adding those up,
/// the kernels that copy the pieces of a long `concat` are equal.
Size find_sum_of_sizes(const Size& size, const MiddleForm& form) {
  const auto is_known = [&](const auto& atom) {
    return atom->kind == Atom::Kind::Symbol && atom->id < form.graph.symbol_count &&
           !form.mentions_repeat(Size::of(atom));
  };
  Size sum = 0;
  for (const Size::Monomial& part : size.monomials()) {
    if (part.coefficient == 1 && std::ranges::all_of(part.factors, is_known)) {
      sum = sum + Size::of(part);
    }
  }
  return sum.monomials().size() > 1 ? sum : 0;
}

}  // namespace

void TermEmitter::bind(const Size& leaf, Value* value) {
  if (const Atom* atom = leaf.atom()) leaves_[{atom->kind, atom->id}] = value;
}

Value* TermEmitter::atom(const Atom& atom) {
  if (atom.is_leaf()) {
    if (const auto known = leaves_.find({atom.kind, atom.id}); known != leaves_.end()) {
      return known->second;
    }
    ensure(atom.kind == Atom::Kind::Symbol && atom.id < form_.graph.symbol_count,
           "an index is used outside its loop");
    return memory_.integer(Size::symbol(atom.id, true));
  }
  const Values operands{size(atom.left), size(atom.right)};
  switch (atom.kind) {
    case Atom::Kind::FloorDiv: return build_.apply(Opcode::FloorDiv, operands);
    case Atom::Kind::Mod: return build_.apply(Opcode::Mod, operands);
    case Atom::Kind::Min: return build_.apply(Opcode::Min, operands);
    default: return build_.apply(Opcode::Max, operands);
  }
}

Value* TermEmitter::size(const Size& size) {
  const auto depth = [](const Value* value) {
    int regions = 0;
    for (const ir::Region* at = value->region; at != nullptr; at = at->parent) ++regions;
    return regions;
  };
  // What changes least comes first, so that the longest part can leave each loop.
  const auto combine = [&](Opcode opcode, Values parts) {
    std::ranges::stable_sort(parts, {}, depth);
    Value* total = parts[0];
    for (Value* part : std::span(parts).subspan(1)) total = build_.apply(opcode, {total, part});
    return total;
  };
  Values parts;
  const Size known = find_sum_of_sizes(size, form_);
  if (known != 0) parts.push_back(memory_.integer(known));
  const Size rest = size - known;
  for (const auto& [atoms, coefficient] : rest.monomials()) {
    Values factors{build_.integer(coefficient)};
    for (const auto& factor : atoms) factors.push_back(atom(*factor));
    parts.push_back(combine(Opcode::Mul, factors));
  }
  Value* offset = build_.integer(size.offset());
  return parts.empty() ? offset : build_.add(combine(Opcode::Add, parts), offset);
}

void TermEmitter::begin_nest(const Nest& nest) {
  elements_.clear();
  written_.clear();
  for (const Definition& member : nest.members) written_.insert(member.memory);
}

void TermEmitter::hoist_loads(const Nest& nest, std::span<const Size> unbound) {
  std::vector<const Term*> roots;
  for (const Definition& member : nest.members) {
    std::ranges::copy(member.roots(), std::back_inserter(roots));
  }
  graph::search(roots, [&](const Term& term) {
    // What is under a choice or a gather may be out of range until it is reached.
    if (term.kind != TermKind::Load) return term.kind == TermKind::Apply;
    const auto moves = [&](const Size& variable) { return mentions(term.index, variable); };
    const auto changes = [&](int memory) {
      return form_.sharing(memory, term.source) != graph::Sharing::None;
    };
    if (std::ranges::none_of(unbound, moves) && std::ranges::none_of(written_, changes)) load(term);
    return false;
  });
}

Value* TermEmitter::value(const Term* term, Value* accumulated) {
  accumulated_ = accumulated;
  Known known;
  return emit(term, known);
}

Value* TermEmitter::emit(const Term* term, Known& known) {
  if (const auto found = known.find(term); found != known.end()) return found->second;
  Value* result = compute(*term, known);
  return known[term] = result;
}

Value* TermEmitter::compute(const Term& term, Known& known) {
  const ir::Type type = ir::Type::of(term.type);
  switch (term.kind) {
    case TermKind::Constant: return build_.function.constant(type, term.bits);
    case TermKind::Scalar: return memory_.scalar(term.source, term.type);
    case TermKind::Position: build_.location = term.location; return size(term.index[0]);
    case TermKind::Load: return load(term);
    case TermKind::Gather: return gather(term, known);
    case TermKind::Accumulated: return accumulated_;
    case TermKind::Choose: {
      const auto side = [&](const Term* chosen) {
        return [&, chosen, within = known]() mutable {
          return scoped([&] { return Values{emit(chosen, within)}; });
        };
      };
      build_.location = term.location;
      Value* is_first = build_.less(size(term.index[0]), build_.integer(0));
      return build_.branch(is_first, side(term.operands[0]), side(term.operands[1]))[0];
    }
    case TermKind::Apply: break;
  }
  const Values operands = mapped(term.operands, [&](auto* each) { return emit(each, known); });
  build_.location = term.location;
  if (term.opcode == Opcode::Cast) return build_.cast(operands[0], term.type);
  if (term.opcode != Opcode::Assert) return build_.make(term.opcode, type, operands);
  build_.append(Opcode::Assert, operands, {}, {}, form_.graph.messages[term.bits]);
  return operands[0];
}

Value* TermEmitter::gather(const Term& term, Known& outside) {
  Value* index = emit(term.operands[0], outside);
  build_.location = term.location;
  Value* zero = build_.integer(0);
  Value* extent = size(term.index[1]);
  index = build_.select(build_.less(index, zero), build_.add(index, extent), index);
  Value* is_inside = build_.bit_and(build_.less_equal(zero, index), build_.less(index, extent));
  build_.append(Opcode::Assert, {is_inside}, {}, {}, ir::kTakeFailure);
  is_inside_[&term] = is_inside;
  bind(term.index[0], index);
  // Unrolled copies of a gather share its variable, so nothing that mentions it may be reused.
  Known within = outside;
  return scoped([&] { return emit(term.operands[1], within); });
}

Values TermEmitter::address(int memory, const Index& index, Value* value) {
  const StageMemory::Place& place = memory_.place_of(memory);
  Values operands{place.buffer, build_.boolean(true), value};
  for (const Size& coordinate : index) operands.push_back(size(coordinate));
  if (place.slice_length != 0) {
    Value* slice = build_.mul(build_.query(Opcode::ProgramId, 0), size(place.slice_length));
    operands.back() = build_.add(slice, operands.back());
  }
  return operands;
}

Value* TermEmitter::load(const Term& term) {
  const Element element{term.source, term.index};
  if (const auto known = elements_.find(element); known != elements_.end()) return known->second;
  build_.location = term.location;
  const ir::Type type = ir::Type::of(term.type);
  const Values operands = address(term.source, term.index, build_.zero(type));
  ensure(operands[0] != nullptr, "a value that was to stay in registers is loaded");
  return elements_[element] = build_.append(Opcode::Load, operands, {type})->result();
}

void TermEmitter::store(const Definition& definition, Value* accumulated) {
  Value* stored = value(definition.value, accumulated);
  build_.location = definition.location;
  if (memory_.place_of(definition.memory).buffer != nullptr) {
    Values operands = address(definition.memory, definition.target, stored);
    // A GPU's thread that has a barrier to reach goes on after it has failed.
    if (form_.machine.gpu && definition.value->kind == TermKind::Gather &&
        !form_.memories[definition.memory].is_internal()) {
      operands[1] = is_inside_.at(definition.value);
    }
    build_.append(Opcode::Store, operands);
  }
  if (!form_.memories[definition.memory].is_intermediate) {
    std::erase_if(elements_, [&](const auto& entry) {
      return form_.sharing(entry.first.first, definition.memory) != graph::Sharing::None;
    });
  }
  elements_[{definition.memory, definition.target}] = stored;
}

Values TermEmitter::initial_totals(const Nest& nest) {
  Values totals;
  for (const Definition& member : nest.members) {
    if (!member.is_reduction()) continue;
    const ir::Scalar type = member.operands[0]->type;
    totals.push_back(
        build_.function.constant(ir::Type::of(type), initial_bits(member.combiner, type)));
  }
  return totals;
}

schedules::MatmulElements TermEmitter::elements_of(const Definition& product,
                                                   const ProductAxes& axes) {
  const auto operand = [this, &product](int which, const Size& side, Value* along, Value* k) {
    bind(side, along);
    bind(product.reduced[0], k);
    return scoped([&] { return value(product.operands[which]); });
  };
  return {[operand, &axes](Value* row, Value* k) { return operand(0, axes.row, row, k); },
          [operand, &axes](Value* k, Value* column) { return operand(1, axes.column, column, k); },
          [this, &product, &axes](Value* row, Value* column, Value* sum) {
            bind(axes.row, row);
            bind(axes.column, column);
            scoped([&] { store(product, sum); });
          }};
}

}  // namespace lanewise::fusion::inline common
