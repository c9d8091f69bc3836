#include "runtime/rehearsal.h"

#include <algorithm>
#include <bit>

#include "runtime/buffer.h"

namespace lanewise::runtime {
namespace {

/// Addresses that differ by a multiple of this meet the same cache sets and line boundaries.
constexpr std::uintptr_t kPageBytes = 4096;

/// Operands whose bytes form one stretch of memory.
struct Stretch {
  std::uintptr_t first_byte;
  std::uintptr_t end_byte;
  bool is_written = false;
  std::vector<Operand> operands;
};

std::vector<Stretch> find_stretches(std::vector<Operand> operands) {
  std::erase_if(operands, [](const Operand& operand) {
    return operand.view.size == 0 || (!operand.use.read && !operand.use.written);
  });
  std::ranges::sort(operands, {}, [](const Operand& operand) { return operand.view.first_byte; });
  std::vector<Stretch> stretches;
  for (const Operand& operand : operands) {
    if (stretches.empty() || operand.view.first_byte >= stretches.back().end_byte) {
      stretches.push_back({operand.view.first_byte, operand.view.end_byte});
    }
    Stretch& stretch = stretches.back();
    stretch.end_byte = std::max(stretch.end_byte, operand.view.end_byte);
    stretch.is_written = stretch.is_written || operand.use.written;
    stretch.operands.push_back(operand);
  }
  return stretches;
}

/// A broadcast view may have far more indices than memory.
View without_broadcasts(View view) {
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.strides[axis] == 0) view.shape[axis] = 1;
  }
  view.measure();
  return view;
}

}  // namespace

Rehearsal::Rehearsal(BoundLaunch launch, const ir::Specialization& specialization) {
  for (const Stretch& stretch : find_stretches(operands_of(launch, specialization))) {
    if (!stretch.is_written) continue;
    const std::shared_ptr<Buffer> memory =
        allocate_host(stretch.end_byte - stretch.first_byte + kPageBytes, Contents::Undefined);
    const auto start = std::bit_cast<std::uintptr_t>(memory->address());
    const std::uintptr_t first_byte = start + (stretch.first_byte - start) % kPageBytes;
    const auto distance = static_cast<std::ptrdiff_t>(first_byte - stretch.first_byte);
    for (const Operand& operand : stretch.operands) {
      launch.words[operand.address_word] += distance;
      const View original = without_broadcasts(operand.view);
      copies_.push_back({original, moved(original, distance)});
    }
    launch.owners.push_back(memory);
  }
  batch_ = std::make_shared<Batch>(Batch{{std::move(launch)}});
}

void Rehearsal::reset() const {
  for (const Copy& copy : copies_) copy_elements(copy.stand_in, copy.original);
}

}  // namespace lanewise::runtime
