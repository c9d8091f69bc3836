#include "emit/c_family/abi.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "support/multiples.h"

namespace lanewise::emit::c_family {
namespace {

/// A print's record is its length in words, the tag, the site, and then the details.
constexpr std::size_t kPrintHeader = 3;
/// Blocks shrink until each compute unit has a few, but not below what the hardware runs together.
constexpr int kBlocksPerUnit = 4;
constexpr int kLeastPackedPrograms = 64;

std::int64_t saturating_product(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? std::numeric_limits<std::int64_t>::max()
                                                : product;
}

/// Sides are powers of two, because some drivers compile the kernel again for each shape.
std::array<int, 3> packed_block(const Geometry& geometry, const GpuTarget& target,
                                std::array<std::int64_t, 3> grid) {
  const std::int64_t programs = saturating_product(saturating_product(grid[0], grid[1]), grid[2]);
  int room = geometry.block[0];
  while (room > kLeastPackedPrograms && programs / room < kBlocksPerUnit * target.compute_units) {
    room /= 2;
  }
  std::array<int, 3> block{1, 1, 1};
  for (const int axis : {0, 1, 2}) {
    int& side = block.at(axis);
    const int most = std::min(room, target.max_block.at(axis));
    while (2 * side <= most && side < grid.at(geometry.grid_axes.at(axis))) side *= 2;
    room /= side;
  }
  return block;
}

}  // namespace

std::vector<PrintRecord> read_prints(const Status& status, std::span<const std::int64_t> words) {
  words =
      words.first(std::min<std::size_t>({status.print_words, status.print_capacity, words.size()}));
  std::vector<PrintRecord> records;
  while (!words.empty()) {
    // The first line that did not fit has a length of zero.
    const auto length = static_cast<std::size_t>(words[0]);
    if (length < kPrintHeader || length > words.size()) break;
    records.push_back({words[1], words[2], words.first(length).subspan(kPrintHeader)});
    words = words.subspan(length);
  }
  return records;
}

Dispatches::Dispatches(const Geometry& geometry, const GpuTarget& target,
                       std::array<std::int64_t, 3> grid)
    : geometry_(geometry),
      threads_(geometry.packed ? packed_block(geometry, target, grid) : geometry.block) {
  const std::int64_t block_scratch =
      geometry.scratch_bytes_per_thread * threads_[0] * threads_[1] * threads_[2];
  std::int64_t room = block_scratch == 0 ? std::numeric_limits<std::int64_t>::max()
                                         : target.max_scratch_bytes / block_scratch;
  for (const int axis : {0, 1, 2}) {
    const std::int64_t programs = grid.at(geometry.grid_axes.at(axis));
    const int per_block = geometry.packed ? threads_.at(axis) : 1;
    const std::int64_t blocks = blocks_.at(axis) = divide_up(programs, per_block);
    const std::int64_t most = std::min({blocks, room, target.max_blocks.at(axis),
                                        target.max_threads_along_axis / threads_.at(axis)});
    const std::int64_t at_once = blocks_at_once_.at(axis) = std::max<std::int64_t>(most, 1);
    room /= at_once;
    size_ = saturating_product(size_, divide_up(blocks, at_once));
    fills_every_block_ &= programs % per_block == 0;
  }
}

Dispatch Dispatches::operator[](std::int64_t index) const {
  Dispatch dispatch{.threads = threads_, .scratch_bytes = geometry_.scratch_bytes_per_thread};
  for (const int axis : {0, 1, 2}) {
    const std::int64_t at_once = blocks_at_once_.at(axis);
    const std::int64_t steps = divide_up(blocks_.at(axis), at_once);
    const std::int64_t first_block = index % steps * at_once;
    index /= steps;
    dispatch.blocks.at(axis) = std::min(at_once, blocks_.at(axis) - first_block);
    dispatch.first_program.at(geometry_.grid_axes.at(axis)) =
        first_block * (geometry_.packed ? threads_.at(axis) : 1);
    dispatch.scratch_bytes *= dispatch.blocks.at(axis) * threads_.at(axis);
  }
  return dispatch;
}

std::vector<std::int64_t> pack_words(std::span<const Word> words,
                                     std::span<const std::int64_t> launch, const Dispatch& dispatch,
                                     std::int64_t tag) {
  std::vector<std::int64_t> packed;
  packed.reserve(words.size());
  for (const Word& word : words) {
    switch (word.kind) {
      case Word::Kind::Launch: packed.push_back(launch[word.index]); break;
      case Word::Kind::Float32:
        packed.push_back(std::bit_cast<std::uint32_t>(
            static_cast<float>(std::bit_cast<double>(launch[word.index]))));
        break;
      case Word::Kind::FirstProgram: packed.push_back(dispatch.first_program.at(word.index)); break;
      case Word::Kind::Tag: packed.push_back(tag); break;
    }
  }
  return packed;
}

}  // namespace lanewise::emit::c_family
