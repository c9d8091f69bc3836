// Records array operations in a graph, and applies the rules for shapes and types as it goes.
//
// Bad input throws `front::TypeError` (dtypes), `front::ValueError` (shapes, axes), a Bounds
// `Error` (indices) or a Compile `Error` (loops, limits), at the place last given to `locate`. The
// builder stays usable afterwards.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "graph/graph.h"

namespace lanewise::graph::builder {

/// A view of an argument or of a computed value. Copies and further views share its elements, so
/// each sees what `assign` stores through another. It belongs to the builder that made it.
struct Array {
  int storage = kNone;
  IndexMap view;
  ir::Scalar dtype = ir::Scalar::Float32;
  /// A Python number (Bool, Int64 or Float64), which takes the type of the array that it meets.
  bool weak = false;
  bool repeats = false;  ///< It was broadcast, so it cannot be assigned into.

  const Shape& shape() const { return view.shape; }
  int rank() const { return static_cast<int>(view.shape.size()); }
};

/// One axis of an argument.
struct Axis {
  enum class Kind : std::uint8_t {
    Static,   ///< A constant.
    Dynamic,  ///< A symbol.
    /// A symbol while tracing. `finish` fixes it at `size`, unless it bounds a `chunks` loop or is
    /// sliced by a chunk's start, or is guarded to equal one that is dynamic.
    Automatic,
  };
  std::int64_t size = 0;  ///< In the call that is being traced.
  Kind kind = Kind::Static;

  auto fields() { return std::tie(size, kind); }
};

/// One item of a subscript, as in NumPy's basic indexing.
///
/// Bounds made of constants and sizes follow Python: they count from the end if negative, and a
/// slice's are clamped, under guards. Bounds that hold a run-time integer or a chunk's start make a
/// window, which is a Bounds error at launch if any part of it lies outside the axis.
struct Subscript {
  enum class Kind : std::uint8_t { Element, Slice, NewAxis, Ellipsis };
  Kind kind = Kind::Slice;
  std::optional<Size> start;  ///< Or the element.
  std::optional<Size> stop;
  std::int64_t step = 1;

  auto fields() { return std::tie(kind, start, stop, step); }
};

/// Axes may count from the end. No list at all means every axis.
using Axes = std::optional<std::vector<int>>;

class GraphBuilder {
 public:
  explicit GraphBuilder(std::string name, ir::MathMode math = ir::MathMode::Fast);
  GraphBuilder(GraphBuilder&&) noexcept;
  GraphBuilder& operator=(GraphBuilder&&) noexcept;
  ~GraphBuilder();

  /// The user's line and label, for the operations that follow.
  void locate(const SourceSpan& span, const std::string& label = {});
  /// Between operations a half stays in Float32, and is rounded where it changes type or decides
  /// something, as in a comparison. Within one, such as a layer, it is not.
  void begin_operation();

  // Arguments are numbered in the order of these calls, which may come at any time.

  /// `contiguous` only chooses how elements are addressed: any layout gives right results.
  Array tensor_argument(std::string name, ir::Scalar dtype, const std::vector<Axis>& axes,
                        bool contiguous = true);
  Size integer_argument(std::string name, std::int64_t example);
  Array float_argument(std::string name);

  // Sizes. Each throws if the answer would depend on a chunk's start.

  /// The answer for the call being traced, with a guard unless it holds for every call.
  bool decide(Relation relation, const Size& left, const Size& right);
  /// The value in the call being traced, with a guard that it stays so.
  std::int64_t specialize(const Size& size);
  /// The same value with no guard, for messages. A chunk's start counts as its first; no throw.
  std::int64_t example(const Size& size) const;
  /// Whether it depends on a chunk's start, so that Python cannot have its value.
  bool differs_by_chunk(const Size& size) const;

  // Creation. The first three are weak, and have no axes.

  Array boolean(bool value);
  Array integer(const Size& value);
  Array floating(double value);
  /// One number of a definite type, by its bits (see ir/constant.h).
  Array constant(ir::Scalar dtype, std::uint64_t bits);
  Array full(const Shape& shape, const Array& value, ir::Scalar dtype);
  /// Memory that nothing has filled. The caller must assign each element before it is read.
  Array unfilled(const Shape& shape, ir::Scalar dtype);
  /// 0, 1, 2... as Int64.
  Array arange(const Size& length);

  // Views.

  /// One size may be -1. The result is a view whatever the layout.
  Array reshape(const Array& array, Shape shape);
  /// If what it is a view of is contiguous, and strides can describe it at all.
  std::vector<Size> strides(const Array& array) const;
  /// Whether, in every call, it is a run of its source's elements in row-major order.
  bool is_run(const Array& array) const;
  Array permute(const Array& array, const std::vector<int>& order);
  Array broadcast_to(const Array& array, const Shape& shape);
  Array subscript(const Array& array, const std::vector<Subscript>& items);

  // Values.

  /// Any element-wise op of ir/ops.def from `add` to `select`, with broadcasting and promotion (see
  /// type_rules.h). `name` is what errors call it, if not the op's own name.
  Array apply(ir::Opcode opcode, const std::vector<Array>& operands, std::string_view name = {});
  /// Always a new array. To a half, it rounds.
  Array astype(const Array& array, ir::Scalar dtype);
  /// The same bits as another dtype of that width. Neither may be a narrow float or a bool.
  Array bitcast(const Array& array, ir::Scalar dtype);
  /// The same values as a new array. It costs no operation.
  Array copy(const Array& array);
  /// The same values as a new array, through which no gradient flows.
  Array detach(const Array& array);
  /// The same values in memory of their own, so that no loop over them is shaped by their readers.
  Array stored(const Array& array);
  /// A layer's own backward pass. The first gives the seed, which stands for the gradient of
  /// `result`, and then the inputs' present values, all in the type that they are computed in. From
  /// those the layer computes `gradients`, and the second gives the result again.
  std::vector<Array> begin_rule(const Array& result, const std::vector<Array>& inputs);
  Array end_rule(const Array& seed, const std::vector<Array>& inputs,
                 const std::vector<Array>& gradients);
  Array concat(const std::vector<Array>& arrays, int axis);
  /// As `numpy.take`: indices have any rank, and count from the end if negative. One that is out of
  /// range is a Bounds error as the kernel runs.
  Array take(const Array& array, const Array& indices, int axis);
  /// As `numpy.take_along_axis`: the ranks are equal, and the other axes broadcast.
  Array take_along(const Array& array, const Array& indices, int axis);
  /// Over several axes, `ArgMax` and `ArgMin` count in row-major order. The first extreme wins, and
  /// a NaN beats any number. Only a sum may be empty.
  Array reduce(Reduction reduction, const Array& array, const Axes& axes, bool keep_axes);
  Array mean(const Array& array, const Axes& axes, bool keep_axes);
  Array variance(const Array& array, const Axes& axes, bool keep_axes, double correction);
  /// As `numpy.matmul`: vectors, and batches that broadcast.
  Array matmul(const Array& left, const Array& right);

  // Effects.

  /// `target[...] = value`, which is broadcast, and converted as by `astype`.
  void assign(const Array& target, const Array& value);
  /// Stores one element in each line of `target` along `axis`. `indices` and `value` broadcast to
  /// the target's shape with 1 for that axis. Indices are as for `take`.
  void scatter(const Array& target, int axis, const Array& indices, const Array& value);
  /// Fails the call, as the kernel runs, unless each of these bools is true.
  void require(const Array& holds, std::string message);
  /// Makes `array` a result of the function, in new contiguous memory, and gives its number.
  int add_result(const Array& array);

  // Loops, which may nest:
  //
  //   for (std::int64_t size : builder.begin_chunks(start, stop, sizes)) {
  //     Size at = builder.begin_body(size);
  //     ...
  //     builder.end_body();
  //   }
  //   builder.end_chunks();
  //
  // An array or a start that is used after its body has ended is an error that shows the in-place
  // form.

  /// Gives the sizes to trace, largest first. The last is 1.
  std::vector<std::int64_t> begin_chunks(const Size& start, const Size& stop,
                                         std::vector<std::int64_t> sizes);
  Size begin_body(std::int64_t size);
  void end_body();
  void end_chunks();
  /// Between these, as in a rule, loops and slices are right by construction. They need no windows,
  /// and make no size dynamic.
  void begin_trust();
  void end_trust();

  /// Ends the trace. Any later use of the builder is a Compile error.
  Graph finish();

  struct State;

 private:
  State& state() const;
  Array as_indices(const Array& indices);
  std::unique_ptr<State> state_;
};

}  // namespace lanewise::graph::builder
