// The middle form as text. `m3` is a memory, `i3` a variable, `s3` a symbol, and `%3` a term that a
// definition uses more than once.
#include <array>
#include <sstream>

#include "fusion/common/middle_form.h"
#include "ir/constant.h"
#include "support/text.h"

namespace lanewise::fusion::inline common {
namespace {

constexpr std::array kRoleNames{"argument", "result", "variable"};

std::string range_of(const Size& variable) {
  return concat(to_string(variable), " < ", to_string(extent_of(variable)));
}

std::string number_of(const Term& constant) {
  if (!ir::is_float(constant.type)) return concat(static_cast<std::int64_t>(constant.bits));
  return (std::ostringstream() << ir::bits_to_float(constant.type, constant.bits)).str();
}

class Printer {
 public:
  explicit Printer(const MiddleForm& form) : form_(form) {}

  std::string run() {
    for (std::size_t at = 0; at < form_.memories.size(); ++at) {
      const Memory& it = form_.memories[at];
      const char* role = kRoleNames.at(static_cast<std::size_t>(it.role));
      line(0, it.is_intermediate ? "intermediate" : role, " m", at, ": ", ir::mnemonic(it.dtype),
           to_string(it.shape), it.contiguous ? " " : " strided ", it.name);
    }
    for (const auto& [symbol, first, step, count, independent] : form_.repeats) {
      line(0, "repeat ", to_string(symbol), " from ", to_string(first), " by ", step, ", ",
           to_string(count), " times", independent ? ", independent" : "");
    }
    for (const Definition& definition : form_.definitions) nest(0, "", {&definition, 1});
    for (const Group& each : form_.groups) group(each);
    for (const Stage& stage : form_.plan.stages) {
      line(0, "stage ", stage.function->name, ": ", to_string(stage.programs), " programs");
    }
    for (const auto& [dtype, length] : form_.plan.temporaries) {
      line(0, "temporary ", ir::mnemonic(dtype), to_string(Index{length}));
    }
    return std::move(text_);
  }

 private:
  void line(std::size_t depth, const auto&... parts) {
    text_ += concat(std::string(2 * depth, ' '), parts..., '\n');
  }

  void group(const Group& group) {
    line(0, "group, threads ", group.threads);
    for (const GroupAxis& axis : group.axes) {
      line(1, "axis ", to_string(axis.variables), " < ", to_string(axis.extent), ", tile ",
           to_string(axis.tile));
    }
    for (const int memory : group.own_memories) line(1, "own m", memory);
    for (const auto& [memory, own] : group.privates) {
      line(1, own.spilled ? "spilled m" : "private m", memory, to_string(Index{own.length}));
    }
    if (group.tile_number != 0)
      line(1, "tile ", to_string(group.tile_number), " < ", to_string(group.tiles));
    for (const auto& [symbol, value] : group.bindings)
      line(1, to_string(symbol), " = ", to_string(value));
    for (const Nest& each : group.nests) nest(1, "nest ", each.members);
    for (const Definition& definition : group.prologue) nest(1, "prologue ", {&definition, 1});
    for (const Definition& definition : group.definitions) nest(1, "", {&definition, 1});
  }

  void nest(std::size_t depth, const char* title, std::span<const Definition> members) {
    const std::string repeats = joined(members[0].repeats, ", ", [&](int repeat) {
      return to_string(form_.repeats[repeat].symbol);
    });
    line(depth, title, "for [", joined(members[0].all_variables(), ", ", range_of),
         repeats.empty() ? "]" : "] in ", repeats);
    depth_ = depth + 1;
    for (const Definition& member : members) {
      names_.clear();
      uses_.clear();
      graph::search(member.roots(), [&](const Term& term) {
        for (const Term* operand : term.operands) ++uses_[operand];
        return true;
      });
      if (!member.is_map()) {
        line(depth_, "total = ", member.is_product() ? "dot" : ir::info(member.combiner).mnemonic,
             arguments(member.operands), " over ", to_string(member.reduced));
      }
      line(depth_, 'm', member.memory, to_string(member.target), " = ", use(member.value));
    }
  }

  std::string arguments(const std::vector<const Term*>& terms) {
    return concat('(', joined(terms, ", ", [&](const Term* term) { return use(term); }), ')');
  }

  std::string use(const Term* term) {
    if (term->operands.empty() || uses_[term] < 2) return describe(*term);
    if (!names_.contains(term)) {
      const std::string text = describe(*term);
      line(depth_, names_.emplace(term, concat('%', names_.size())).first->second, " = ", text);
    }
    return names_[term];
  }

  std::string describe(const Term& term) {
    switch (term.kind) {
      case TermKind::Constant: return number_of(term);
      case TermKind::Scalar: return form_.graph.arguments[term.source].name;
      case TermKind::Position: return concat("position", to_string(term.index));
      case TermKind::Load: return concat('m', term.source, to_string(term.index));
      case TermKind::Choose:
        return concat("choose", to_string(term.index), arguments(term.operands));
      case TermKind::Gather:
        return concat("gather", to_string(term.index), arguments(term.operands));
      case TermKind::Accumulated: return "total";
      case TermKind::Apply: break;
    }
    const bool casts = term.opcode == ir::Opcode::Cast;
    return concat(casts ? ir::mnemonic(term.type) : ir::info(term.opcode).mnemonic,
                  arguments(term.operands));
  }

  const MiddleForm& form_;
  std::string text_;
  // Of the definition that is being written.
  std::size_t depth_ = 0;
  std::map<const Term*, int> uses_;
  std::map<const Term*, std::string> names_;
};

}  // namespace

std::string print(const MiddleForm& form) {
  return Printer(form).run();
}

}  // namespace lanewise::fusion::inline common
