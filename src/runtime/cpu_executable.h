#pragma once

#include <memory>
#include <utility>

#include "compile/cpu_variants.h"
#include "runtime/executable.h"

namespace lanewise::runtime {

/// One definition of a kernel for a real or an emulated CPU: machine code that it may share, with
/// its own names and lines. Its choices point to a `compile::LoadedCpuVariant`.
class CpuExecutable : public Executable {
 public:
  CpuExecutable(std::shared_ptr<const ir::Function> function, ir::Specialization specialization,
                std::shared_ptr<compile::CpuVariants> variants)
      : Executable(std::move(function)),
        specialization_(std::move(specialization)),
        variants_(std::move(variants)) {}

  const Target& target() const { return variants_->target(); }

 protected:
  ir::Specialization specialization_;
  std::shared_ptr<compile::CpuVariants> variants_;
};

}  // namespace lanewise::runtime
