#include "devices/sim/buffers.h"

#include <algorithm>
#include <bit>

#include "support/multiples.h"

namespace lanewise::devices::sim {
namespace {

/// The addresses that some overlapping tensors span, and what the kernel does to them.
struct ByteRange {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  std::uintptr_t alignment_bits = 0;  ///< Its lowest set bit divides every address and size.
  bool has_loads = false;
  bool has_stores = false;
  bool has_atomics = false;
  std::vector<Buffer*> tensors;

  void absorb(const ByteRange& later) {
    end = std::max(end, later.end);
    alignment_bits |= later.alignment_bits;
    has_loads |= later.has_loads;
    has_stores |= later.has_stores;
    has_atomics |= later.has_atomics;
    tensors.insert(tensors.end(), later.tensors.begin(), later.tensors.end());
  }
  bool may_race() const { return has_stores || (has_loads && has_atomics); }
};

ByteRange bytes_of(Buffer& tensor, const Bytecode& code) {
  std::int64_t lowest = 0;
  std::int64_t highest = tensor.strides.empty() ? tensor.size - 1 : 0;
  for (std::size_t axis = 0; axis < tensor.strides.size(); ++axis) {
    const std::int64_t reach = (tensor.extents[axis] - 1) * tensor.strides[axis];
    (reach < 0 ? lowest : highest) += reach;
  }
  const auto address = reinterpret_cast<std::uintptr_t>(tensor.data);
  ByteRange range{.begin = address + lowest * tensor.element_bytes,
                  .end = address + (highest + 1) * tensor.element_bytes,
                  .alignment_bits = address | tensor.element_bytes,
                  .tensors = {&tensor}};
  for (const Instruction& instruction : code.instructions) {
    const ir::Op* op = instruction.op;
    if (op == nullptr || !op->has(ir::kReads | ir::kWrites) || op->buffer() != tensor.value)
      continue;
    if (op->has(ir::kAtomic | ir::kReduces)) {
      range.has_atomics = true;
    } else {
      (op->has(ir::kWrites) ? range.has_stores : range.has_loads) = true;
    }
  }
  return range;
}

}  // namespace

std::int64_t Buffer::offset_of(std::int64_t index) const {
  if (strides.empty()) return index;
  std::int64_t offset = 0;
  for (std::size_t axis = strides.size() - 1; axis > 0; --axis) {
    offset += index % extents[axis] * strides[axis];
    index /= extents[axis];
  }
  return offset + index * strides[0];
}

Buffers::Buffers(const ir::Function& function, const Bytecode& code, const ir::ArgumentWords& words,
                 std::span<const std::int64_t> arguments, std::span<WrittenBytes* const> written) {
  for (const ir::Value* value : code.buffers) {
    Buffer& buffer = buffers_.emplace_back();
    buffer.value = value;
    buffer.element = value->type.scalar;
    buffer.element_bytes = ir::byte_size(buffer.element);
    const ir::Parameter* parameter = function.parameter_of(value);
    if (parameter == nullptr) {
      buffer.space = value->producer->is(ir::Opcode::SharedArray) ? Space::Shared : Space::Local;
      buffer.size = value->producer->numbers[0];
      continue;
    }
    const auto position = static_cast<std::size_t>(parameter - function.parameters.data());
    const int rank = std::max(parameter->rank, 0);
    buffer.data = std::bit_cast<std::byte*>(arguments[words.value(position)]);
    buffer.size = arguments[words.size(position)];
    buffer.extents = arguments.subspan(words.extent(position, 0), rank);
    if (parameter->strided)
      buffer.strides = arguments.subspan(words.stride(position, rank, 0), rank);
    if (!written.empty()) buffer.written = written[position];
  }
  place_arrays(Space::Shared);
  place_arrays(Space::Local);
  shadow_tensors(code);
}

void Buffers::place_arrays(Space space) {
  const Buffer* previous = nullptr;
  for (Buffer& array : buffers_) {
    if (array.space != space) continue;
    if (previous != nullptr) {
      const std::size_t end = previous->first_byte + previous->size * previous->element_bytes;
      array.first_byte = round_up(end, sizeof(Word));
      array.first_flag = previous->first_flag + previous->size;
      array.number = previous->number + 1;
    }
    previous = &array;
  }
}

// Tensors that overlap share a shadow, so that races are found by address.
void Buffers::shadow_tensors(const Bytecode& code) {
  std::vector<ByteRange> ranges;
  for (Buffer& buffer : buffers_) {
    if (buffer.space == Space::Tensor && buffer.size > 0) {
      ranges.push_back(bytes_of(buffer, code));
    }
  }
  std::ranges::sort(ranges, {}, &ByteRange::begin);
  for (auto next = ranges.begin(); next != ranges.end();) {
    ByteRange& whole = *next++;
    while (next != ranges.end() && next->begin < whole.end) whole.absorb(*next++);
    if (!whole.may_race()) continue;
    Shadow& shadow = shadows_.emplace_back(1 << std::countr_zero(whole.alignment_bits), false);
    for (Buffer* tensor : whole.tensors) tensor->shadow = &shadow;
  }
}

Arrays Buffers::make_arrays(Space space) const {
  Arrays arrays;
  for (const Buffer& array : buffers_) {
    if (array.space != space) continue;
    arrays.bytes.resize(array.first_byte + array.size * array.element_bytes);
    arrays.written.resize(array.first_flag + array.size);
  }
  return arrays;
}

std::vector<Shadow> Buffers::make_shared_shadows() const {
  std::vector<Shadow> shadows;
  for (const Buffer& array : buffers_) {
    if (array.space == Space::Shared) shadows.emplace_back(array.element_bytes, true);
  }
  return shadows;
}

}  // namespace lanewise::devices::sim
