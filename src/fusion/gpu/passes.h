// Fusion's passes for a GPU. fusion/lower.cpp has their order.
#pragma once

#include "fusion/common/middle_form.h"

namespace lanewise::fusion::gpu {

/// A product with too few rows or columns to repay a tile becomes a reduction. Then a long
/// reduction or product with few results becomes partial results and their total.
void split_gpu_reductions(MiddleForm& form);

/// As `form_groups`, but partial results and large products must keep enough programs, and a kernel
/// must take no more tensors than the device allows.
void form_gpu_groups(MiddleForm& form);

/// Puts last the axis along which accesses coalesce best.
void order_axes(MiddleForm& form, Group& group);

inline constexpr std::int64_t kTransposedSide = 32;
/// In an element-wise group, sends a load that runs across the stores through a square of shared
/// memory, so that both coalesce. That square is the tile.
void stage_transposes(MiddleForm& form, Group& group);

/// Decides how much of each axis one program takes. With no loop but over the axes, each position
/// is a program of one thread, and the device packs those into full thread blocks in any shape.
void choose_gpu_tiles(MiddleForm& form, Group& group);

/// A product that the tile was not chosen for may have been left with a few rows or columns. It
/// becomes a reduction.
void reduce_thin_products(MiddleForm& form, Group& group);

/// As `form_nests`, but what fills a square has a nest of its own, and the square is padded. A
/// program then keeps the threads that its longest nest can use, in whole SIMD groups.
void form_gpu_nests(MiddleForm& form, Group& group);

/// From a group's nests to a kernel whose threads share each nest, and meet between them.
void emit_gpu_stage(MiddleForm& form, Group& group);

}  // namespace lanewise::fusion::gpu
