#include "bindings/torch_tracing.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "bindings/python.h"

namespace lanewise::bindings::torch {
namespace {

constinit Imported find_key("lanewise._torch", "find_dispatch_key");
constinit Imported tracer_keys("lanewise._torch", "tracer_keys");
constinit Imported refuse_tracer("lanewise._torch", "refuse_tracer");

}  // namespace

void refuse_if_traced() {
  using FindKey = bool (*)(std::uint16_t key);
  using Keys = std::array<std::uint16_t, 3>;
  // The import may let other threads run, which the making of a static must not.
  const nb::handle address = find_key.get();
  const nb::handle listed = tracer_keys.get();
  static const auto is_on = std::bit_cast<FindKey>(nb::cast<std::uintptr_t>(address));
  static const Keys keys{nb::cast<std::uint16_t>(listed[0]), nb::cast<std::uint16_t>(listed[1]),
                         nb::cast<std::uint16_t>(listed[2])};
  if (is_on == nullptr || std::ranges::any_of(keys, is_on)) refuse_tracer();
}

}  // namespace lanewise::bindings::torch
