#include "passes/common/clear_arrays.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "analysis/uniformity.h"
#include "analysis/unwritten_reads.h"
#include "ir/builder.h"
#include "ir/renewal.h"
#include "support/text.h"

namespace lanewise::passes::inline common {
namespace {

using namespace ir;
using enum Opcode;

/// Unless `is_shared_out`, each thread clears all of it. Gives whether a barrier must follow.
bool clear(Builder& build, Value* array, std::array<int, 3> threads, bool is_shared_out) {
  const bool is_shared = made_by(array, SharedArray) != nullptr;
  Value* first = build.integer(0);
  std::int64_t step = 1;
  for (int axis = 0; axis < 3 && is_shared && is_shared_out; ++axis) {
    first = build.add(first, build.mul(build.query(LocalId, axis), build.integer(step)));
    step *= threads.at(axis);
  }
  build.for_each(first, build.size(array), build.integer(step), [&](Value* index) {
    build.store(array, index, build.zero(array->type.element()));
  });
  return is_shared && threads != std::array{1, 1, 1};
}

/// Replaces each renewal with a clearing, or with nothing.
class Renewer {
 public:
  Renewer(Function& function, std::array<int, 3> threads,
          const std::unordered_set<const Value*>& unwritten)
      : build_(function), threads_(threads), unwritten_(unwritten) {
    const auto uniformity = analysis::Uniformity::among_threads(function, threads);
    survey(*function.body, uniformity, false);
    rewrite(*function.body);
  }

  bool clears(const Value* array) const { return cleared_.contains(array); }

 private:
  void survey(const Region& region, const analysis::Uniformity& uniformity, bool diverges) {
    // Whatever its conditions are, all threads must come to a barrier.
    const bool meets =
        std::ranges::any_of(region.ops, [](const Op* op) { return op->has(kProgramWide); });
    if (meets || !diverges || threads_ == std::array{1, 1, 1}) reached_together_.insert(&region);
    for (const Op* op : region.ops) {
      some_leave_ |= diverges && op->is(Exit);
      for (const Region* inner : op->regions) {
        survey(*inner, uniformity, diverges || uniformity.diverges(*op));
      }
    }
  }

  void rewrite(Region& region) {
    for (Op* op : std::exchange(region.ops, {})) {
      for (Region* inner : op->regions) rewrite(*inner);
      if (!is_renewal(*op)) {
        region.ops.push_back(op);
        continue;
      }
      const bool is_shared = made_by(op->buffer(), SharedArray) != nullptr;
      if (!unwritten_.contains(op->buffer())) continue;
      if (is_shared && !reached_together_.contains(&region)) refuse(*op);
      cleared_.insert(op->buffer());
      build_.region = &region;
      build_.location = op->location;
      // The last iteration's readers must finish first.
      if (is_shared) build_.append(Barrier, {});
      if (clear(build_, op->buffer(), threads_, !some_leave_)) build_.append(Barrier, {});
    }
  }

  /// One thread's clearing could erase what another still needs, and no barrier can stand there.
  [[noreturn]] void refuse(const Op& renewal) const {
    throw Error(ErrorKind::Compile,
                concat("shared memory '", build_.function.name_of(renewal.buffer()),
                       "' may be read before it is written, but cannot be cleared here, since the "
                       "threads of a program may not all reach this line together"),
                build_.function.span(renewal.location),
                "Declare it before the loop, or use lw.local_array if no other thread reads it.");
  }

  Builder build_;
  std::array<int, 3> threads_;
  const std::unordered_set<const Value*>& unwritten_;
  std::unordered_set<const Value*> cleared_;
  std::unordered_set<const Region*> reached_together_;
  bool some_leave_ = false;
};

}  // namespace

void clear_arrays(Function& function, std::array<int, 3> threads, Remarks& remarks) {
  const std::vector<const Op*> reads = analysis::find_unwritten_reads(function, threads);
  std::unordered_set<const Value*> uncleared;
  for (const Op* read : reads) {
    uncleared.insert(read->buffer());
    const std::string& name = read->buffer()->producer->text;
    remarks.push_back({RemarkKind::Access, read->location,
                       concat(name.empty() ? "the array" : name,
                              " is cleared first: this may read an element that was not written")});
  }
  if (contains(*function.body, is_renewal)) {
    const Renewer renewer(function, threads, uncleared);
    std::erase_if(uncleared, [&](const Value* array) { return renewer.clears(array); });
  }
  if (uncleared.empty()) return;

  // Before anything else, since every thread must take part.
  std::vector<Op*> rest = std::exchange(function.body->ops, {});
  Builder build(function);
  bool needs_barrier = false;
  for (const Op* read : reads) {
    if (!uncleared.contains(read->buffer())) continue;
    Op* array = read->buffer()->producer;
    std::erase(rest, array);
    function.body->ops.push_back(array);
    build.location = array->location;
    needs_barrier |= clear(build, array->result(), threads, true);
  }
  if (needs_barrier) build.append(Barrier, {});
  function.body->ops.insert(function.body->ops.end(), rest.begin(), rest.end());
}

}  // namespace lanewise::passes::inline common
