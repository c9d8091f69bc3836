#include "front/finish.h"

#include "front/memory.h"
#include "front/weak_floats.h"
#include "ir/rewriter.h"
#include "ir/verifier.h"

namespace lanewise::front {

ir::Function finish(ir::Function& draft) {
  check_arrays(draft);
  resolve_weak_floats(draft);
  // The copy would follow a pointer to nowhere if a value were out of scope.
  ir::verify(draft);
  return ir::clone(draft);
}

}  // namespace lanewise::front
