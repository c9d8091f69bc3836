// The form in which the simulator runs a kernel: flat instructions over 64-bit registers.
//
// Instructions lie in the order in which threads in lock step would run them. So a thread's place
// in the structured control flow is its instruction and the iteration of each loop around it.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/signature.h"

namespace lanewise::devices::sim {

/// A number's bits, as ir/constant.h defines them.
using Word = std::uint64_t;
using Register = std::uint32_t;

// Every thread's first registers hold its position.
inline constexpr Register kProgramIdRegister = 0;
inline constexpr Register kLocalIdRegister = 3;
inline constexpr Register kLaneRegister = 6;
inline constexpr Register kSimdGroupRegister = 7;
inline constexpr Register kFirstFreeRegister = 8;

// A `for` loop keeps two more registers after its index.
inline constexpr Register kIterationOffset = 1;
inline constexpr Register kTripCountOffset = 2;

/// A block or matrix lies in consecutive registers. With a zero `step`, one serves every lane.
struct Registers {
  Register first = 0;
  Register step = 0;

  Word read(const Word* registers, std::uint32_t lane = 0) const {
    return registers[first + lane * step];
  }
};

enum class Code : std::uint8_t {
  // The commonest scalar ops, on `a` and `b`.
  AddInt,
  SubInt,
  MulInt,
  LessInt,
  LessEqualInt,
  AddFloat32,
  MulFloat32,
  Move,

  Compute,  ///< Any element-wise op, on any number of lanes.
  MoveLanes,
  Iota,
  BlockReduction,
  Tile,  ///< An op that knows a block's shape.
  Load,
  Store,
  Update,  ///< An atomic or a grid reduction.
  Assert,
  Print,

  Jump,
  JumpIf,
  JumpUnless,
  ForBegin,   ///< Jumps if the range is empty.
  ForNext,    ///< Adds `a` to the index, and jumps if iterations remain.
  WhileNext,  ///< Counts an iteration in `result`, and jumps.

  // A thread stops at these.
  MeetProgram,
  MeetGroup,
  Agree,  ///< The lanes that get here must have equal values in `a`.
  Exit,
};

struct Instruction {
  Code code = Code::Exit;
  bool ignores_old_value = false;  ///< An exchange that serves as a store.
  Register result = 0;
  Register a = 0;
  Register b = 0;
  std::uint32_t lanes = 1;
  std::uint32_t target = 0;  ///< An instruction for a jump, and a buffer for an access.
  std::int32_t loop = -1;    ///< The innermost around it.
  const ir::Op* op = nullptr;
  const ir::Region* region = nullptr;
  std::vector<Registers> operands;  ///< One for each of the op's, where `a` and `b` do not suffice.
};

struct Loop {
  std::uint32_t begin = 0;  ///< The last instruction before it.
  Register iteration = 0;
  std::int32_t parent = -1;
};

struct Bytecode {
  struct Input {
    Register destination = 0;
    int word = 0;
  };

  std::vector<Instruction> instructions;
  std::vector<Loop> loops;
  /// A thread's registers, with the constants in place. Nothing overwrites those or the inputs.
  std::vector<Word> registers;
  std::vector<Input> inputs;              ///< The registers that hold argument words.
  std::vector<const ir::Value*> buffers;  ///< Tensors and arrays.
  std::array<int, 3> threads{};
  bool has_meetings = false;

  int thread_count() const { return threads[0] * threads[1] * threads[2]; }
};

/// The bytecode points into `function`.
Bytecode translate(const ir::Function& function, const ir::ArgumentWords& words,
                   std::array<int, 3> threads);

}  // namespace lanewise::devices::sim
