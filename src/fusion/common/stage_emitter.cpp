#include "fusion/common/stage_emitter.h"

#include <algorithm>

#include "fusion/common/shortcut.h"
#include "support/text.h"

namespace lanewise::fusion::inline common {
namespace {

using ir::Value;

std::shared_ptr<ir::Function> next_function(const MiddleForm& form) {
  const Graph& graph = form.graph;
  auto function = std::make_shared<ir::Function>(
      form.groups.size() == 1 ? graph.name
                              : concat(graph.name, "_stage", form.plan.stages.size() + 1));
  function->math = graph.math;
  function->is_stage = true;
  // Shapes and `check_windows` have proved every index but those of `take`, which are asserted.
  function->bounds = ir::BoundsMode::Off;
  function->files = graph.files;
  return function;
}

}  // namespace

StageEmitter::StageEmitter(MiddleForm& form, const Group& group, PrivateRoom room)
    : form_(form),
      group_(group),
      function_(next_function(form)),
      build_(*function_),
      stage_{.function = function_, .threads = group.threads},
      memory_(form, group, build_, stage_, std::move(room)),
      terms_(form, build_, memory_) {}

void StageEmitter::run() {
  const auto emit_tile = [&](Value* number) {
    terms_.bind(group_.tile_number, number);
    for (const auto& [symbol, value] : group_.bindings) terms_.bind(symbol, terms_.size(value));
    emit_nests(group_.nests, 0);
  };
  Value* first = build_.query(ir::Opcode::ProgramId, 0);
  if (stage_.programs == group_.tiles) {
    emit_tile(first);
  } else {
    Value* programs = build_.query(ir::Opcode::NumGroups, 0);
    in_order(first, terms_.size(group_.tiles), programs, emit_tile);
  }
  form_.plan.stages.push_back(std::move(stage_));
}

void StageEmitter::emit_nests(std::span<const Nest> nests, std::size_t depth) {
  const auto repeat_of = [&](const Nest& nest) {
    const std::vector<int>& repeats = nest.members[0].repeats;
    return depth < repeats.size() ? repeats[depth] : kNone;
  };
  while (!nests.empty()) {
    const int index = repeat_of(nests[0]);
    build_.location = nests[0].members[0].location;
    if (index == kNone) {
      emit_with_shortcut(nests[0]);
      nests = nests.subspan(1);
      continue;
    }
    const auto end =
        std::ranges::find_if(nests, [&](const Nest& nest) { return repeat_of(nest) != index; });
    const Repeat& repeat = form_.repeats[index];
    Value* first = terms_.size(repeat.first);
    Value* stop = terms_.size(repeat.first + repeat.count * repeat.step);
    in_order(first, stop, build_.integer(repeat.step), [&](Value* start) {
      terms_.bind(repeat.symbol, start);
      emit_nests({nests.begin(), end}, depth + 1);
    });
    nests = {end, nests.end()};
  }
}

void StageEmitter::emit_with_shortcut(const Nest& nest) {
  terms_.begin_nest(nest);
  const std::optional<Shortcut> shortcut = find_shortcut(form_, nest);
  if (!shortcut) return emit_nest(nest);
  const auto arm = [&](bool condition) {
    return [&, condition] {
      terms_.scoped([&] { emit_nest(condition == shortcut->is_taken_if ? shortcut->nest : nest); });
      synchronize();
      return ir::Values{};
    };
  };
  synchronize();
  build_.branch(terms_.value(shortcut->condition), arm(true), arm(false));
}

void StageEmitter::in_order(Value* first, Value* stop, Value* step,
                            const std::function<void(Value*)>& body) {
  synchronize();
  build_.for_loop(first, stop, step, {}, [&](Value* index, const ir::Values&) {
    body(index);
    synchronize();
    return ir::Values{};
  });
}

}  // namespace lanewise::fusion::inline common
