// What a kernel may do that affects how its launches are run.
#pragma once

#include "ir/function.h"

namespace lanewise::cpu {

struct Habits {
  bool prints = false;
  /// Some loop's length depends on more than the launch's sizes and integers.
  bool unbounded = false;
  /// A program may spin until another one lets it go on.
  bool waits = false;
};

Habits habits_of(const ir::Function& function);

}  // namespace lanewise::cpu
