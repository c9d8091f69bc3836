// The launches of one call of an array program.
#pragma once

#include <vector>

#include "runtime/array_program.h"
#include "runtime/command.h"
#include "runtime/running.h"

namespace lanewise::runtime {

/// Runs them in order, each just after `secure(length)`. The caller syncs the device's queue first.
template <typename Secure>
void run_stages(ArrayProgram::Lowering& lowering, const ArrayProgram::Operands& operands,
                const Secure& secure) {
  if (!lowering.has_been_compiled) ArrayProgram::compile_stages(lowering, operands);
  for (std::size_t stage = 0; stage < lowering.stages.size(); ++stage) {
    WordBuffer words;
    const auto& executable = ArrayProgram::resolve(lowering, stage, operands, words).executable;
    if (is_empty_grid(words.span())) continue;
    const Choice choice = executable->choose(words.span());
    secure(choice.length);
    run_now(executable, choice, words.span());
  }
}

/// Each takes its owners, its guard and its foreign tensors from `model`.
inline std::vector<Command> bind_stages(ArrayProgram::Lowering& lowering,
                                        const ArrayProgram::Operands& operands, Command model) {
  for (const Tensor& each : operands.temporaries) model.launch.owners.push_back(each.owner());
  if (!lowering.has_been_compiled) ArrayProgram::compile_stages(lowering, operands);
  std::vector<Command> commands(lowering.stages.size(), model);
  for (std::size_t stage = 0; stage < commands.size(); ++stage) {
    WordBuffer buffer;
    const LaunchTable::Entry& entry = ArrayProgram::resolve(lowering, stage, operands, buffer);
    const Words words = buffer.span();
    Command& command = commands[stage];
    command.launch.executable = entry.executable;
    command.launch.choice = entry.executable->choose(words);
    command.launch.words.assign(words.begin(), words.end());
    command.device = entry.device;
    command.specialization = entry.specialization;
  }
  return commands;
}

}  // namespace lanewise::runtime
