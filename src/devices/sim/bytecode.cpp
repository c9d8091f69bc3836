#include "devices/sim/bytecode.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "devices/sim/lifetimes.h"
#include "support/limits.h"
#include "support/scopes.h"
#include "support/text.h"

namespace lanewise::devices::sim {
namespace {

using ir::Form;
using ir::Op;
using ir::Opcode;
using ir::Value;
using ValueSpan = std::span<Value* const>;

std::optional<Code> scalar_shortcut(const Op& op) {
  const ir::Type type = op.operands.back()->type;
  if (type == ir::kInt) {
    if (op.is(Opcode::Add)) return Code::AddInt;
    if (op.is(Opcode::Sub)) return Code::SubInt;
    if (op.is(Opcode::Mul)) return Code::MulInt;
    if (op.is(Opcode::Lt)) return Code::LessInt;
    if (op.is(Opcode::Le)) return Code::LessEqualInt;
  }
  if (type == ir::kFloat32) {
    if (op.is(Opcode::Add)) return Code::AddFloat32;
    if (op.is(Opcode::Mul)) return Code::MulFloat32;
  }
  return std::nullopt;
}

Code code_of(const Op& op) {
  // One lane computes a matrix for its whole group.
  const bool makes_matrix = !op.results.empty() && op.result()->type.is_matrix();
  if (makes_matrix || op.has(ir::kSimdWide)) return Code::MeetGroup;
  if (op.has(ir::kProgramWide)) return Code::MeetProgram;
  if (op.has(ir::kAtomic | ir::kReduces)) return Code::Update;
  if (op.form() == Form::BlockReduction) return Code::BlockReduction;
  if (op.form() >= Form::Rearrange && op.form() <= Form::Dot) return Code::Tile;
  switch (op.opcode) {
    case Opcode::Load: return Code::Load;
    case Opcode::Store: return Code::Store;
    case Opcode::Iota: return Code::Iota;
    case Opcode::Splat: return Code::MoveLanes;
    case Opcode::Assert: return Code::Assert;
    case Opcode::Print: return Code::Print;
    case Opcode::Exit: return Code::Exit;
    default: break;
  }
  ensure(ir::is_elementwise(op.opcode), "the simulator met an op that only passes make");
  return scalar_shortcut(op).value_or(Code::Compute);
}

class Translator {
 public:
  Translator(const ir::Function& function, const ir::ArgumentWords& words,
             std::array<int, 3> threads)
      : function_(function), words_(words), lifetimes_(function), homes_(function.value_count()) {
    code_.threads = threads;
    code_.registers.resize(kFirstFreeRegister);
  }

  Bytecode run() && {
    for (const ir::Parameter& parameter : function_.parameters) {
      if (parameter.value->type.is_buffer()) {
        add_buffer(parameter.value);
      } else {
        add_query(parameter.value);
      }
    }
    translate_region(*function_.body);
    emit({.code = Code::Exit});
    return std::move(code_);
  }

 private:
  Registers allocate(int lanes) {
    const Register step = lanes > 1 ? 1 : 0;
    if (std::vector<Register>& spare = spare_[lanes]; !spare.empty()) {
      const Register first = spare.back();
      spare.pop_back();
      return {first, step};
    }
    const std::size_t first = code_.registers.size();
    if ((first + lanes) * sizeof(Word) > kMaxScratchBytes) {
      throw Error(ErrorKind::Compile,
                  concat("a thread's blocks need more than ", kMaxScratchBytes >> 20,
                         " MiB in the simulator"),
                  function_.span(op_->location), "Use shorter blocks in a loop.");
    }
    code_.registers.resize(first + lanes);
    return {static_cast<Register>(first), step};
  }

  Registers constant(Word bits) {
    const Registers home = allocate(1);
    code_.registers[home.first] = bits;
    return home;
  }

  Registers home_of(const Value* value) {
    std::optional<Registers>& home = homes_[value->id];
    if (!home) home = value->is_constant ? constant(value->bits) : allocate(value->type.lanes);
    return *home;
  }

  /// A buffer's home is its number.
  void add_buffer(const Value* buffer) {
    homes_[buffer->id] = Registers{static_cast<Register>(code_.buffers.size())};
    code_.buffers.push_back(buffer);
  }

  /// For a value that is known before a thread starts.
  void add_query(const Value* value) {
    if (const std::optional<int> word = words_.find(function_, value)) {
      code_.inputs.push_back({home_of(value).first, *word});
    } else {
      homes_[value->id] = find_query(*value->producer);
    }
  }

  Registers find_query(const Op& op) {
    const auto axis = static_cast<Register>(op.numbers.empty() ? 0 : op.numbers[0]);
    switch (op.opcode) {
      case Opcode::ProgramId: return {kProgramIdRegister + axis};
      case Opcode::LocalId: return {kLocalIdRegister + axis};
      case Opcode::SimdLaneId: return {kLaneRegister};
      case Opcode::SimdGroupId: return {kSimdGroupRegister};
      case Opcode::GroupSize: return constant(code_.threads.at(axis));
      case Opcode::Size: return constant(op.buffer()->producer->numbers[0]);
      default: throw InternalError("the simulator met a query that only passes make");
    }
  }

  std::uint32_t here() const { return static_cast<std::uint32_t>(code_.instructions.size()); }
  void land(std::uint32_t jump) { code_.instructions[jump].target = here(); }

  std::uint32_t emit(Instruction instruction) {
    code_.has_meetings |= instruction.code >= Code::MeetProgram && instruction.code != Code::Exit;
    instruction.loop = loop_;
    instruction.op = op_;
    instruction.region = region_;
    code_.instructions.push_back(std::move(instruction));
    return here() - 1;
  }

  void move(Registers destination, Registers source, int lanes) {
    if (destination.first == source.first) return;
    emit({.code = lanes == 1 ? Code::Move : Code::MoveLanes,
          .result = destination.first,
          .a = source.first,
          .lanes = static_cast<std::uint32_t>(lanes),
          .operands = {source}});
  }

  /// All at once, since a loop may swap the values that it carries.
  void assign(ValueSpan destinations, ValueSpan sources) {
    std::vector<Registers> staged;
    for (std::size_t index = 0; index < sources.size(); ++index) {
      const Registers source = home_of(sources[index]);
      const bool is_overwritten = std::ranges::any_of(
          destinations.first(index),
          [&](const Value* earlier) { return home_of(earlier).first == source.first; });
      const int lanes = sources[index]->type.lanes;
      staged.push_back(is_overwritten ? allocate(lanes) : source);
      move(staged.back(), source, lanes);
    }
    for (std::size_t index = 0; index < sources.size(); ++index) {
      move(home_of(destinations[index]), staged[index], sources[index]->type.lanes);
    }
  }

  void translate_region(const ir::Region& region) {
    const SaveAndRestore outer_op(op_, op_);
    const SaveAndRestore outer_region(region_, &region);
    for (const Op* op : region.ops) {
      op_ = op;
      for (const Value* result : op->results) {
        if (result->type.is_vector()) home_of(result);
      }
      translate_op(*op);
      for (const Value* dead : lifetimes_.ending_at(*op)) {
        if (dead->type.is_vector()) spare_[dead->type.lanes].push_back(home_of(dead).first);
      }
    }
  }

  void translate_op(const Op& op) {
    if (op.is(Opcode::HintVector) || op.is(Opcode::HintScalar)) return;
    switch (op.form()) {
      case Form::Query:
      case Form::AxisQuery:
      case Form::BufferQuery: add_query(op.result()); break;
      case Form::Array: add_buffer(op.result()); break;
      case Form::If: translate_if(op); break;
      case Form::For: translate_for(op); break;
      case Form::While: translate_while(op); break;
      default: translate_plain(op); break;
    }
  }

  void translate_plain(const Op& op) {
    Instruction instruction{.code = code_of(op)};
    for (const Value* operand : op.operands) instruction.operands.push_back(home_of(operand));
    if (!op.operands.empty()) {
      instruction.a = instruction.operands.front().first;
      instruction.b = instruction.operands.back().first;
      instruction.lanes = op.operands.front()->type.lanes;
    }
    // The interpreter reads register `a` of every instruction, and a buffer's number is none.
    if (op.has(ir::kReads | ir::kWrites)) instruction.target = std::exchange(instruction.a, 0);
    if (op.form() == Form::Access) instruction.lanes = op.value()->type.lanes;
    if (!op.results.empty()) {
      instruction.result = home_of(op.result()).first;
      if (op.form() != Form::BlockReduction) instruction.lanes = op.result()->type.lanes;
    }
    instruction.ignores_old_value =
        op.is(Opcode::AtomicExchange) && !lifetimes_.matters(op.result());
    emit(std::move(instruction));
  }

  void translate_if(const Op& op) {
    const auto meets_program = ir::having(ir::kProgramWide);
    const bool swapped =
        contains(*op.regions[0], meets_program) && !contains(*op.regions[1], meets_program);
    const ir::Region& first = *op.regions[swapped ? 1 : 0];
    const ir::Region& second = *op.regions[swapped ? 0 : 1];
    const Register condition = home_of(op.operands[0]).first;

    std::uint32_t skip = emit({.code = swapped ? Code::JumpIf : Code::JumpUnless, .a = condition});
    translate_region(first);
    assign(op.results, first.yields);
    if (!second.ops.empty() || !op.results.empty()) {
      land(std::exchange(skip, emit({.code = Code::Jump})));
      translate_region(second);
      assign(op.results, second.yields);
    }
    land(skip);
    require_one_choice(op, condition);
  }

  void translate_for(const Op& op) {
    // The iteration and the trip count follow the index.
    const Register index = allocate(1).first;
    code_.registers.resize(code_.registers.size() + kTripCountOffset);
    homes_[op.body().arguments[0]->id] = Registers{index};
    carry_results(op);
    const Registers step = home_of(op.step());
    const std::uint32_t begin = emit({.code = Code::ForBegin,
                                      .result = index,
                                      .operands = {home_of(op.start()), home_of(op.stop()), step}});
    enter_loop(begin, index + kIterationOffset);
    translate_region(op.body());
    assign(op.results, op.body().yields);
    emit({.code = Code::ForNext, .result = index, .a = step.first, .target = begin + 1});
    leave_loop(begin);
  }

  void translate_while(const Op& op) {
    const Register iteration = allocate(1).first;
    carry_results(op);
    const std::uint32_t begin =
        emit({.code = Code::Move, .result = iteration, .a = constant(0).first});
    enter_loop(begin, iteration);
    translate_region(*op.regions[0]);
    const std::uint32_t leave =
        emit({.code = Code::JumpUnless, .a = home_of(op.regions[0]->yields[0]).first});
    translate_region(op.body());
    assign(op.results, op.body().yields);
    emit({.code = Code::WhileNext, .result = iteration, .target = begin + 1});
    leave_loop(leave);
  }

  /// A loop carries its values in the registers of its results.
  void carry_results(const Op& loop) {
    for (const ir::Region* region : loop.regions) {
      for (std::size_t index = 0; index < loop.results.size(); ++index) {
        homes_[region->carried()[index]->id] = home_of(loop.results[index]);
      }
    }
    assign(loop.results, loop.initial());
  }

  void enter_loop(std::uint32_t begin, Register iteration) {
    code_.loops.push_back({begin, iteration, loop_});
    loop_ = static_cast<std::int32_t>(code_.loops.size()) - 1;
  }

  void leave_loop(std::uint32_t jump_out) {
    const Loop loop = code_.loops[loop_];
    loop_ = loop.parent;
    land(jump_out);
    require_one_choice(*op_, loop.iteration);
  }

  /// A group has one matrix, so its lanes cannot come out of `control` with different ones.
  void require_one_choice(const Op& control, Register choice) {
    const bool chooses_matrix = std::ranges::any_of(control.results, [&](const Value* result) {
      return result->type.is_matrix() && lifetimes_.matters(result);
    });
    if (chooses_matrix) emit({.code = Code::Agree, .a = choice});
  }

  const ir::Function& function_;
  const ir::ArgumentWords& words_;
  Lifetimes lifetimes_;
  Bytecode code_;
  std::vector<std::optional<Registers>> homes_;
  std::map<int, std::vector<Register>> spare_;  ///< Dead blocks and matrices, by their lanes.
  const Op* op_ = nullptr;
  const ir::Region* region_ = nullptr;
  std::int32_t loop_ = -1;
};

}  // namespace

Bytecode translate(const ir::Function& function, const ir::ArgumentWords& words,
                   std::array<int, 3> threads) {
  return Translator(function, words, threads).run();
}

}  // namespace lanewise::devices::sim
