// Reshapes, permutations, broadcasts and subscripts.
#include <algorithm>

#include "graph/builder/state.h"
#include "support/text.h"

namespace lanewise::graph::builder {
namespace {

using State = GraphBuilder::State;
using Origin = SymbolFacts::Origin;
using enum Relation;

struct Range {
  Size first;
  Size length;
};

/// Applies subscripts to one axis.
class AxisSlicer {
 public:
  AxisSlicer(State& state, const Array& array, std::size_t axis)
      : state_(state), extent_(array.shape()[axis]), subject_(concat("axis ", axis, " of ")) {
    const int buffer = state.storages[array.storage].buffer;
    const Buffer* owner = buffer == kNone ? nullptr : &state.graph.buffers[buffer];
    if (owner == nullptr || owner->role != Buffer::Role::Argument) {
      subject_ += concat("an array of shape ", state.text(array.shape()));
    } else {
      subject_ += concat(owner->shape == array.shape() ? "'" : "a view of '", owner->name, "'");
    }
  }

  Size element(const Size& index) {
    if (is_run_time(index)) {
      require(index, index + 1);
      return index;
    }
    const Size position = state_.decide(Less, index, 0) ? index + extent_ : index;
    if (state_.body_of(extent_) != kNone) {
      require(position, position + 1);
    } else if (state_.decide(Less, position, 0) || !state_.decide(Less, position, extent_)) {
      state_.fail(ErrorKind::Bounds,
                  concat("index ", state_.example(index), " is out of bounds for ", subject_,
                         ", whose size is ", state_.example(extent_)));
    }
    return position;
  }

  Range slice(const Subscript& item) {
    if (item.step == 0) state_.fail_value("a slice's step cannot be zero");
    // Going backward, the elements lie in (stop, start].
    const bool backward = item.step < 0;
    const int shift = backward ? 1 : 0;
    const std::optional<Size>& low = backward ? item.stop : item.start;
    const std::optional<Size>& high = backward ? item.start : item.stop;
    if (!low && !high) return stepped(0, extent_, item.step);
    const Size begin = low ? edge(*low, shift) : Size(0);
    const Size end = high ? edge(*high, shift) : extent_;
    if (is_run_time(low.value_or(0)) || is_run_time(high.value_or(0)) ||
        state_.body_of(extent_) != kNone) {
      require(begin, end);
    } else if (!state_.decide(LessEqual, begin, end)) {
      return {0, 0};
    }
    return stepped(begin, end, item.step);
  }

 private:
  static Range stepped(const Size& begin, const Size& end, std::int64_t step) {
    constexpr std::int64_t kLongest = std::int64_t{1} << 62;
    const std::int64_t stride = std::abs(std::clamp(step, -kLongest, kLongest));
    return {step < 0 ? end - 1 : begin, ceil_div(end - begin, stride)};
  }

  bool is_run_time(const Size& size) const {
    return state_.body_of(size) != kNone || state_.has_origin(size, Origin::Integer);
  }

  Size edge(const Size& bound, int shift) {
    if (is_run_time(bound)) return bound + shift;
    const bool from_end = state_.decide(Less, bound, 0);
    Size position = (from_end ? bound + extent_ : bound) + shift;
    if (state_.body_of(extent_) != kNone) return position;
    if (from_end) return state_.decide(Less, position, 0) ? Size(0) : position;
    return state_.decide(LessEqual, position, extent_) ? position : extent_;
  }

  void require(const Size& begin, const Size& end) {
    if (std::max(state_.body_of(begin), state_.body_of(end)) != kNone) state_.make_dynamic(extent_);
    state_.require_window(begin, end, extent_, subject_);
  }

  State& state_;
  Size extent_;
  std::string subject_;
};

/// The items with one `Slice` or `Element` for each axis.
std::vector<Subscript> without_ellipsis(State& state, const Shape& shape,
                                        std::vector<Subscript> items) {
  using enum Subscript::Kind;
  const auto count = [&](auto kind) { return std::ranges::count(items, kind, &Subscript::kind); };
  const auto used = count(Element) + count(Slice);
  if (count(Ellipsis) > 1) state.fail(ErrorKind::Bounds, "a subscript may hold only one `...`");
  if (used > std::ssize(shape)) {
    state.fail(ErrorKind::Bounds,
               concat("too many indices: ", used, " for an array of shape ", state.text(shape)));
  }
  auto place = std::ranges::find(items, Ellipsis, &Subscript::kind);
  if (place != items.end()) place = items.erase(place);
  items.insert(place, shape.size() - used, Subscript{});
  return items;
}

const Shape& source_shape(const State& state, const Array& array) {
  const Storage& storage = state.storages.at(array.storage);
  return storage.buffer != kNone ? state.graph.buffers[storage.buffer].shape
                                 : state.graph.nodes[storage.value].shape;
}

}  // namespace

Array GraphBuilder::reshape(const Array& array, Shape shape) {
  State& self = state();
  const std::string cause =
      lanewise::concat("reshape: an array of shape ", self.text(array.shape()),
                       " cannot take the shape ", self.text(shape));
  const Size total = product(array.shape());
  if (std::ranges::count(shape, Size(-1)) > 1) self.fail_value(cause, "Only one size may be -1.");
  if (const auto unknown = std::ranges::find(shape, Size(-1)); unknown != shape.end()) {
    *unknown = 1;
    self.check_shape(shape, "reshape");
    const Size known = product(shape);
    if (known == 0) self.fail_value(cause);
    *unknown = floor_div(total, known);
  }
  self.check_shape(shape, "reshape");
  if (!self.agree(total, product(shape))) self.fail_value(cause);
  return self.view(array, reshape_map(array.shape(), shape));
}

std::vector<Size> GraphBuilder::strides(const Array& array) const {
  Index index(array.shape().size());
  const auto address = [&] { return flatten(array.view.at(index), source_shape(state(), array)); };
  const Size first = address();
  std::vector<Size> strides;
  for (Size& coordinate : index) {
    coordinate = 1;
    strides.push_back(address() - first);
    coordinate = 0;
  }
  return strides;
}

Array GraphBuilder::copy(const Array& array) {
  State& self = state();
  return self.array_of(self.value(array), type_of(array));
}

bool GraphBuilder::is_run(const Array& array) const {
  const Index coordinates = IndexMap::identity(array.shape()).source;
  return !has_variable(flatten(array.view.source, source_shape(state(), array)) -
                       flatten(coordinates, array.shape()));
}

Array GraphBuilder::permute(const Array& array, const std::vector<int>& order) {
  State& self = state();
  const Shape& shape = array.shape();
  std::vector<int> axes = order;
  for (int& axis : axes) axis = self.normalize_axis(axis, shape, "permute");
  if (axes.size() != shape.size() || std::set(axes.begin(), axes.end()).size() != axes.size()) {
    self.fail_value(lanewise::concat("permute: ", self.text(Shape(order.begin(), order.end())),
                                     " does not name each axis of the shape ", self.text(shape),
                                     " once"));
  }
  return self.view(array, permute_map(shape, axes));
}

Array GraphBuilder::broadcast_to(const Array& array, const Shape& shape) {
  State& self = state();
  self.check_shape(shape, "broadcast_to");
  const std::optional<Array> result =
      self.broadcast(self.convert(array, settled(type_of(array))), shape);
  if (!result) {
    self.fail_value(lanewise::concat("broadcast_to: the shape ", self.text(array.shape()),
                                     " does not broadcast to ", self.text(shape)));
  }
  return *result;
}

Array GraphBuilder::subscript(const Array& array, const std::vector<Subscript>& items) {
  State& self = state();
  self.check_alive(array);
  IndexMap map;
  for (const Subscript& item : without_ellipsis(self, array.shape(), items)) {
    if (item.kind == Subscript::Kind::NewAxis) {
      map.shape.emplace_back(1);
      continue;
    }
    AxisSlicer slicer(self, array, map.source.size());
    if (item.kind == Subscript::Kind::Element) {
      map.source.push_back(slicer.element(item.start.value_or(0)));
      continue;
    }
    const auto [first, length] = slicer.slice(item);
    map.shape.push_back(length);
    map.source.push_back(first + map.coordinate(map.shape.size() - 1) * item.step);
  }
  self.check_shape(Shape(map.shape.size()), "subscript");
  return self.view(array, map);
}

}  // namespace lanewise::graph::builder
