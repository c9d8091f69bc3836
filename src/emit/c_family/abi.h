// How the host calls a GPU kernel. It is the same in CUDA, HIP, Metal and OpenCL.
//
// The entry's arguments, which are also Metal's buffer indices:
//   0    the words: one struct, by value, whose bytes `pack_words` gives
//   1    the status buffer: a `Status`, and then room for prints
//   2    the scratch buffer; any buffer will do if the dispatch needs none
//   3... one buffer for each of `Variant::buffers`
//
// A tensor is a buffer and an offset in bytes, which may be negative. A buffer begins at a multiple
// of 4 bytes and its allocation ends at one, because narrow atomics work on whole 32-bit words.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ir/site.h"
#include "support/gpu_target.h"

namespace lanewise::emit::c_family {

inline constexpr int kWordsArgument = 0;
inline constexpr int kStatusArgument = 1;
inline constexpr int kScratchArgument = 2;
inline constexpr int kFirstBufferArgument = 3;

/// The host zeroes it and sets `print_capacity`. Launches may share it until the host reads it.
struct Status {
  /// Loops that may run long end once this is not zero. A failure raises it, and so may the host.
  std::uint32_t stop = 0;
  std::uint32_t failed = 0;          ///< Not zero once `tag`, `site` and `details` are filled in.
  std::uint32_t print_capacity = 0;  ///< The 64-bit words that follow this struct. Below 2^30.
  std::uint32_t print_words = 0;     ///< Those asked for. Past the capacity, lines were lost.
  std::int64_t tag = 0;              ///< Of the launch that failed first.
  std::int64_t site = 0;
  std::array<std::int64_t, 6> details{};  ///< For `ir::describe_failure`.
};

/// One `print` by one thread.
struct PrintRecord {
  std::int64_t tag = 0;
  std::int64_t site = 0;
  std::span<const std::int64_t> details;  ///< For `ir::format_print`.
};

/// The whole lines in the words that follow a `Status`, in the order in which they were written.
std::vector<PrintRecord> read_prints(const Status& status, std::span<const std::int64_t> words);

/// One 64-bit field of the struct of words.
struct Word {
  enum class Kind : std::uint8_t {
    Launch,        ///< Word `index` of `ir::ArgumentWords`, with a tensor's offset for its address.
    Float32,       ///< The same, but a double that the host rounds to a float, in the low half.
    FirstProgram,  ///< `Dispatch::first_program[index]`.
    Tag,           ///< Any number that tells the host which launch failed or printed.
  };
  Kind kind = Kind::Launch;
  int index = 0;
  std::string name;  ///< In the source.
};

/// Tensors that overlap share one argument, since Metal forbids two arguments to alias.
struct BufferArgument {
  std::vector<int> parameters;  ///< Positions in `ir::Function::parameters`.
  bool written = false;
};

/// How programs and threads lie on the device's blocks.
struct Geometry {
  /// Whether each of the device's threads is a whole program. Otherwise each block is one.
  bool packed = false;
  /// A block's shape. If packed, the first is the most programs in a block, of any shape.
  std::array<int, 3> block{1, 1, 1};
  /// The axis of the launch's grid that lies along the device's x, y and z.
  std::array<int, 3> grid_axes{0, 1, 2};
  std::int64_t scratch_bytes_per_thread = 0;
};

/// A kernel as source, and all that a driver needs to run it.
struct Variant {
  std::string source;  ///< ASCII. In CUDA it includes no header.
  std::string entry;   ///< Not mangled.
  /// What the source's meaning relies on: for NVRTC or nvcc, hipRTC or hipcc, `clBuildProgram`, or
  /// the `metal` command. With Metal's API, turn fast math off and take the latest language.
  std::vector<std::string> options;

  std::vector<Word> words;
  std::vector<BufferArgument> buffers;
  Geometry geometry;
  std::int64_t shared_bytes = 0;  ///< Of a block, in all.
  /// The part that the launch must ask for. Only CUDA has any, and only past 48 KiB.
  std::int64_t dynamic_shared_bytes = 0;

  ir::Sites sites;
  bool uses_status = false;  ///< If not, the kernel never fails, prints or stops.
  bool prints = false;
};

/// One call of the device's own launch. A launch's dispatches run one after another.
struct Dispatch {
  std::array<std::int64_t, 3> first_program{};  ///< Along the axes of the launch's grid.
  std::array<std::int64_t, 3> blocks{};         ///< Along the device's x, y and z.
  std::array<int, 3> threads{};                 ///< Of each block.
  std::int64_t scratch_bytes = 0;
};

/// The dispatches that cover a grid within a device's limits. There may be very many, so each is
/// worked out when it is asked for.
class Dispatches {
 public:
  Dispatches(const Geometry& geometry, const GpuTarget& target, std::array<std::int64_t, 3> grid);

  /// Zero for an empty grid.
  std::int64_t size() const { return size_; }
  /// The first needs the most scratch.
  Dispatch operator[](std::int64_t index) const;
  /// Whether no thread lies past the end of the grid.
  bool fills_every_block() const { return fills_every_block_; }

 private:
  Geometry geometry_;
  // These follow the device's axes.
  std::array<int, 3> threads_{};
  std::array<std::int64_t, 3> blocks_{};
  std::array<std::int64_t, 3> blocks_at_once_{};
  std::int64_t size_ = 1;
  bool fills_every_block_ = true;
};

/// The entry's first argument. `launch` is laid out by `ir::ArgumentWords`, with each tensor's
/// address replaced by its offset in its buffer.
std::vector<std::int64_t> pack_words(std::span<const Word> words,
                                     std::span<const std::int64_t> launch, const Dispatch& dispatch,
                                     std::int64_t tag);

}  // namespace lanewise::emit::c_family
