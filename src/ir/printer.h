// The text form of the IR, which the parser reads back.
//
//   kernel "scale"(%0: buffer<f32> "X" rank 2, %1: f32 "by") strict bounds_zero files ["a.py"] {
//     %2: i64 = program_id [0] @0:7:8:24
//     %3: f32 = for i64 0, %2, i64 1, f32 0.5 [0] (%4: i64, %5: f32) {
//       %6: f32 = mul %5, %1
//       yield %6
//     }
//     store %0, bool 1, %3, %2
//   }
//
// An op is: results, mnemonic, operands, [numbers], "text", @file:line:column:end, regions.
// Values are numbered in order, so equal functions print alike.
#pragma once

#include <string>

#include "ir/function.h"

namespace lanewise::ir {

enum class Locations : bool { Omit, Show };

/// Those of the function, its parameters and its arrays.
enum class Names : bool { Omit, Show };

std::string print(const Function& function, Locations locations = Locations::Show,
                  Names names = Names::Show);

}  // namespace lanewise::ir
