#include "passes/tiles/own_loops.h"

#include "ir/tile.h"
#include "passes/tiles/block_facts.h"
#include "schedules/cpu/matmul.h"

namespace lanewise::passes::tiles {
namespace {

using namespace ir;

using Read = std::function<Value*(std::size_t operand, const Position& position)>;

/// `body` gets a counter below `count`. Its iterations are independent.
void for_each_line(Builder& build, std::int64_t count, const std::function<void(Value*)>& body) {
  if (count == 1) return body(build.integer(0));
  build.for_each(build.integer(0), build.integer(count), build.integer(1), body,
                 LoopKind::Independent);
}

void build_along_axis(Builder& build, const Op& op, Value* result, const Read& read) {
  const AxisShape shape(op);
  const Opcode opcode = combiner(op.opcode);
  const bool keeps_all = op.is(Opcode::PrefixSum);
  for_each_line(build, shape.outer, [&](Value* outer) {
    for_each_line(build, shape.inner, [&](Value* inner) {
      const auto step = [&](Value* k, const Values& before) {
        const Position position =
            Position::of({{outer, shape.outer}, {k, shape.length}, {inner, shape.inner}});
        Value* total = build.apply(opcode, {before[0], read(0, position)});
        if (keeps_all) build.store(result, position.value(build), total);
        return Values{total};
      };
      const Values initial{build.identity(opcode, op.result()->type.element())};
      Value* total = build.for_loop(build.integer(0), build.integer(shape.length), build.integer(1),
                                    initial, step)[0];
      const Position line = Position::of({{outer, shape.outer}, {inner, shape.inner}});
      if (!keeps_all) build.store(result, line.value(build), total);
    });
  });
}

/// Each row gives a few neighbours at a time, which the vectoriser transposes in registers.
void build_transposition(Builder& build, TileShape shape, Value* result, const Read& read) {
  const std::int64_t quads = shape.columns / kQuadLength;
  const auto move_quad = [&](Value* quad) {
    for_each_line(build, shape.rows, [&](Value* row) {
      Position from{{{quad, quads, kQuadLength}, {row, shape.rows, shape.columns}}};
      Position to{{{row, shape.rows, 1}, {quad, quads, kQuadLength * shape.rows}}};
      Values elements;
      for (; from.constant < kQuadLength; ++from.constant) elements.push_back(read(0, from));
      for (Value* element : elements) {
        build.store(result, to.value(build), element);
        to.constant += shape.rows;
      }
    });
  };
  for_each_line(build, quads, move_quad);
}

/// See `MatmulOperand::source`.
Scalar source_of(const Value* block) {
  if (const Op* moved = made_by(block, Opcode::Rearrange)) return source_of(moved->operands[0]);
  const Op* cast = made_by(block, Opcode::Cast);
  const Scalar own = block->type.scalar;
  return cast != nullptr && schedules::only_widens(cast->operands[0]->type.scalar, own)
             ? cast->operands[0]->type.scalar
             : own;
}

void build_dot(Builder& build, const Op& op, Value* result, const Read& read, BlockArrays& arrays,
               const schedules::Machine& machine) {
  const DotShape shape(op);
  schedules::Matmul product;
  product.problem = {op.result()->type.scalar, shape.rows, shape.columns, shape.depth};
  product.problem.left.source = source_of(op.operands[1]);
  product.problem.right.source = source_of(op.operands[2]);
  product.rows = build.integer(shape.rows);
  product.depth = build.integer(shape.depth);
  product.scratch = [&](Scalar dtype, std::int64_t length) {
    return arrays.allocate(Type::of(dtype, static_cast<int>(length)));
  };
  const auto multiply = [&](Value* batch) {
    const auto at = [&](Value* row, std::int64_t rows, Value* column, std::int64_t columns) {
      return Position::of({{batch, shape.batches}, {row, rows}, {column, columns}});
    };
    product.left = [&](Value* row, Value* k) {
      return read(1, at(row, shape.rows, k, shape.depth));
    };
    product.right = [&](Value* k, Value* column) {
      return read(2, at(k, shape.depth, column, shape.columns));
    };
    product.consume = [&](Value* row, Value* column, Value* sum) {
      build.store(result, at(row, shape.rows, column, shape.columns).value(build), sum);
    };
    schedules::cpu::emit_resident_product(build, product, machine, [&](Value* row, Value* column) {
      return read(0, at(row, shape.rows, column, shape.columns));
    });
  };
  for_each_line(build, shape.batches, multiply);
}

}  // namespace

void build_own_loops(const Op& op, Value* result, const Rewriter& scalars, BlockArrays& arrays,
                     Builder& build, const schedules::Machine& machine) {
  build.location = op.location;
  const Read read = [&](std::size_t operand, const Position& position) {
    Value* element = Lane(scalars, arrays, build, position).of(op.operands[operand]);
    build.location = op.location;
    return element;
  };
  if (op.is(Opcode::Dot)) return build_dot(build, op, result, read, arrays, machine);
  if (const auto shape = transposed_shape(op))
    return build_transposition(build, *shape, result, read);
  build_along_axis(build, op, result, read);
}

}  // namespace lanewise::passes::tiles
