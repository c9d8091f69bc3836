#include <algorithm>

#include "fusion/common/stage_emitter.h"
#include "fusion/gpu/nest_writer.h"
#include "fusion/gpu/passes.h"
#include "support/limits.h"

namespace lanewise::fusion::gpu {
namespace {

using ir::Opcode;
using ir::Value;
using ir::Values;

/// Where memory is spilled, programs are as many as have slices within this, and these bounds.
constexpr std::int64_t kSpilledBytes = 64 << 20;
constexpr std::int64_t kFewestSpillingPrograms = 32;
constexpr std::int64_t kMostSpillingPrograms = 1024;
constexpr std::int64_t kMostBytesOfThread = 1024;
/// The emitter exchanges words of this size, and rounds arrays up to it.
constexpr std::int64_t kWordBytes = 8;

/// How the threads share each product, and the scratch that the nests take.
struct NestLayouts {
  std::map<const Nest*, schedules::gpu::SharedTile> tiles;
  std::map<const Nest*, ThreadLayout> threads;  ///< Of the other nests.
  std::map<ir::Scalar, int> scratch;

  NestLayouts(const MiddleForm& form, const Group& group) {
    std::set<ir::Scalar> product_types;
    for (const Nest& nest : group.nests) {
      if (nest.members[0].is_product()) product_types.insert(nest.members[0].operands[0]->type);
    }
    for (const Nest& nest : group.nests) {
      if (nest.members[0].is_product()) {
        const Definition& product = nest.members[0];
        const std::int64_t bytes = form.machine.gpu->shared_bytes / 2 / std::ssize(product_types);
        tiles[&nest] = choose_tile(form, group, product, bytes);
        reserve(product.operands[0]->type, tiles[&nest].elements());
        continue;
      }
      const ThreadLayout& layout = threads[&nest] = lay_out(group, nest);
      for (const ir::Scalar type : reduction_scratch(nest, layout, group.threads))
        reserve(type, group.threads);
    }
  }

  void reserve(ir::Scalar type, int length) { scratch[type] = std::max(scratch[type], length); }
};

PrivateRoom find_room(const MiddleForm& form, const Group& group, const NestLayouts& layouts) {
  const int threads = group.threads;
  Size slice_bytes = 0;
  for (const auto& [memory, own] : group.privates) {
    slice_bytes = slice_bytes + own.length * ir::byte_size(form.memories[memory].dtype);
  }
  const Size fitting = min(floor_div(kSpilledBytes, slice_bytes), kMostSpillingPrograms);
  const Size programs = min(group.tiles, max(fitting, kFewestSpillingPrograms));
  if (threads == 1) return {Opcode::LocalArray, kMostBytesOfThread, programs};

  const std::int64_t for_collectives = threads + threads / kSimdGroupSize + 1;
  const auto arrays = static_cast<std::int64_t>(group.privates.size() + layouts.scratch.size());
  std::int64_t bytes = form.machine.gpu->shared_bytes - (for_collectives + arrays) * kWordBytes;
  for (const auto& [type, length] : layouts.scratch) bytes -= length * ir::byte_size(type);
  return {Opcode::SharedArray, bytes, programs};
}

class GpuStageEmitter : public StageEmitter {
 public:
  GpuStageEmitter(MiddleForm& form, const Group& group, const NestLayouts& layouts)
      : StageEmitter(form, group, find_room(form, group, layouts)),
        writer_{{build_, group.threads}, form, group, terms_},
        layouts_(layouts) {
    for (const auto& [type, length] : layouts.scratch) {
      writer_.scratch[type] = build_.array(Opcode::SharedArray, type, length, "scratch");
    }
  }

 private:
  void synchronize() override {
    if (!touched_.empty()) writer_.barrier();
    touched_.clear();
  }

  /// Makes the threads meet if the nest conflicts with anything since they last did.
  void wait_for_memory(const Nest& nest) {
    std::map<int, bool> touches;
    for (const Definition& member : nest.members) {
      for (const Access& access : accesses(member)) touches[access.memory] |= access.writes;
    }
    std::erase_if(touches, [&](const auto& touch) { return buffer_of(touch.first) == nullptr; });
    const auto conflicts = [&](const auto& touch) {
      return std::ranges::any_of(touched_, [&](const auto& earlier) {
        return (touch.second || earlier.second) && may_share(touch.first, earlier.first);
      });
    };
    if (std::ranges::any_of(touches, conflicts)) synchronize();
    for (const auto& [memory, writes] : touches) touched_[memory] |= writes;
  }

  const Value* buffer_of(int memory) { return memory_.place_of(memory).buffer; }

  /// A shared array is used again once its value is dead.
  bool may_share(int first, int second) {
    return buffer_of(first) == buffer_of(second) ||
           form_.sharing(first, second) != graph::Sharing::None;
  }

  void emit_nest(const Nest& nest) override {
    wait_for_memory(nest);

    if (nest.members[0].is_product())
      return emit_product(writer_, nest.members[0], layouts_.tiles.at(&nest));
    const ThreadLayout& layout = layouts_.threads.at(&nest);
    if (std::ranges::any_of(nest.members, &Definition::is_reduction))
      return emit_reduction(writer_, nest, layout);
    build_.when(writer_.is_used(layout), [&] {
      writer_.share(layout.outer, {}, [&](const Values&) {
        for (const Definition& member : nest.members) terms_.store(member);
        return Values{};
      });
    });
  }

  NestWriter writer_;
  const NestLayouts& layouts_;
  /// The memories that have been used since the threads last met, and whether each was written.
  std::map<int, bool> touched_;
};

}  // namespace

void emit_gpu_stage(MiddleForm& form, Group& group) {
  const NestLayouts layouts(form, group);
  GpuStageEmitter(form, group, layouts).run();
}

}  // namespace lanewise::fusion::gpu
