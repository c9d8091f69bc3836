#include "passes/cpu/unroll_and_jam.h"

#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "analysis/uniformity.h"
#include "analysis/uses.h"
#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "ir/written_buffers.h"
#include "passes/common/trip_count.h"
#include "passes/cpu/interior.h"
#include "passes/cpu/vectorizer/cost.h"
#include "support/text.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

/// Each row of others is a stream through memory. They are also fewer than the threads of any loop
/// that `interchange_strided_loops` has made, in which one may come round again.
constexpr std::array kRows{2, 4};
constexpr std::array kRowsOfAColumn{2, 3, 4, 6, 8};
/// Ops in the jammed body, beyond which compiling takes too long.
constexpr int kSizeBudget = 1200;
constexpr double kWantedShare = 0.85;
constexpr std::int64_t kUsualRows = 128;

class Iteration : public Rewriter {
 public:
  using Rewriter::copy;
  using Rewriter::Rewriter;
};

/// The `if` at the end of a loop's body that holds all its work, or null.
const Op* find_guard(const Op& loop) {
  const Op* guard = find_sole_guard(loop.body());
  const bool fits = guard != nullptr && guard == loop.body().ops.back() && guard->results.empty() &&
                    contains(*guard->regions[0], std::mem_fn(&Op::is_loop));
  return fits ? guard : nullptr;
}

/// Whether a loop's bounds may differ among rows, and yet by little.
bool has_ragged_rows(const Op& op) {
  return op.is(For) && constant_integer(op.step()) == 1 && !op.results.empty() &&
         !vectorizer::comes_from_memory(op.start()) && !vectorizer::comes_from_memory(op.stop()) &&
         !vectorizer::short_trips(op) && !contains(op.body(), std::mem_fn(&Op::is_loop));
}

/// Builds several copies of a loop's body that share whatever control flow they agree on. The
/// simplifier then merges the ops that are the same in all.
class Jam {
 public:
  Jam(Builder& build, const Op& loop, int count, const Rewriter& outer, Value* index)
      : build_(build), written_(build.function, loop.body()) {
    for (int row = 0; row < count; ++row) {
      Iteration& copy = rows_.emplace_back(build);
      analysis::for_each_use(loop, [&](Value* used) { copy.bind(used, outer.lookup(used)); });
      copy.bind(loop.body().arguments[0], build.add(index, build.integer(row)));
    }
    const Op* guard = find_guard(loop);
    const std::span<Op* const> ops = loop.body().ops;
    jam(ops.first(ops.size() - (guard != nullptr ? 1 : 0)));
    if (guard != nullptr) jam_guard(loop, *guard, index);
  }

  std::unordered_set<const Op*> short_loops;  ///< Over what one row does beyond the others.

 private:
  /// Rows that all pass the guard run together, and others in turn.
  void jam_guard(const Op& loop, const Op& guard, Value* index) {
    const Values conditions = gather(guard.operands);
    if (std::ranges::count(conditions, conditions[0]) == std::ssize(conditions))
      return jam_control(guard);
    Value* all_pass = build_.boolean(true);
    for (Value* condition : conditions) all_pass = build_.bit_and(all_pass, condition);
    Op* branch = build_.begin_control(If, {all_pass});
    branch->text = kLikely;
    build_.region = branch->regions[0];
    jam(guard.regions[0]->ops);
    build_.region = branch->regions[1];
    Value* stop = build_.add(index, build_.integer(std::ssize(rows_)));
    build_.for_loop(index, stop, loop.step(), {}, [&](Value* row, const Values&) {
      return rows_[0].inline_region(loop.body(), Values{row});
    });
    build_.end_control(branch);
  }

  void jam(std::span<Op* const> rest) {
    while (true) {
      const auto next =
          std::ranges::find_if(rest, [](const Op* op) { return op->is(For) || op->is(If); });
      // One row after another, so that few of their values are alive at once.
      for (Iteration& row : rows_) {
        for (const Op* op : std::span(rest.begin(), next)) copy(row, *op);
      }
      if (next == rest.end()) return;
      jam_control(**next);
      rest = {next + 1, rest.end()};
    }
  }

  void copy(Iteration& row, const Op& op) {
    build_.location = op.location;
    if (!op.is(Load) || written_.may_change(op.buffer())) return row.copy(op);
    // The simplifier shares only the loads from tensors that the whole kernel leaves alone.
    Value*& loaded = loads_[row.lookup(op.operands)];
    if (loaded != nullptr && encloses(*loaded->region, build_.region))
      return row.bind(op.result(), loaded);
    row.copy(op);
    if (made_by(row.lookup(op.result()), Load) != nullptr) loaded = row.lookup(op.result());
  }

  bool agree(std::span<Value* const> old) const {
    return std::ranges::all_of(
        rows_, [&](const Iteration& row) { return row.lookup(old) == rows_[0].lookup(old); });
  }

  void jam_control(const Op& op) {
    const std::span<Value* const> controls = std::span(op.operands).first(op.is(If) ? 1 : 3);
    if (agree(controls))
      return jam_together(op, rows_[0].lookup(controls),
                          gather(std::span(op.operands).subspan(controls.size())));
    if (has_ragged_rows(op)) return jam_ragged(op);
    for (Iteration& row : rows_) copy(row, op);
  }

  /// As in a triangular product, the rows run together where all their ranges overlap.
  void jam_ragged(const Op& loop) {
    Value* first = rows_[0].lookup(loop.start());
    Value* last = rows_[0].lookup(loop.stop());
    for (const Iteration& row : rows_) {
      first = build_.max(first, row.lookup(loop.start()));
      last = build_.min(last, row.lookup(loop.stop()));
    }
    last = build_.max(first, last);
    const auto run_alone = [&](Iteration& row, Value* start, Value* stop,
                               std::span<Value* const> carried) {
      Values operands{start, stop, loop.step()};
      std::ranges::copy(row.lookup(carried), std::back_inserter(operands));
      row.copy(loop, operands);
      short_loops.insert(build_.region->ops.back());
    };
    const bool start_together = agree(std::array{loop.start()});
    for (Iteration& row : rows_) {
      if (start_together) break;
      run_alone(row, row.lookup(loop.start()), build_.min(first, row.lookup(loop.stop())),
                loop.initial());
    }
    jam_together(loop, {first, last, loop.step()},
                 gather(start_together ? loop.initial() : loop.results));
    if (agree(std::array{loop.stop()})) return;
    for (Iteration& row : rows_) run_alone(row, last, row.lookup(loop.stop()), loop.results);
  }

  void jam_together(const Op& op, Values operands, const Values& initial) {
    operands.insert(operands.end(), initial.begin(), initial.end());
    build_.location = op.location;
    Op* fresh = build_.begin_control(op.opcode, operands);
    fresh->text = op.text;
    for (std::size_t at = 0; at < op.regions.size(); ++at) {
      const Region& old = *op.regions[at];
      Region* region = build_.region = fresh->regions[at];
      for (Iteration& row : rows_) {
        if (op.is(For)) row.bind(old.arguments[0], region->arguments[0]);
      }
      scatter(old.carried(), region->carried());
      jam(old.ops);
      region->yields = gather(old.yields);
    }
    scatter(op.results, build_.end_control(fresh));
  }

  Values gather(std::span<Value* const> old) const {
    Values all;
    for (const Iteration& row : rows_) std::ranges::copy(row.lookup(old), std::back_inserter(all));
    return all;
  }

  void scatter(std::span<Value* const> old, std::span<Value* const> all) {
    for (std::size_t at = 0; at < rows_.size(); ++at)
      rows_[at].bind(old, all.subspan(at * old.size(), old.size()));
  }

  Builder& build_;
  WrittenBuffers written_;
  std::map<Values, Value*> loads_;
  std::deque<Iteration> rows_;
};

/// What one row of a loop asks for.
struct Needs {
  int ops = 0;
  int registers = 0;  ///< For the vectors that its inner loops carry.
  int shared = 0;     ///< For the vectors that all rows load in one of those.
};

bool carries_vectors(const Op& op) {
  const auto is_vector = [](const Value* value) { return value->type.is_vector(); };
  return op.is(For) && std::ranges::any_of(op.results, is_vector);
}

std::optional<Needs> needs_of(const Op& loop, const Target& target) {
  if (loop.loop_kind() == LoopKind::Sequential || !loop.results.empty() ||
      constant_integer(loop.step()) != 1) {
    return std::nullopt;
  }
  Needs needs;
  const Op* guard = find_guard(loop);
  const Region& work = guard != nullptr && guard->is_likely() ? *guard->regions[0] : loop.body();
  const bool unfit = contains(loop.body(), [](const Op& op) {
    return op.has(kAtomic) || op.is(Report) || op.form() == Form::Array;
  });
  walk(work, [&](const Op& op) {
    ++needs.ops;
    int registers = 0;
    // What an outer loop carries can wait in memory while an inner one runs.
    const bool is_innermost = op.is(For) && !contains(op.body(), carries_vectors);
    for (const Value* carried : is_innermost ? op.results : Values{}) {
      const Type type = carried->type;
      if (type.is_vector())
        registers += std::max(1, type.lanes * byte_size(type.scalar) / target.vector_bytes);
    }
    needs.registers = std::max(needs.registers, registers);
  });
  if (unfit || needs.registers == 0 || 2 * needs.ops > kSizeBudget) return std::nullopt;
  const auto uniformity = analysis::Uniformity::among_iterations(loop);
  walk(work, [&](const Op& op) {
    const auto is_shared = [&](const Op* load) {
      return load->is(Load) && load->result()->type.is_vector() &&
             !uniformity.varies(load->index());
    };
    if (op.is(For) && !op.results.empty() && !constant_trip_count(op))
      needs.shared =
          std::max(needs.shared, static_cast<int>(std::ranges::count_if(op.body().ops, is_shared)));
  });
  const auto is_own = [&](const Op& op) { return op.is(Load) && uniformity.varies(op.index()); };
  return contains(loop, is_own) ? std::optional(needs) : std::nullopt;
}

double cost_of(const Op& loop, int rows, const Target& target, Builder& builder) {
  builder.region = builder.function.new_region(nullptr, nullptr);
  const Rewriter unchanged(builder);
  std::unordered_set<const Op*> short_loops;
  builder.for_loop(loop.start(), loop.stop(), loop.step(), {}, [&](Value* index, const Values&) {
    short_loops = Jam(builder, loop, rows, unchanged, index).short_loops;
    return Values{};
  });
  const vectorizer::CostModel model(target, [&](const Op& inner) {
    return (short_loops.contains(&inner) ? rows : vectorizer::expected_trips(inner, {})) *
           model.iteration(inner);
  });
  return model.iteration(*builder.region->ops.back());
}

class Jammer : public Rewriter {
 public:
  Jammer(Builder& builder, Context& context)
      : Rewriter(builder), context_(context), trials_(builder.function) {}

 private:
  void rewrite(const Op& op) override {
    const int rows = choose_rows(op);
    if (rows == 1) return copy(op);
    context_.remarks.push_back({RemarkKind::Vectorized, op.location,
                                concat(rows, " rows run at once and share their loads")});
    if (op.loop_kind() == LoopKind::Programs) context_.width = rows;

    Value* start = lookup(op.start());
    Value* stop = lookup(op.stop());
    Value* count = trip_count(build, start, stop, op.step());
    Value* middle = build.add(start, build.sub(count, build.mod(count, build.integer(rows))));
    build.for_loop(start, middle, build.integer(rows), {}, [&](Value* index, const Values&) {
      const Jam jam(build, op, rows, *this, index);
      return Values{};
    });
    build.location = op.location;
    copy(op, {middle, stop, op.step()});
  }

  int choose_rows(const Op& op) {
    if (!op.is(For)) return 1;
    if (const auto known = rows_.find(&op); known != rows_.end()) return known->second;
    const bool inner_jams =
        contains(op.body(), [&](const Op& inner) { return choose_rows(inner) > 1; });
    const bool is_column =
        context_.loop_order.by_columns && op.loop_kind() == LoopKind::Independent;
    return rows_[&op] = inner_jams ? 1 : plan_jam(op, context_.target, is_column, trials_).rows;
  }

  Context& context_;
  ir::Simplifier trials_;
  std::unordered_map<const Op*, int> rows_;
};

}  // namespace

JamPlan plan_jam(const Op& loop, const Target& target, bool is_column, Builder& builder) {
  const std::optional<Needs> needs = needs_of(loop, target);
  if (!needs) return {};
  // A column's rows share an operand or two for each running value. Others have their own as well.
  const int operands = is_column
                           ? std::clamp(needs->shared, needs->registers, 2 * needs->registers) + 2
                           : target.vector_registers / 2;
  const std::optional<std::int64_t> known_trips = constant_trip_count(loop);
  const std::int64_t trips = known_trips.value_or(kUsualRows);
  std::vector<int> choices(kRowsOfAColumn.begin(), kRowsOfAColumn.end());
  if (!is_column) choices.assign(kRows.begin(), kRows.end());
  std::erase_if(choices, [&](int rows) {
    return rows * needs->registers + operands > target.vector_registers ||
           rows * needs->ops > kSizeBudget || rows > trips;
  });
  if (choices.empty()) return {};
  // Each further row adds what is its own. Two trials tell how much that is.
  const double alone = cost_of(loop, 1, target, builder);
  const int most = choices.back();
  const double own = (cost_of(loop, most, target, builder) - alone) / (most - 1);
  JamPlan best{1, kWantedShare};
  for (const int rows : choices) {
    const double each = (alone + own * (rows - 1)) / (alone * rows);
    const auto left = static_cast<double>(known_trips ? trips % rows : rows / 2);
    const double share = each + (1 - each) * left / static_cast<double>(trips);
    if (share < best.share) best = {rows, share};
  }
  return best.rows > 1 ? best : JamPlan{};
}

void unroll_and_jam(Function& function, Context& context) {
  ir::Simplifier builder(function);
  Jammer(builder, context).run();
}

}  // namespace lanewise::passes::cpu
