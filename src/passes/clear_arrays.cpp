#include "passes/clear_arrays.h"

#include <utility>

#include "analysis/unwritten_reads.h"
#include "ir/builder.h"
#include "support/text.h"

namespace lanewise::passes {

using namespace ir;
using enum Opcode;

void clear_arrays(Function& function, std::array<int, 3> threads, Remarks& remarks) {
  const std::vector<const Op*> reads = analysis::find_unwritten_reads(function, threads);
  if (reads.empty()) return;
  // Before anything else, since every thread must take part.
  std::vector<Op*> rest = std::exchange(function.body->ops, {});
  Builder build(function);
  bool needs_barrier = false;
  for (const Op* read : reads) {
    Op* array = read->buffer()->producer;
    std::erase(rest, array);
    function.body->ops.push_back(array);
    build.location = array->location;
    Value* first = build.integer(0);
    std::int64_t step = 1;
    for (int axis = 0; axis < 3 && array->is(SharedArray); ++axis) {
      first = build.add(first, build.mul(build.query(LocalId, axis), build.integer(step)));
      step *= threads.at(axis);
    }
    needs_barrier |= step > 1;
    const auto clear = [&](Value* index, const Values&) {
      build.store(array->result(), index, build.zero(array->result()->type.element()));
      return Values{};
    };
    build.for_loop(first, build.size(array->result()), build.integer(step), {}, clear);
    remarks.push_back({RemarkKind::Access, read->location,
                       concat(array->text.empty() ? "the array" : array->text,
                              " is cleared first: this may read an element that was not written")});
  }
  if (needs_barrier) build.append(Barrier, {});
  function.body->ops.insert(function.body->ops.end(), rest.begin(), rest.end());
}

}  // namespace lanewise::passes
