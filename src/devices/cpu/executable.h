// One definition of a kernel on the CPU: shared machine code, with its own names and lines.
#pragma once

#include <memory>

#include "compile/variants.h"

namespace lanewise::cpu {

class Executable : public runtime::Executable {
 public:
  Executable(std::shared_ptr<const ir::Function> function, ir::Specialization specialization,
             std::shared_ptr<Variants> variants, CodeLoader loader);

  const ir::Function& function() const override { return *function_; }
  const Target& target() const { return variants_->target(); }

  runtime::Choice choose(runtime::Words words) override;
  void run(const runtime::Choice& choice, runtime::Words words, runtime::StopFlag& stop) override;

 protected:
  Error describe_failure(const Task& task) const;
  /// Prints the line that the task has reported.
  void print(const Task& task) const;
  const ir::Specialization& specialization() const { return specialization_; }

 private:
  class Run;

  std::shared_ptr<const ir::Function> function_;
  ir::Specialization specialization_;
  std::shared_ptr<Variants> variants_;
  CodeLoader loader_;
  std::array<int, 3> axis_order_;
};

}  // namespace lanewise::cpu
