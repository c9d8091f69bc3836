#include "devices/sim/reports.h"

#include "support/text.h"

namespace lanewise::devices::sim {
namespace {

std::string name_of(const ir::Function& function, const ir::Value* buffer) {
  const std::string& name = function.name_of(buffer);
  return name.empty() ? "an array" : name;
}

std::string verb_of(const ir::Op& access) {
  if (access.has(ir::kAtomic | ir::kReduces)) {
    return concat("applies ", access.text.empty() ? info(access.opcode).mnemonic : access.text,
                  " to");
  }
  return access.has(ir::kWrites) ? "writes" : "reads";
}

}  // namespace

void report_race(Program& program, const Thread& thread, const Buffer& buffer, std::int64_t index,
                 const Stamp& earlier) {
  const Launch& launch = program.launch;
  const ir::Function& function = launch.function;
  const ir::Op& access = *launch.code.instructions[thread.next].op;
  const ir::Op& other = *launch.code.instructions[earlier.instruction].op;
  const std::string other_thread = launch.describe_thread(program.ordering.program_of(earlier),
                                                          program.ordering.thread_of(earlier));
  const std::string other_name =
      other.buffer() == buffer.value ? "" : " through " + name_of(function, other.buffer());
  const std::string other_file = other.location.file == access.location.file
                                     ? ""
                                     : " of " + function.span(other.location).file;
  throw Error(
      ErrorKind::Race,
      concat("data race on element ", index, " of ", name_of(function, buffer.value), ": ",
             launch.describe_thread(program.serial, thread.index), " ", verb_of(access),
             " it at line ", access.location.line, ", and ", other_thread, " ", verb_of(other),
             " it", other_name, " at line ", other.location.line, other_file),
      function.span(access.location),
      program.ordering.is_from_here(earlier)
          ? "Put a barrier() between the two accesses, or make both atomic."
          : "Programs run in any order. Give each its own elements, or share them through "
            "atomics.");
}

Error describe_unwritten_read(const Program& program, const Thread& thread, const Buffer& buffer,
                              std::int64_t index) {
  const Launch& launch = program.launch;
  const ir::Op& access = *launch.code.instructions[thread.next].op;
  return {ErrorKind::Uninitialized,
          concat(launch.describe_thread(program.serial, thread.index), " ", verb_of(access),
                 " element ", index, " of ", name_of(launch.function, buffer.value),
                 ", which was never written"),
          launch.function.span(access.location),
          buffer.space == Space::Tensor
              ? "Write the element first, or make the tensor with lw.zeros."
              : "Write the element first. Other devices would read 0, at the cost of clearing the "
                "array."};
}

void report_division_by_zero(Program& program, const Thread& thread, const ir::Op& division) {
  Launch& launch = program.launch;
  // After a read of unwritten memory, values mean nothing.
  if (!launch.host.warn || launch.unwritten) return;
  if (!launch.warned_lines.emplace(division.location.file, division.location.line).second) return;
  const bool is_float = ir::is_float(division.result()->type.scalar);
  launch.host.warn(
      launch.function.span(division.location),
      concat("in kernel '", launch.function.name, "', ",
             launch.describe_thread(program.serial, thread.index), " divides by zero at line ",
             division.location.line, ", which gives ", is_float ? "an infinity or NaN" : "0"));
}

}  // namespace lanewise::devices::sim
