// Cuts long reductions into parts, where one loop for each result would waste cores or cache lines.
#pragma once

#include "fusion/program.h"

namespace lanewise::array {

/// A reduction with few results becomes partial results, which programs share, and their total.
/// One down the columns of an array becomes a repeat that adds a band of rows at a time. The parts
/// depend on the sizes alone, and so does every result.
void split_folds(Program& program);

/// Whether a fold's neighbours in memory go to different results.
bool runs_down_columns(Definition definition);
/// Takes the work out of a fold or a product, which then only combines partial results. Gives what
/// makes those, each from `length` values of the outermost reduced variable. Its first variable
/// counts the parts. Gives nothing, and changes nothing, if there would be just one.
std::optional<Definition> take_out_parts(Program& program, Definition& definition,
                                         const Size& length);

}  // namespace lanewise::array
