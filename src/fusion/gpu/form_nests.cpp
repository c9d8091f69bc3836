#include <algorithm>

#include "fusion/common/passes.h"
#include "fusion/gpu/lengths.h"
#include "fusion/gpu/passes.h"
#include "support/limits.h"

namespace lanewise::fusion::gpu {
namespace {

/// One spare element after each row puts a column's elements in different banks.
void pad(MiddleForm& form, Group& group, int memory) {
  const auto own = group.privates.find(memory);
  if (own == group.privates.end()) return;
  const auto padded = [](const Size& index) { return index + floor_div(index, kTransposedSide); };
  own->second.length = padded(own->second.length);
  for (Definition& definition : group.definitions) {
    form.rewrite_accesses(definition, [&](Access& access) {
      if (access.memory == memory) access.index = {padded(access.index[0])};
    });
  }
}

}  // namespace

void form_gpu_nests(MiddleForm& form, Group& group) {
  for (; group.staged_loads > 0; --group.staged_loads) {
    pad(form, group, group.definitions[0].memory);
    group.nests.push_back({{group.definitions[0]}, group.definitions[0].variables, {}, true});
    group.definitions.erase(group.definitions.begin());
  }
  form_nests(form, group);
  std::int64_t busy = kSimdGroupSize;
  for (const Nest& nest : group.nests) {
    if (nest.members[0].is_product()) return;
    busy = std::max(busy, length_of(group, nest.members[0].all_variables()));
  }
  group.threads = static_cast<int>(std::min<std::int64_t>(busy, group.threads));
}

}  // namespace lanewise::fusion::gpu
