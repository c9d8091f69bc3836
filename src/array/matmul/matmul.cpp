#include "array/matmul/matmul.h"

namespace lanewise::array {

using ir::Value;
using ir::Values;

MatmulTile choose_matmul_tile(const MatmulShape& /*whole*/, const Machine& /*machine*/) {
  return {16, 64};
}

void emit_matmul(ir::Builder& build, const Matmul& product, const Machine& /*machine*/) {
  Value* zero = build.integer(0);
  Value* one = build.integer(1);
  const auto each = [&](Value* count, const std::function<void(Value*)>& body) {
    const auto step = [&](Value* index, const Values&) {
      body(index);
      return Values{};
    };
    build.for_loop(zero, count, one, {}, step, ir::LoopKind::Independent);
  };
  each(product.rows, [&](Value* row) {
    each(product.columns, [&](Value* column) {
      const auto add_term = [&](Value* k, const Values& sum) {
        Value* left = product.left(row, k);
        return Values{build.add(sum[0], build.mul(left, product.right(k, column)))};
      };
      const Values initial{build.zero(ir::Type::of(product.shape.dtype))};
      product.consume(row, column, build.for_loop(zero, product.depth, one, initial, add_term)[0]);
    });
  });
}

}  // namespace lanewise::array
