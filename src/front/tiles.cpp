#include "front/tiles.h"

#include <algorithm>

#include "front/arithmetic.h"
#include "front/collectives.h"
#include "front/marks.h"
#include "front/types.h"
#include "support/limits.h"
#include "support/text.h"

namespace lanewise::front {

using namespace ir;

namespace {

using enum Opcode;

std::string describe_shape(const Shape& shape) {
  std::string text;
  for (const std::int64_t extent : shape) text += concat(text.empty() ? "" : ", ", extent);
  return concat('(', text, shape.size() == 1 ? ",)" : ")");
}

Value* repeat(Builder& build, Value* scalar, int lanes) {
  if (marked_facts(scalar) == 0 || lanes == 1) return build.splat(scalar, lanes);
  return where(build, build.boolean(true, lanes), scalar, scalar);  // It keeps what a mark knows.
}

/// Beneath the block's casts, which say what it was stored as and which digits it has.
Value* move_lanes(Builder& build, Opcode opcode, Values operands, const Numbers& numbers,
                  int lanes) {
  const Value* block = operands[0];
  const Type type = block->type.with_lanes(lanes);
  if (block->is_constant) return build.function.constant(type, block->bits);
  const Op* cast = made_by(block, Cast);
  if (cast == nullptr) return build.make(opcode, type, std::move(operands), numbers);
  operands[0] = cast->operands[0];
  Value* moved = move_lanes(build, opcode, std::move(operands), numbers, lanes);
  if (is_mark(*cast)) return mark(build, moved, type, marked_facts(block) & ~kOfWholeInts);
  return build.append(Cast, {moved}, {type})->result();
}

/// No op gives one lane of a block, but the greater of two copies is that lane.
Value* one_of_two(Builder& build, Value* copies) {
  return reduce_block(build, BlockMax, copies);
}

}  // namespace

int count_lanes(const Builder& build, const Shape& shape) {
  if (std::ssize(shape) > kMaxRank) {
    fail_value(build, concat("a block has at most ", kMaxRank, " axes, not ", shape.size()));
  }
  std::int64_t lanes = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 1 || extent > kMaxBlockLength / lanes) {
      fail_value(build,
                 concat("a block has from 1 to ", kMaxBlockLength,
                        " elements, so none has the shape ", describe_shape(shape)),
                 extent < 1 ? "" : "Loop over smaller blocks.");
    }
    lanes *= extent;
  }
  return static_cast<int>(lanes);
}

Shape broadcast_shapes(const Builder& build, const Shape& first, const Shape& second) {
  if (second.empty() || first == second) return first;
  const bool is_longer = first.size() >= second.size();
  Shape common = is_longer ? first : second;
  const Shape& shorter = is_longer ? second : first;
  for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
    std::int64_t& extent = common[common.size() - shorter.size() + axis];
    if (extent != shorter[axis] && std::min(extent, shorter[axis]) != 1) {
      if (common.size() == 1) {
        fail_type(build, concat("blocks of ", first[0], " and ", second[0],
                                " elements cannot be combined"));
      }
      fail_type(build,
                concat("blocks of the shapes ", describe_shape(first), " and ",
                       describe_shape(second), " do not broadcast together"),
                "Axes are matched from the last. Add one with x[:, None].");
    }
    extent = std::max(extent, shorter[axis]);
  }
  count_lanes(build, common);
  return common;
}

Value* broadcast(Builder& build, Value* block, const Shape& from, const Shape& to) {
  Numbers strides(to.size());
  std::int64_t stride = 1;
  for (std::size_t back = 1; back <= from.size(); ++back) {
    const std::int64_t extent = from[from.size() - back];
    if (extent != 1) strides[to.size() - back] = stride;
    stride *= extent;
  }
  return rearrange(build, block, 0, to, strides);
}

Value* rearrange(Builder& build, Value* block, std::int64_t first, const Shape& shape,
                 const Numbers& strides) {
  require_number(build, block, "what is given a shape");
  const int lanes = count_lanes(build, shape);
  if (!block->type.is_vector()) return repeat(build, block, lanes);
  if (lanes == 1) return one_of_two(build, rearrange(build, block, first, {2}, {0}));
  Numbers view{first};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (view.size() > 1 && view.back() == shape[axis] * strides[axis]) {
      view[view.size() - 2] *= shape[axis];
      view.back() = strides[axis];
    } else {
      view.insert(view.end(), {shape[axis], strides[axis]});
    }
  }
  if (view == Numbers{0, block->type.lanes, 1}) return block;
  return move_lanes(build, Rearrange, {block}, view, lanes);
}

Value* take_lanes(Builder& build, Value* block, Value* lanes) {
  const int count = lanes->type.lanes;
  if (!block->type.is_vector()) return repeat(build, block, count);
  if (count == 1) return one_of_two(build, take_lanes(build, block, build.splat(lanes, 2)));
  return move_lanes(build, BlockTake, {block, lanes}, {}, count);
}

Value* dot(Builder& build, Values operands, const Numbers& sizes) {
  Scalar element = Scalar::Int64;
  for (const Value* operand : operands) element = promote(element, operand->type.scalar);
  for (Value*& operand : operands) operand = convert(build, operand, operand->type.with(element));
  const Type type = operands[0]->type;
  return build.make(Dot, type, std::move(operands), sizes);
}

}  // namespace lanewise::front
