// The limits that several parts of the compiler rely on. docs/reference/errors.md lists them all.
#pragma once

#include <cstdint>

namespace lanewise::inline support {

inline constexpr int kSimdGroupSize = 32;
inline constexpr int kMatrixSide = 8;
inline constexpr int kMatrixSize = kMatrixSide * kMatrixSide;

inline constexpr int kMaxThreadsPerProgram = 1024;
inline constexpr int kMaxRank = 16;
inline constexpr int kMaxPrintedValues = 32;
inline constexpr std::int64_t kMaxSharedBytes = std::int64_t{1} << 20;  // a program
inline constexpr std::int64_t kMaxLocalBytes = std::int64_t{1} << 18;   // a thread
inline constexpr std::int64_t kMaxBlockLength = std::int64_t{1} << 20;
/// Everything that one CPU thread holds for the programs that it is running.
inline constexpr std::int64_t kMaxScratchBytes = std::int64_t{1} << 30;

}  // namespace lanewise::inline support
