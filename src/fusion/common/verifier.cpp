// Checks what the passes assume of the middle form.
#include <algorithm>

#include "fusion/common/middle_form.h"

namespace lanewise::fusion::inline common {
namespace {

class Verifier {
 public:
  explicit Verifier(const MiddleForm& form) : form_(form) {}

  void run() {
    for (const Definition& definition : form_.definitions) check(definition);
    for (const Group& group : form_.groups) check(group);
    for (const auto& [memory, user] : users_) {
      const auto takes = [memory = memory, user = user](const Group& group) {
        return &group != user &&
               (group.own_memories.contains(memory) || group.privates.contains(memory));
      };
      ensure(std::ranges::none_of(form_.groups, takes),
             "a group uses memory that is another's own");
    }
  }

 private:
  void check(const Group& group) {
    group_ = &group;
    for (const Nest& nest : group.nests) {
      ensure(!nest.members.empty(), "a nest is empty");
      for (const Definition& member : nest.members) {
        ensure(member.all_variables() == nest.loops() && member.repeats == nest.members[0].repeats,
               "a definition lacks the loops of its nest");
        check(member);
      }
    }
    for (const Definition& definition : group.prologue) check(definition);
    for (const Definition& definition : group.definitions) check(definition);
    for (const GroupAxis& axis : group.axes) {
      const auto runs_along = [&](const Size& variable, const Definition& definition) {
        return std::ranges::count(definition.variables, variable) == 1 &&
               extent_of(variable) == axis.extent;
      };
      ensure(std::ranges::equal(axis.variables, group.definitions, runs_along),
             "a definition does not run along an axis of its group");
    }
  }

  void check(const Definition& definition) {
    const std::size_t operands = definition.operands.size();
    ensure(definition.value != nullptr, "a definition has no value");
    ensure(operands == 1 || operands == 2 * definition.reduced.size(),
           "a map or a product has the wrong number of reduced loops");
    const Index loops = definition.all_variables();
    for (const Size& loop : loops) {
      ensure(loop.atom() != nullptr && loop.atom()->kind == Atom::Kind::Variable &&
                 std::ranges::count(loops, loop) == 1,
             "a loop has no variable of its own");
    }
    check_terms(definition, definition.operands, loops, nullptr);
    check_terms(definition, {&definition.value, 1}, definition.variables,
                operands == 0 ? nullptr : definition.operands[0]);
    const Index scattered = definition.is_scatter() ? Index{definition.value->index[0]} : Index{};
    check_index(definition, definition.target, chained(definition.variables, scattered));
    check_access(definition.memory, definition.target, definition.value->type);
    written_.insert(definition.memory);
  }

  /// `accumulated` has the type of the definition's total, if these terms may use that.
  void check_terms(const Definition& definition, std::span<const Term* const> roots, Index scope,
                   const Term* accumulated) {
    graph::search(roots, [&](const Term& term) {
      if (term.kind == TermKind::Gather) scope.push_back(term.index[0]);
      check_index(definition, term.index, scope);
      ensure(term.kind != TermKind::Accumulated ||
                 (accumulated != nullptr && accumulated->type == term.type),
             "a term uses a total that its definition does not give");
      if (term.kind != TermKind::Load) return true;
      const Memory& memory = check_access(term.source, term.index, term.type);
      if (!memory.is_intermediate || written_.contains(term.source)) return true;
      // A read that lies outside its memory is in a loop that never runs.
      const Size length = product(memory.shape);
      ensure(length == 0 || are_disjoint(term.index, {Size::variable(-1, length)}),
             "an intermediate is read before it is written");
      return true;
    });
  }

  void check_index(const Definition& definition, const Index& index, const Index& scope) const {
    const auto is_unbound = [&](const Atom& atom) {
      return atom.kind == Atom::Kind::Variable && std::ranges::none_of(scope, [&](const Size& it) {
               return it.atom() != nullptr && it.atom()->id == atom.id;
             });
    };
    for (const Size& size : index) {
      ensure(!any_atom(size, is_unbound), "a variable is used outside its loop");
    }
    for (int repeat = 0; repeat < std::ssize(form_.repeats); ++repeat) {
      const bool is_around = std::ranges::count(definition.repeats, repeat) != 0 ||
                             (group_ != nullptr && group_->parallel_repeat == repeat);
      ensure(is_around || !mentions(index, form_.repeats[repeat].symbol),
             "a symbol is used outside its repeat");
    }
  }

  const Memory& check_access(int id, const Index& index, ir::Scalar type) {
    ensure(id >= 0 && id < std::ssize(form_.memories), "an access names no memory");
    const Memory& memory = form_.memories[id];
    ensure(type == memory.dtype, "an access lacks the type of its memory");
    ensure(index.size() == 1 || index.size() == memory.shape.size(),
           "an index lacks the axes of its memory");
    users_.emplace(id, group_);
    return memory;
  }

  const MiddleForm& form_;
  const Group* group_ = nullptr;
  std::set<int> written_;
  std::set<std::pair<int, const Group*>> users_;
};

}  // namespace

void verify(const MiddleForm& form) {
  Verifier(form).run();
}

}  // namespace lanewise::fusion::inline common
