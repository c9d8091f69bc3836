#include "passes/cpu/row_queue.h"

#include <bit>

#include "support/target.h"

namespace lanewise::passes::cpu {

using namespace ir;
using enum Opcode;

namespace {

/// Enough to cover the wait for the last-level cache.
constexpr int kRowsAhead = 12;
/// They share one mispredicted branch. With more, memory would idle while the next are found.
constexpr int kRowsAtOnce = 4;
constexpr std::int64_t kRowsQueued = std::bit_ceil(unsigned{kRowsAhead + kRowsAtOnce});

bool is_fixed(const Value* value, const Region& body) {
  return value->region == nullptr || value->region == &body;
}

Value* place_of(Builder& build, Value* position, Type type) {
  return build.mul(build.bit_and(position, build.integer(kRowsQueued - 1)),
                   build.integer(type.lanes));
}

}  // namespace

RowQueue::RowQueue(Builder& build, RowLoop row, const Region& old_body, Source outer)
    : build_(build),
      row_(std::move(row)),
      old_body_(old_body),
      outer_(std::move(outer)),
      pushed_(build.array(LocalArray, Scalar::Int64, 1)),
      added_(build.array(LocalArray, Scalar::Int64, 1)) {
  for (Value* count : {pushed_, added_}) build.store(count, build.integer(0), build.integer(0));
  std::unordered_set<const Value*> seen{row_.loop.body().arguments[0]};
  for (Value* bound : {row_.loop.start(), row_.loop.stop()}) find_inputs(bound, seen);
  for (const Op* op : row_.steps) {
    if (!op->is(Store)) continue;
    for (Value* operand : op->operands) find_inputs(operand, seen);
  }
}

void RowQueue::find_inputs(Value* value, std::unordered_set<const Value*>& seen) {
  if (is_fixed(value, old_body_) || !seen.insert(value).second) return;
  if (row_.slope(value) == 0 && made_by(value, Splat) == nullptr) {
    inputs_.emplace_back(
        value, build_.array(LocalArray, value->type.scalar, kRowsQueued * value->type.lanes));
    return;
  }
  for (Value* operand : value->producer->operands) find_inputs(operand, seen);
}

void RowQueue::push(Value* wanted, const Source& source) {
  Value* zero = build_.integer(0);
  Value* pushed = build_.load(pushed_, zero);
  for (const auto& [old, array] : inputs_)
    build_.store(array, place_of(build_, pushed, old->type), source(old));
  pushed = build_.add(pushed, build_.cast(wanted, Scalar::Int64));
  build_.store(pushed_, zero, pushed);
  Value* added = build_.load(added_, zero);
  build_.when(build_.equal(build_.sub(pushed, added), build_.integer(kRowsAhead + kRowsAtOnce)),
              [&] {
                Value* end = build_.add(added, build_.integer(kRowsAtOnce));
                add_rows(added, end, nullptr);
                build_.store(added_, zero, end);
              });
}

void RowQueue::drain() {
  Value* pushed = build_.load(pushed_, build_.integer(0));
  add_rows(build_.load(added_, build_.integer(0)), pushed, build_.sub(pushed, build_.integer(1)));
}

Bindings RowQueue::read_entry(Value* position) {
  Bindings entry;
  for (const auto& [old, array] : inputs_) {
    entry[old] =
        build_.load(array, place_of(build_, position, old->type), nullptr, build_.zero(old->type));
  }
  entry[row_.loop.body().arguments[0]] = compute(entry, row_.loop.start());
  return entry;
}

Value* RowQueue::compute(Bindings& known, Value* old) {
  return recompute(build_, old, known, [&](Value* value) {
    return is_fixed(value, old_body_) ? outer_(value) : nullptr;
  });
}

/// For each stretch that is loaded.
Values RowQueue::distances_to(const Bindings& row, Bindings later) {
  Bindings now = row;
  Values distances;
  for (const RowLoop::Stretch& stretch : row_.loads) {
    Value* from = compute(now, stretch.base);
    distances.push_back(build_.sub(compute(later, stretch.base), from));
  }
  return distances;
}

void RowQueue::add_row(const Bindings& entry, const Values& distances) {
  const Op& loop = row_.loop;
  const auto body = [&](Value* index) {
    Bindings known = entry;
    known[loop.body().arguments[0]] = index;
    for (const Op* op : row_.steps) {
      if (!op->is(Store)) continue;
      build_.location = op->location;
      Values operands;
      for (Value* operand : op->operands) operands.push_back(compute(known, operand));
      build_.append(Store, operands);
    }
    for (std::size_t at = 0; at < distances.size(); ++at) {
      const auto& [tensor, base, low, high] = row_.loads[at];
      const Type element = Type::of(tensor->type.scalar);
      Value* later = build_.add(compute(known, base), distances[at]);
      for (std::int64_t offset = low; offset <= high;
           offset += kCacheLineBytes / byte_size(element.scalar)) {
        build_.append(Prefetch, {tensor, build_.boolean(true), build_.zero(element),
                                 build_.add(later, build_.integer(offset))});
      }
    }
  };
  Bindings bounds = entry;
  build_.for_each(compute(bounds, loop.start()), compute(bounds, loop.stop()), loop.step(), body);
}

/// It looks no further ahead than `last`, if that is given.
void RowQueue::add_rows(Value* begin, Value* end, Value* last) {
  build_.for_each(begin, end, build_.integer(1), [&](Value* position) {
    Value* ahead = build_.add(position, build_.integer(kRowsAhead));
    if (last != nullptr) ahead = build_.min(ahead, last);
    const Bindings entry = read_entry(position);
    add_row(entry, distances_to(entry, read_entry(ahead)));
  });
}

}  // namespace lanewise::passes::cpu
