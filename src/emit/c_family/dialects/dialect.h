// A language is a table of its differences from the others.
//
// In any text here, `$word` stands for a spelling or for a part of a `Use`, and `@word` for the
// name of a helper function of the same use. `@word:u32` and `@word:U` ask for it in another type.
// A spelling that no table has is empty. A row may be for some types only, and the first of these
// that fits is taken: `word.f32`, `word.narrow`, `word.float`, `word.wide`, `word.signed`, `word`.
#pragma once

#include <span>
#include <string_view>

#include "support/gpu_target.h"

namespace lanewise::emit::c_family::dialects {

struct Spelling {
  std::string_view word;
  std::string_view text;
};

/// A function that the source defines only if it calls it.
struct Helper {
  std::string_view word;
  std::string_view name;  ///< What follows `lw_`. In `text` the whole name is `$name`.
  std::string_view text;
};

struct Dialect {
  std::span<const Spelling> spellings;
  std::span<const Helper> helpers;
  const Dialect* base = nullptr;  ///< For whatever this one leaves out.
  /// The math functions that its own library gives within 4 ulp, each between spaces.
  std::string_view accurate_math;
};

const Dialect& dialect_of(GpuLanguage language);

/// What all the languages write alike.
extern const Dialect kArithmeticHelpers;
extern const Dialect kAtomicHelpers;
extern const Dialect kCommon;

extern const Dialect kCuda;
extern const Dialect kHip;
extern const Dialect kMetal;
extern const Dialect kOpenCL;

}  // namespace lanewise::emit::c_family::dialects
