// What a simulated launch is given by the world around it, and what it gives back.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "devices/sim/written_bytes.h"
#include "support/error.h"

namespace lanewise::devices::sim {

/// What a launch did. A block or a matrix counts once for each element.
struct Counts {
  std::uint64_t float_operations = 0;
  std::uint64_t integer_operations = 0;  ///< On bools too.
  std::uint64_t bytes_read = 0;          ///< From tensors.
  std::uint64_t bytes_written = 0;
  std::uint64_t shared_bytes_read = 0;
  std::uint64_t shared_bytes_written = 0;
  std::uint64_t atomics = 0;   ///< With `reduce_sum`, `reduce_max` and `reduce_min`.
  std::uint64_t barriers = 0;  ///< Barriers and group ops, once for each program that passes one.
};

inline constexpr std::array kCountNames{
    std::pair{"float_operations", &Counts::float_operations},
    std::pair{"integer_operations", &Counts::integer_operations},
    std::pair{"bytes_read", &Counts::bytes_read},
    std::pair{"bytes_written", &Counts::bytes_written},
    std::pair{"shared_bytes_read", &Counts::shared_bytes_read},
    std::pair{"shared_bytes_written", &Counts::shared_bytes_written},
    std::pair{"atomics", &Counts::atomics},
    std::pair{"barriers", &Counts::barriers},
};

/// How a launch reaches the world around it. Every member may be left empty.
struct Host {
  /// The launch throws an `Interrupted` error soon after this is not zero.
  const std::atomic<std::int32_t>* stop = nullptr;
  /// Takes the line of a `print`, without its newline.
  std::function<void(const std::string&)> print;
  /// Told of a likely mistake that has a defined result, at most once a launch for each line.
  std::function<void(const SourceSpan&, std::string_view)> warn;
  /// For each parameter, the record of the allocation that it lies in, or null if all of it counts
  /// as written.
  std::vector<WrittenBytes*> written;
};

}  // namespace lanewise::devices::sim
