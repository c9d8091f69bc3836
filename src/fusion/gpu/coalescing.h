// Which loop neighbouring threads should share, so that they touch neighbouring addresses.
#pragma once

#include "fusion/common/middle_form.h"

namespace lanewise::fusion::gpu {

/// How an access moves as one variable does.
enum class Step : std::uint8_t {
  None,
  Next,   ///< To the next element, or less far.
  Short,  ///< Within a few elements.
  Far,
};
Step step_of(const Access& access, const Size& variable);

/// The higher, the better the definition's accesses coalesce along `variable`.
int coalescing(const Group& group, const Definition& definition, const Size& variable);
/// The same for the loads of one term.
int coalescing(const Group& group, const Term* term, const Size& variable);

/// The best for coalescing first. Of equals, the later variable comes first.
Index fastest_first(const Group& group, std::span<const Definition> definitions, Index variables);

}  // namespace lanewise::fusion::gpu
