// The machine code of one kernel for a CPU, which all definitions with equal IR may share.
#pragma once

#include "compile/code_loader.h"
#include "compile/traits.h"
#include "compile/variants.h"

namespace lanewise::compile {

struct LoadedCpuVariant {
  Claims claims;
  MachineCode code;
  double rate = 0;  ///< What `rt_launch` has learnt of its speed.
};

/// Text that is equal for two kernels only if they compile to the same code and number their sites
/// alike. The kernel's name, its files and its line numbers play no part.
std::string code_key(const ir::Function& function, const ir::Specialization& specialization,
                     const Target& target);

/// Any thread may call any member.
class CpuVariants {
 public:
  using Selection = compile::VariantSet<LoadedCpuVariant>::Selection;

  CpuVariants(std::string key, const ir::Function& function,
              const ir::Specialization& specialization, const Target& target, CodeLoader loader);

  const std::string& key() const { return key_; }
  const Target& target() const { return target_; }
  /// Its locations are those of the first definition, so they must not reach another's user.
  const PreparedCpuKernel& prepared() const { return prepared_; }
  const RtTraits& traits() const { return traits_; }

  /// The grid is not empty.
  Selection choose(std::span<const std::int64_t> words);

 private:
  std::string key_;
  Target target_;
  CodeLoader loader_;
  PreparedCpuKernel prepared_;
  RtTraits traits_;
  compile::VariantSet<LoadedCpuVariant> variants_{prepared_.function()};
};

}  // namespace lanewise::compile
