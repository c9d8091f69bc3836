#include "fusion/common/shortcut.h"

#include <algorithm>

namespace lanewise::fusion::inline common {
namespace {

bool holds(std::span<const Term* const> roots, const std::function<bool(const Term&)>& test) {
  bool is_found = false;
  graph::search(roots, [&](const Term& term) { return !(is_found |= test(term)); });
  return is_found;
}

bool is_total(const Term& term) {
  return term.kind == TermKind::Accumulated;
}

bool differs_by_element(const Term& term) {
  return is_total(term) || std::ranges::any_of(term.index, graph::has_variable);
}

bool may_fail(const Term& term) {
  return term.kind == TermKind::Gather || term.opcode == ir::Opcode::Assert;
}

}  // namespace

std::optional<Shortcut> find_shortcut(MiddleForm& form, const Nest& nest) {
  const Definition& only = nest.members[0];
  if (nest.members.size() > 1 || only.is_map()) return std::nullopt;
  const Term* choice = only.value;
  while (choice->kind == TermKind::Apply && choice->opcode == ir::Opcode::Cast) {
    choice = choice->operands[0];
  }
  if (choice->kind != TermKind::Apply || choice->opcode != ir::Opcode::Select) return std::nullopt;
  const std::span operands(choice->operands);
  // A GPU's threads must all take one way, whenever each comes to look.
  const auto is_overwritten = [&](const Term& term) {
    return term.kind == TermKind::Load &&
           form.sharing(term.source, only.memory) != graph::Sharing::None;
  };
  if (holds(operands.first(1), differs_by_element) || holds(operands.first(1), is_overwritten) ||
      holds(only.roots(), may_fail)) {
    return std::nullopt;
  }
  for (const int arm : {1, 2}) {
    if (holds(operands.subspan(arm, 1), is_total)) continue;
    Definition map = only;
    map.value = form.terms.rewrite(only.value, [&](Term& term) {
      if (term.opcode == choice->opcode && term.operands == choice->operands) term = *operands[arm];
    });
    map.make_map();
    return Shortcut{operands[0], arm == 1, {{map}, nest.outer}};
  }
  return std::nullopt;
}

}  // namespace lanewise::fusion::inline common
