// What a kernel may do that affects how its launches are run.
#pragma once

#include "ir/function.h"
#include "rt/launch.h"

namespace lanewise::compile {

RtTraits traits_of(const ir::Function& function);

}  // namespace lanewise::compile
