// The launches that an export may make, with each of their words as a formula.
#pragma once

#include "analysis/interval.h"
#include "export/subject.h"
#include "ir/source_kernel.h"

namespace lanewise::exporting {

/// One word of `ir::ArgumentWords`.
struct Word {
  /// The first three are addresses, or a scalar parameter's bits.
  enum class Kind : std::uint8_t { Parameter, Temporary, Constant, Size };
  Kind kind = Kind::Size;
  int position = 0;
  graph::Size size;
};

struct Stage {
  ir::SourceKernel kernel;
  ir::Specialization specialization;
  std::vector<Word> words;
  std::vector<std::int64_t> example;  ///< Their values in the example, but for addresses.

  /// The ranges of the first words in any launch. An axis that a kernel never reads is always 1.
  std::vector<analysis::Interval> known_words() const;
};

/// One trace, lowered for some overlaps.
struct Lowering {
  int trace = 0;
  bool allows_any_overlap = false;  ///< Otherwise those of the subject.
  std::vector<fusion::Temporary> temporaries;
  std::vector<Stage> stages;
};

Lowering lower_trace(const Subject& subject, int trace, bool allows_any_overlap,
                     const schedules::Machine& machine);

/// One for each trace, and then one that allows any overlap, if that is more than they do.
std::vector<Lowering> lower_all(const Subject& subject, const schedules::Machine& machine);

}  // namespace lanewise::exporting
