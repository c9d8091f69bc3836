#include "devices/cpu/scratch.h"

#include <utility>

#include "emit/llvm/abi.h"

namespace lanewise::devices::cpu {
namespace {

static_assert(runtime::kBufferAlignment % emit::llvm::kScratchAlignment == 0);
constexpr std::size_t kMostBytesKept = std::size_t{64} << 20;

thread_local std::shared_ptr<runtime::DeviceMemory> kept;

}  // namespace

Scratch::Scratch(std::size_t bytes) {
  if (bytes == 0) return;
  buffer_ = std::move(kept);
  if (buffer_ && buffer_->bytes() >= bytes) return;
  buffer_.reset();
  buffer_ = runtime::allocate_host(bytes, runtime::Contents::Undefined);
}

Scratch::~Scratch() {
  if (buffer_ && buffer_->bytes() <= kMostBytesKept) kept = std::move(buffer_);
}

}  // namespace lanewise::devices::cpu
