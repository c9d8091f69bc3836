// The first half of a call of a function on arrays: from Python objects to the trace that serves
// them, which is made if there is none.
#pragma once

#include "bindings/array_function.h"
#include "runtime/float_mode.h"

namespace lanewise::bindings {

/// It borrows the function and the arguments.
class MatchedCall {
 public:
  MatchedCall(const MatchedCall&) = delete;
  MatchedCall& operator=(const MatchedCall&) = delete;

 protected:
  explicit MatchedCall(nb::handle function)
      : self_(function), function_(*nb::inst_ptr<ArrayFunction>(function)) {}
  /// Takes back what the function's Python did, unless the call has reached `Trace::assemble`.
  ~MatchedCall() {
    if (undo_.is_valid()) undo();
  }

  /// Sets `trace_`, `arguments_` and `symbols_`. Gives false if an operand is of no type that the
  /// function knows, and it has not raised.
  bool match(nb::handle positional, nb::handle keywords);

  /// For any output but a result.
  nb::object value_of(const Trace& trace, const Trace::Output& output) const;

  /// With each one's position among the graph's arguments.
  template <typename Visit>
  void for_each_array(const Visit& visit) const {
    std::size_t position = 0;
    for (const Inputs* inputs : {&signature_.inputs(), &captured_}) {
      for (const Input& input : *inputs) {
        if (input.kind == Input::Kind::Array) visit(input, position);
        ++position;
      }
    }
  }

  /// Enough for about sixteen arrays, after which a call allocates.
  static constexpr std::size_t kArenaBytes = std::size_t{16} << 10;

  // Constants are folded and scalars are rounded on this thread too.
  runtime::DefaultFloatMode float_mode_;
  nb::handle self_;
  ArrayFunction& function_;

  std::array<std::byte, kArenaBytes> storage_;
  std::pmr::monotonic_buffer_resource arena_{storage_.data(), storage_.size()};
  std::pmr::vector<nb::handle> values_{function_.parameters.size(), &arena_};
  OtherArguments others_;
  /// The keywords' values, since the user's code may be able to change their dict.
  std::pmr::vector<nb::object> held_{&arena_};
  CallSignature signature_{&arena_};
  Inputs captured_{&arena_};
  std::pmr::vector<runtime::Argument> arguments_{&arena_};

  std::shared_ptr<Trace> trace_;
  graph::SymbolValues symbols_;

 private:
  bool convert(std::size_t index);
  bool convert_operand(std::size_t index);
  void convert_scalar(std::size_t index, ArrayParameter::Kind wanted);
  void find_trace();
  std::shared_ptr<Trace> make_trace(nb::handle history);
  bool adopt(std::shared_ptr<Trace> trace);
  bool add_captured(nb::handle value);
  void undo() noexcept;

  nb::object undo_;
};

}  // namespace lanewise::bindings
