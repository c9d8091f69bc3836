// PyTorch's native functions, which answer far sooner than its Python does.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <tuple>

#include "runtime/view.h"

namespace lanewise::calls {

/// Each is an address, or zero in a release without that function.
struct TorchFunctions {
  /// Whether one of PyTorch's tracers may be recording on this thread.
  bool may_be_traced() const {
    const auto is_on = std::bit_cast<bool (*)(std::uint16_t key)>(has_dispatch_key);
    return is_on == nullptr || std::ranges::any_of(tracer_keys, is_on);
  }

  /// Whether the `at::Tensor` still begins at the view's address, in a storage that has all of the
  /// view. It may say no where the storage would say yes. `item_bytes` are of its own elements.
  bool is_unmoved(void* tensor, const runtime::View& view, int item_bytes) const {
    const std::optional<Place> place = find(tensor);
    const auto extent = static_cast<std::int64_t>(view.end_byte - view.first_byte);
    return view.size != 0 && view.first_byte == std::bit_cast<std::uintptr_t>(view.address) &&
           place && place->offset * item_bytes + extent <= place->storage_bytes &&
           place->address == view.address;
  }

  struct Place {
    void* address = nullptr;
    std::int64_t offset = 0;  ///< In elements, from the start of the storage.
    std::int64_t storage_bytes = 0;
  };
  /// Of an `at::Tensor`. Null in a release that cannot say.
  std::optional<Place> find(void* tensor) const {
    const auto get = [&]<typename Value>(std::uintptr_t function, Value& result) {
      return function != 0 &&
             std::bit_cast<std::int32_t (*)(void**, Value*)>(function)(&tensor, &result) == 0;
    };
    Place place;
    const bool is_found = get(storage_size, place.storage_bytes) &&
                          get(storage_offset, place.offset) && get(data, place.address);
    return is_found ? std::optional(place) : std::nullopt;
  }

  auto fields() {
    return std::tie(storage_size, storage_offset, data, has_dispatch_key, tracer_keys);
  }

  std::uintptr_t storage_size = 0;
  std::uintptr_t storage_offset = 0;
  std::uintptr_t data = 0;
  std::uintptr_t has_dispatch_key = 0;
  std::array<std::uint16_t, 3> tracer_keys{};
};

}  // namespace lanewise::calls
