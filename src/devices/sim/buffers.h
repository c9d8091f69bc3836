// Where a launch's tensors and arrays lie, and which of them need watching for races.
#pragma once

#include <cstddef>
#include <deque>
#include <span>
#include <vector>

#include "devices/sim/bytecode.h"
#include "devices/sim/shadow.h"
#include "devices/sim/written_bytes.h"

namespace lanewise::devices::sim {

enum class Space : std::uint8_t { Tensor, Shared, Local };

struct Buffer {
  const ir::Value* value = nullptr;
  Space space = Space::Tensor;
  ir::Scalar element = ir::Scalar::Bool;
  int element_bytes = 1;
  std::int64_t size = 0;

  // For a tensor.
  std::byte* data = nullptr;
  std::span<const std::int64_t> extents;
  std::span<const std::int64_t> strides;  ///< Empty if it is contiguous.
  Shadow* shadow = nullptr;               ///< Null if no two accesses can conflict.
  WrittenBytes* written = nullptr;        ///< Null if all of it counts as written.

  // For an array: where it starts in the `bytes` and `written` of its `Arrays`.
  std::size_t first_byte = 0;
  std::size_t first_flag = 0;
  std::size_t number = 0;  ///< Among the arrays of its space.

  /// In elements from `data`, of the `index`-th in row-major order.
  std::int64_t offset_of(std::int64_t index) const;
};

/// The shared arrays of one program, or the local arrays of one thread.
struct Arrays {
  std::vector<std::byte> bytes;
  std::vector<std::uint8_t> written;  ///< One flag for each element.
};

class Buffers {
 public:
  /// `written` is as in `Host`.
  Buffers(const ir::Function& function, const Bytecode& code, const ir::ArgumentWords& words,
          std::span<const std::int64_t> arguments, std::span<WrittenBytes* const> written);

  /// In the order of `Bytecode::buffers`.
  const Buffer& operator[](std::size_t number) const { return buffers_[number]; }
  Arrays make_arrays(Space space) const;
  /// One for each shared array.
  std::vector<Shadow> make_shared_shadows() const;

 private:
  void place_arrays(Space space);
  void shadow_tensors(const Bytecode& code);

  std::vector<Buffer> buffers_;
  std::deque<Shadow> shadows_;
};

}  // namespace lanewise::devices::sim
