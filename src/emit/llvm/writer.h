// Writes the text of one LLVM function: its values, blocks and the declarations that it needs.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ir/function.h"
#include "support/text.h"

namespace lanewise::emit::llvm {

struct LlvmType {
  std::string element;
  int lanes = 1;

  LlvmType with(std::string other) const { return {std::move(other), lanes}; }
  /// How an overloaded intrinsic's name spells it: `v16f32`.
  std::string suffix() const;
  friend bool operator==(const LlvmType&, const LlvmType&) = default;
};

/// In registers, a half is its 16 bits and a bool is an `i1`.
LlvmType type_of(ir::Type type);
LlvmType integer_type(int bits, int lanes = 1);
inline LlvmType pointer_type(int lanes = 1) {
  return {"ptr", lanes};
}

struct LlvmValue {
  LlvmType type;
  std::string name;
};

struct Label {
  int number = 0;
};

// How they read within an instruction. An operand comes with its type.
using lanewise::append_text;
void append_text(std::string& out, const LlvmType& type);
void append_text(std::string& out, const LlvmValue& operand);
void append_text(std::string& out, Label label);

enum class Expect : std::uint8_t { Either, True, False };

class Writer {
 public:
  Writer(const ir::Function& function, bool has_mask_registers)
      : bound_(function.value_count()), has_mask_registers_(has_mask_registers) {}

  LlvmValue operand(const ir::Value* value);
  void bind(const ir::Value* value, LlvmValue operand) { bound_[value->id] = std::move(operand); }
  /// The same bits in every lane.
  LlvmValue constant(const LlvmType& type, std::uint64_t bits);
  LlvmValue int64(std::int64_t value);
  /// `i32 1, i32 2`, for a vector or an array.
  static std::string element_list(const LlvmType& type, const ir::Numbers& bits);

  /// An instruction without a result.
  template <typename... Parts>
  void line(const Parts&... parts) {
    std::string& out = in_prologue_ ? prologue_ : body_;
    out += "  ";
    (append_text(out, parts), ...);
    out += '\n';
  }
  /// An instruction with one.
  template <typename... Parts>
  LlvmValue define(LlvmType type, const Parts&... parts) {
    LlvmValue result = fresh(std::move(type));
    line(result.name, " = ", parts...);
    return result;
  }
  /// The same, at the start of the function.
  template <typename... Parts>
  LlvmValue define_in_prologue(LlvmType type, const Parts&... parts) {
    in_prologue_ = true;
    LlvmValue result = define(std::move(type), parts...);
    in_prologue_ = false;
    return result;
  }
  /// A name for a value that is yet to be defined.
  LlvmValue fresh(LlvmType type) { return {std::move(type), concat("%v", next_value_++)}; }

  LlvmValue binary(std::string_view instruction, const LlvmValue& left, const LlvmValue& right);
  LlvmValue compare(std::string_view instruction, const LlvmValue& left, const LlvmValue& right);
  LlvmValue select(const LlvmValue& condition, const LlvmValue& if_true, const LlvmValue& if_false);
  /// Writes nothing if the value has that type already.
  LlvmValue convert(std::string_view instruction, const LlvmValue& value, const LlvmType& to);
  LlvmValue splat(const LlvmValue& value, int lanes);
  /// A vector of bools as an integer, with lane 0 in its lowest bit.
  /// It is computed once for the rest of the region.
  LlvmValue mask_bits(const LlvmValue& mask);
  /// The same floats, of whose origin LLVM knows nothing. It takes no instruction.
  LlvmValue fence(const LlvmValue& floats);
  /// The same for any value, by way of empty inline assembly with that class of register.
  LlvmValue hide(const LlvmValue& value, char register_class);
  /// The same for a vector of bools, on a target with mask registers.
  LlvmValue hide_mask(const LlvmValue& mask);
  /// Calls `llvm.<name>`, and declares it. The result's element may be `void`.
  LlvmValue intrinsic(const LlvmType& result, std::string_view name,
                      std::initializer_list<LlvmValue> arguments);

  void enter_region() { mask_bits_.emplace_back(); }
  void leave_region() { mask_bits_.pop_back(); }

  Label new_label() { return {next_label_++}; }
  Label current_label() const { return current_; }
  void start_basic_block(Label label);
  void jump(Label to) { line("br label ", to); }
  void branch(const LlvmValue& condition, Label if_true, Label if_false,
              Expect expect = Expect::Either);

  /// A loop's phis are known only after its body. Places must be filled from the last to the first.
  std::size_t place() const { return body_.size(); }
  void insert(std::size_t place, const std::string& lines) { body_.insert(place, lines); }

  /// Adds a global or a function to the module, unless it has the very same text already.
  void add_global(std::string text) { globals_.insert(std::move(text)); }
  /// The whole module, given the function's first line up to its brace.
  std::string finish(std::string_view header) const;

 private:
  std::vector<LlvmValue> bound_;
  bool has_mask_registers_;
  std::vector<std::map<std::string, LlvmValue>> mask_bits_;  ///< For each open region.
  std::set<std::string> globals_;
  std::string prologue_;
  std::string body_;
  bool in_prologue_ = false;
  int next_value_ = 0;
  int next_label_ = 1;
  Label current_;
};

/// Marks a load whose value stays the same for the whole call.
inline constexpr std::string_view kInvariant = ", !invariant.load !0, !noundef !0";

}  // namespace lanewise::emit::llvm
