#include "fusion/gpu/coalescing.h"
#include "fusion/gpu/lengths.h"
#include "fusion/gpu/nest_writer.h"

namespace lanewise::fusion::gpu {

schedules::gpu::SharedTile choose_tile(const MiddleForm& form, const Group& group,
                                       const Definition& product, std::int64_t bytes) {
  const auto [row, column] = find_product_axes(form, group, product);
  // A device's matrices add their products in an order of their own.
  const bool has_matrices = form.machine.gpu->has_matrices && form.graph.math == ir::MathMode::Fast;
  return schedules::gpu::choose_shared_tile(
      {product.operands[0]->type, length_of(group, row), length_of(group, column),
       length_of(group, product.reduced[0])},
      group.threads, bytes, has_matrices);
}

void emit_product(const NestWriter& writer, const Definition& product,
                  const schedules::gpu::SharedTile& tile) {
  const ProductAxes axes = find_product_axes(writer.form, writer.group, product);
  const Size& depth = product.reduced[0];
  const auto side = [&](const Size& variable, int length) -> schedules::gpu::GpuMatmul::Side {
    return {[&] { return writer.terms.size(extent_of(variable)); },
            [&, length](ir::Value* index) { return writer.is_inside(index, variable, length); },
            bound_of(writer.group, variable).value_or(length + 1) <= length};
  };
  const auto runs_down = [&](const auto& accessor, const Size& down, const Size& across) {
    return coalescing(writer.group, accessor, down) > coalescing(writer.group, accessor, across);
  };
  std::vector<SharedLoop> batches;
  for (const Size& batch : without(product.variables, {axes.row, axes.column})) {
    batches.push_back({batch});
  }
  schedules::gpu::emit_gpu_matmul(
      writer, {.elements = writer.terms.elements_of(product, axes),
               .tile = tile,
               .scratch = writer.scratch.at(product.operands[0]->type),
               .rows = side(axes.row, tile.rows),
               .columns = side(axes.column, tile.columns),
               .depth = side(depth, tile.depth),
               .left_runs_down = runs_down(product.operands[0], axes.row, depth),
               .right_runs_down = runs_down(product.operands[1], depth, axes.column),
               .result_runs_down = runs_down(product, axes.row, axes.column),
               .for_each_batch = [&](const std::function<void()>& body) {
                 writer.share(batches, {}, [&](const ir::Values&) {
                   body();
                   return ir::Values{};
                 });
               }});
}

}  // namespace lanewise::fusion::gpu
