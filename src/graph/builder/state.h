// What a `GraphBuilder` knows while it traces, and the steps that its operations share.
#pragma once

#include <set>

#include "graph/builder/builder.h"
#include "graph/type_rules.h"

namespace lanewise::graph::builder {

inline constexpr int kMaxNodes = 1 << 16;
inline constexpr int kMaxLoopDepth = 8;
inline constexpr int kMaxChunkSizes = 16;
inline constexpr int kMaxViewWeight = 256;

/// What arrays are views of.
struct Storage {
  int buffer = kNone;    ///< Once its elements are in memory.
  NodeId value = kNone;  ///< Until then.
  int body = kNone;
  /// Its views in deeper loops, which must become reads if such a loop assigns into it.
  std::vector<NodeId> views_in_loops;
};

struct SymbolFacts {
  enum class Origin : std::uint8_t { Dynamic, Automatic, Integer, ChunkStart };
  Origin origin = Origin::Dynamic;
  int body = kNone;  ///< Of a chunk's start.
};

struct GraphBuilder::State {
  Graph graph;
  ir::Location location;
  std::vector<Storage> storages;
  std::vector<SymbolFacts> symbols;
  SymbolValues examples;
  std::set<std::tuple<Relation, Size, Size>> guarded;
  int body = kNone;
  NodeId operation_begin = 0;  ///< The first node of the user's latest operation.
  std::vector<int> open_loops;
  int open_trusts = 0;

  [[noreturn]] void fail(ErrorKind kind, const std::string& cause, std::string mend = {}) const;
  [[noreturn]] void fail_type(const std::string& cause, std::string mend = {}) const;
  [[noreturn]] void fail_value(const std::string& cause, std::string mend = {}) const;
  [[noreturn]] void fail_escape(std::string_view what) const;
  [[noreturn]] void fail_open_loop() const;
  /// As Python prints a tuple, with the sizes of the call being traced.
  std::string text(const Shape& shape) const;

  // Sizes: sizes.cpp.

  Size new_symbol(SymbolFacts facts, std::int64_t example, bool may_be_negative);
  std::int64_t example(const Size& size) const { return evaluate(size, examples); }
  bool has_origin(const Size& size, SymbolFacts::Origin origin) const;
  /// The innermost body whose start `size` mentions. Throws if that body has ended.
  int body_of(const Size& size) const;
  bool decide(Relation relation, const Size& left, const Size& right);
  /// Like `decide(Equal, ...)`, but a "no" is about to be an error, and so needs no guard.
  bool agree(const Size& left, const Size& right);
  /// The sizes that bound a loop or that its start slices are dynamic, if they were automatic.
  void make_dynamic(const Size& size);
  void require_window(const Size& begin, const Size& end, const Size& extent, std::string subject);
  void check_shape(const Shape& shape, std::string_view operation);
  int normalize_axis(int axis, const Shape& shape, std::string_view operation) const;
  /// Nothing if they do not broadcast together.
  std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b);

  // Nodes and arrays: state.cpp.

  NodeId add(Node node);
  Array array_of(NodeId value, ElementType type);
  Array add_array(Node node) {
    const ir::Scalar dtype = node.dtype;
    return array_of(add(std::move(node)), {dtype});
  }
  void check_alive(const Array& array) const;
  /// The array's elements as they are now.
  NodeId value(const Array& array);
  /// A half that an earlier operation computed, as that would have stored it. Any other as it is.
  Array rounded(const Array& array);
  /// With no rounding to a half, and no longer weak. A half that changes type is `rounded` first.
  Array convert(const Array& array, ir::Scalar dtype);
  Array cast(const Array& array, ir::Scalar dtype);
  Array view(const Array& array, const IndexMap& map) const;
  /// Nothing if it does not broadcast to `shape`.
  std::optional<Array> broadcast(const Array& array, const Shape& shape);
};

inline ElementType type_of(const Array& array) {
  return {array.dtype, array.weak};
}

}  // namespace lanewise::graph::builder
